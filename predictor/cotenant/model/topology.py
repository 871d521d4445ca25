"""A graph as the operator network sees it: distinct operators, their features and their edges.

Operators that are alike and have the same neighbours become one node, so a model's repeated layers cost the
network nothing. Views are not nodes; they mark the edges that pass through them. Nothing here depends on the
batch size, which is what keeps a prediction from falling as the batch grows.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cotenant.cache import BoundedCache
from cotenant.costs.amount import Amount, AmountTable, total
from cotenant.costs.kinds import KINDS
from cotenant.costs.step import Call, Mode, Step, cost_step, signature
from cotenant.graphs.graph import Axis, Graph

Features = NDArray[np.float32]
Indexes = NDArray[np.int64]

REFERENCE_BATCH = 32
NODE_FEATURES = len(KINDS) + 55
EDGE_FEATURES = 7

_KIND_POSITIONS = {kind: position for position, kind in enumerate(KINDS)}
_TRANSPARENT = ("view", "detach")
_AMOUNTS = 11
_ALIGNMENTS = np.array([2, 4, 8, 16, 32])
# Libraries switch kernels at such sizes: (column of the amounts, the least value of the larger class).
_THRESHOLD_COLUMNS, _THRESHOLDS = np.array(
    [
        (5, 2),
        (5, 100),
        (5, 500),
        (6, 5),
        (6, 9),
        (6, 17),
        (6, 33),
        (6, 65),
        (7, 5),
        (7, 33),
        (8, 10),
        (8, 26),
        (8, 50),
        (10, 2),
    ]
).T


class _Link(NamedTuple):
    source: int
    target: int
    through_view: bool
    first_input: bool
    tensor: int


class Topology:
    """The last node stands for the optimizer, and has no neighbours."""

    def __init__(self, graph: Graph) -> None:
        step = cost_step(graph, Mode(attention="fused"))
        links = _links(step)
        self.node_of, examples = _merge(step, links)
        """For each of the step's calls, the node that bears its cost."""
        self.size = len(examples) + 1
        calls = [step.calls[position] for position in examples]
        self._amounts = AmountTable(amount for call in calls for amount in _amounts(call))
        self._fixed = np.zeros((self.size, len(KINDS) + 8), dtype=np.float32)
        self._fixed[np.arange(self.size), [*(_KIND_POSITIONS[call.cost.kind] for call in calls), -9]] = 1
        self._fixed[:-1, len(KINDS) :] = np.reshape([_flags(call) for call in calls], (-1, 8))

        fan_out = np.bincount([link.source for link in links], minlength=len(step.calls))
        edges = dict.fromkeys((node, node, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0) for node in range(self.size))
        shown = set(examples)
        for link in links:
            source, target = self.node_of[link.source], self.node_of[link.target]
            skips = link.target - link.source > 4
            traits = (link.through_view, link.first_input, fan_out[link.source] > 1, skips)
            if link.target in shown:
                edges[source, target, 1, 0, *traits] = None
            if link.source in shown:
                edges[target, source, 0, 1, *traits] = None
        table = np.array(list(edges), dtype=np.float32)
        self.edge_index: Indexes = np.ascontiguousarray(table[:, :2].T.astype(np.int64))
        self._edge_traits = table[:, 2:]
        self._features: BoundedCache[tuple[Features, Features]] = BoundedCache(4)

    def features(self, sizes: Mapping[Axis, int]) -> tuple[Features, Features]:
        """Of the nodes and of the edges."""
        return self._features.get(tuple(sizes.values()), lambda: self._features_at(sizes))

    def _features_at(self, sizes: Mapping[Axis, int]) -> tuple[Features, Features]:
        amounts = np.ones((self.size, _AMOUNTS))
        amounts[:-1] = self._amounts.at(REFERENCE_BATCH, sizes).reshape(-1, _AMOUNTS)
        amounts = np.maximum(amounts, 1)
        logs = np.log2(amounts)
        volumes, geometry = (logs[:, :5] - 20) / 6, logs[:, 5:] / 5
        ratios = np.stack([logs[:, 0] - logs[:, 1], logs[:, 2] - logs[:, 3]], axis=1) / 4
        # Tensor cores and vector loads want channels in whole multiples, and work in tiles.
        rows, channels, window = amounts[:, 5:6], amounts[:, 6:8], amounts[:, 8:9]
        aligned = (channels[:, :, None] % _ALIGNMENTS == 0).reshape(self.size, -1)
        tile_use = channels / (np.ceil(channels / 64) * 64)
        others = np.concatenate([rows % 2, window % 8 == 0, amounts[:, 9:10] % 8 == 0], axis=1)
        powers_of_two = logs[:, (6, 7, 9)] % 1 == 0
        large = amounts[:, _THRESHOLD_COLUMNS] >= _THRESHOLDS
        shape = [geometry, aligned, tile_use, others, powers_of_two, large]
        square = np.stack([channels[:, 0] == channels[:, 1], channels[:, 0] > channels[:, 1]], axis=1)
        nodes = np.concatenate([self._fixed, volumes, ratios, *shape, square], axis=1, dtype=np.float32)
        source, target = self.edge_index
        carried = volumes[np.where(self._edge_traits[:, 1] > 0, target, source), 3:4]
        return nodes, np.concatenate([self._edge_traits, carried], axis=1, dtype=np.float32)


