"""Loss functions."""

from cotenant.costs.operation import Cost, Operation, Rule, layout_of
from cotenant.graphs.operators import LOSSES


def cross_entropy(operation: Operation) -> Cost:
    """Log-softmax, which keeps its result, then a look-up, whose gradient is as large as the scores."""
    x = operation.x
    return Cost(
        kind="loss",
        flops=4 * x.elements,
        backward_flops=3 * x.elements,
        bytes=3 * x.bytes,
        backward_bytes=4 * x.bytes,
        kernels=2,
        backward_kernels=3,
        saved_inputs=tuple(range(1, len(operation.inputs))),
        saved_bytes=x.bytes,
        backward_scratch_bytes=x.bytes,
        geometry=layout_of(x),
    )


def pointwise_loss(operation: Operation) -> Cost:
    x = operation.x
    # The absolute error is a subtraction and an absolute value, which keeps only the difference.
    keeps_difference = operation.op == "l1_loss"
    return Cost(
        kind="loss",
        flops=3 * x.elements,
        backward_flops=3 * x.elements,
        bytes=operation.input_bytes + 2 * x.bytes,
        backward_bytes=operation.input_bytes + x.bytes,
        kernels=2,
        backward_kernels=2,
        saved_inputs=() if keeps_difference else tuple(range(len(operation.inputs))),
        saved_bytes=x.bytes if keeps_difference else 0,
        scratch_bytes=x.bytes,
        geometry=layout_of(x),
    )


RULES: dict[str, Rule] = {**dict.fromkeys(LOSSES, pointwise_loss), "cross_entropy": cross_entropy}
