"""A graph's totals, for people and for checks against PyTorch."""

from collections.abc import Mapping
from dataclasses import dataclass

from cotenant.costs.amount import AmountTable, total
from cotenant.costs.kinds import MATRIX_KINDS
from cotenant.costs.memory import kept_for_backward
from cotenant.costs.rules import RULES
from cotenant.costs.step import Mode, cost_step
from cotenant.graphs.graph import Axis, Graph


@dataclass(frozen=True)
class Summary:
    """FLOPs are those of convolutions, products, attention and recurrent layers, as PyTorch counts them."""

    forward_flops: float
    backward_flops: float
    saved_bytes: float
    """What autograd keeps for the backward pass, without weights and before any checkpointing."""


def summarize(
    graph: Graph, *, batch_size: int = 1, sizes: Mapping[Axis, int] | None = None, mode: Mode | None = None
) -> Summary:
    """The totals of the graph as it stands, with no loss added."""
    step = cost_step(graph, mode or Mode(), add_loss=False)
    products = [call.cost for call in step.calls if call.cost.kind in MATRIX_KINDS]
    kept = list(kept_for_backward(step))
    shared = [step.operands[index] for index in {index for _, indexes, _ in kept for index in indexes}]
    totals = [
        total(cost.flops for cost in products),
        total(cost.backward_flops for cost in products),
        total(own for _, _, own in kept) + total(each.bytes for each in shared if not each.weight),
    ]
    return Summary(*AmountTable(totals).at(batch_size, sizes or graph.default_sizes).tolist())


def operators_without_rule(graph: Graph) -> list[str]:
    return sorted({node.op for node in graph.nodes} - RULES.keys())
