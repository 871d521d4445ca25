"""Putting ONNX nodes in an order of execution."""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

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
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for position, names in enumerate(reads):
        sorter.add(position, *(producers[name] for name in names if name in producers))
    with suppress(CycleError):  # the nodes that wait on a cycle never become ready
        sorter.prepare()
    order, ready = [], sorted(sorter.get_ready())
    while ready:
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
    if stuck := set(range(len(ops))).difference(order):
        raise invalid(f"it has a cycle, on which {ops[min(stuck)]} waits")
    return order
