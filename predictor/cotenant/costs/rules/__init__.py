"""The table of cost rules: one function for each operator kind. They follow PyTorch's CUDA kernels."""

from cotenant.costs.operation import Cost, Operation, Rule
from cotenant.costs.rules import (
    attention,
    convolution,
    elementwise,
    losses,
    moves,
    norms,
    pooling,
    products,
    recurrent,
)

RULES: dict[str, Rule] = {
    **attention.RULES,
    **convolution.RULES,
    **elementwise.RULES,
    **losses.RULES,
    **moves.RULES,
    **norms.RULES,
    **pooling.RULES,
    **products.RULES,
    **recurrent.RULES,
}


def cost_of(operation: Operation) -> Cost:
    return RULES.get(operation.op, moves.unknown)(operation)