def _links(step: Step) -> list[_Link]:
    producers: dict[int, tuple[int, bool]] = {}
    links = []
    for position, call in enumerate(step.calls):
        node = call.node
        if node.op in _TRANSPARENT:
            if node.inputs[0] in producers:
                producers.update(dict.fromkeys(node.outputs, (producers[node.inputs[0]][0], True)))
            continue
        for at, index in enumerate(node.inputs):
            if index in producers:
                source, through_view = producers[index]
                links.append(_Link(source, position, through_view, at == 0, index))
        producers.update(dict.fromkeys(node.outputs, (position, False)))
    return links


def _merge(step: Step, links: list[_Link]) -> tuple[list[int], list[int]]:
    """Each call's node, and each node's first call."""
    looks: dict[Hashable, int] = {}
    own = [
        looks.setdefault((op.op, op.inputs, op.outputs, signature(op.attrs)), len(looks))
        for op in (call.operation for call in step.calls)
    ]
    neighbours: defaultdict[int, set[tuple[int, bool, bool]]] = defaultdict(set)
    for link in links:
        neighbours[link.target].add((own[link.source], True, link.through_view))
        neighbours[link.source].add((own[link.target], False, link.through_view))
    nodes: dict[Hashable, int] = {}
    node_of: list[int] = []
    examples: list[int] = []
    current = 0
    for position, call in enumerate(step.calls):
        # A view costs only the host's time, which goes to the operator before it.
        if call.node.op not in _TRANSPARENT:
            current = nodes.setdefault((own[position], frozenset(neighbours[position])), len(nodes))
            if current == len(examples):
                examples.append(position)
        node_of.append(current)
    return node_of, examples


def _amounts(call: Call) -> tuple[Amount, ...]:
    operation, cost = call.operation, call.cost
    return (
        cost.flops,
        cost.bytes,
        total(operand.elements for operand in operation.inputs if not operand.weight),
        operation.y.elements,
        total(operand.elements for operand in operation.inputs if operand.weight),
        *cost.geometry,
    )


def _flags(call: Call) -> tuple[float, ...]:
    operation = call.operation
    return (
        bool(operation.attrs.get("inplace")),
        bool(operation.attrs.get("causal")),
        operation.op in ("mul", "div", "dropout") or bool(operation.attrs.get("dropout")),
        bool(operation.inputs) and operation.x.grad,
        bool(call.converted),
        bool(call.cost.saved_inputs),
        min(len(operation.inputs), 4) / 2,
        min(len(operation.y.shape), 6) / 2 - 2,
    )
