"""Pooling, resampling and reductions."""

import math

from cotenant.costs.operation import Cost, Operation, Rule, layout_of


def pool(operation: Operation) -> Cost:
    x, y, op = operation.x, operation.y, operation.op
    window = math.prod(operation.attrs.get("kernel", ()))
    # PyTorch turns average pooling to one value into a mean, which keeps nothing.
    if op == "adaptive_avg_pool" and all(length == 1 for length in y.shape[2:]):
        return reduction(operation)
    indices = 8 * y.elements if "max" in op and y.grad else 0
    return Cost(
        kind="max_pool" if "max" in op else "avg_pool",
        flops=x.elements + y.elements * window,
        backward_flops=x.elements + y.elements * window,
        bytes=x.bytes + y.bytes + indices,
        backward_bytes=2 * x.bytes + y.bytes + indices,
        backward_kernels=2,
        saved_inputs=() if op == "upsample" else (0,),
        saved_bytes=indices,
        geometry=layout_of(x)._replace(window=window, stride=math.prod(operation.attrs.get("stride", ()))),
    )


def reduction(operation: Operation) -> Cost:
    x, op = operation.x, operation.op
    needs_input = op in ("var", "norm", "amax")
    return Cost(
        kind="reduction",
        flops=x.elements,
        backward_flops=x.elements,
        bytes=x.bytes + operation.output_bytes,
        backward_bytes=(5 if needs_input else 1) * x.bytes,
        backward_kernels=3 if needs_input else 1,
        saved_inputs=(0,) if needs_input else (),
        saved_outputs=(0,) if op in ("norm", "amax") else (),
        saved_bytes=8 * operation.y.elements if op == "max" else 0,
        geometry=layout_of(x),
    )


RULES: dict[str, Rule] = {
    **dict.fromkeys(("max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool", "upsample"), pool),
    **dict.fromkeys(("sum", "mean", "var", "norm", "max", "amax"), reduction),
}
