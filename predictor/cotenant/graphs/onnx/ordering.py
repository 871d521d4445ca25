"""Putting ONNX nodes in an order of execution."""

import heapq
from collections.abc import Sequence

from cotenant.errors import quoted
from cotenant.graphs.onnx.model import Body, Op, invalid


def ordered(ops: Sequence[Op], outputs: tuple[str, ...]) -> Body:
    """The nodes that the outputs need, in the file's order as far as that is a valid one."""
    producers: dict[str, int] = {}
    for position, op in enumerate(ops):
        for name in filter(None, op.outputs):
            if name in producers:
                raise invalid(f"the tensor {quoted(name)} is made twice")
            producers[name] = position
    reads = [_reads(op) for op in ops]
    needed = set(outputs)
    live = []
    for position in reversed(_execution_order(ops, reads, producers)):
        if not needed.isdisjoint(ops[position].outputs):
            needed.update(reads[position])
            live.append(ops[position])
    return Body(live[::-1], outputs, frozenset(needed - producers.keys()))


def _reads(op: Op) -> list[str]:
    names = [name for name in op.inputs if name]
    if op.kind == "If":
        names += [name for body in op.attrs.values() if isinstance(body, Body) for name in body.needs]
    return names


def _execution_order(ops: Sequence[Op], reads: list[list[str]], producers: dict[str, int]) -> Sequence[int]:
    if all(producers.get(name, -1) < position for position, names in enumerate(reads) for name in names):
        return range(len(ops))
    waiting = [{producers[name] for name in names if name in producers} for names in reads]
    readers: list[list[int]] = [[] for _ in ops]
    for position, earlier in enumerate(waiting):
        for producer in earlier:
            readers[producer].append(position)
    ready = [position for position, earlier in enumerate(waiting) if not earlier]
    order = []
    while ready:
        order.append(position := heapq.heappop(ready))
        for reader in readers[position]:
            waiting[reader].remove(position)
            if not waiting[reader]:
                heapq.heappush(ready, reader)
    if len(order) < len(ops):
        stuck = next(op for op, earlier in zip(ops, waiting, strict=True) if earlier)
        raise invalid(f"it has a cycle, on which {stuck} waits")
    return order
