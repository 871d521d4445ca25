"""Convolutions in one to three dimensions: dense, grouped, depthwise and transposed."""

import math

from cotenant.costs.amount import elements
from cotenant.costs.operation import Cost, Geometry, Operation, Rule

# cuDNN's workspace holds its operands in another layout, and about this much more (chosen on pepr's rows).
WORKSPACE_BYTES = 64 * 2**20


def convolution(operation: Operation) -> Cost:
    """FLOPs = 2 x weights x positions, where positions are the output's, or the input's when transposed."""
    x, weight, *bias = operation.inputs
    y = operation.y
    groups = operation.attrs.get("groups", 1)
    transposed = operation.attrs.get("transposed", False)
    spatial = len(weight.shape) - 2
    dense = (x if transposed else y).shape
    positions = elements(dense[: -spatial - 1] + dense[-spatial:])
    flops = 2 * weight.elements * positions
    moved = x.bytes + weight.bytes + y.bytes
    gradients = x.grad + weight.grad
    bias_gradient = any(operand.grad for operand in bias)
    kind = _kind(operation, groups, transposed)
    workspace = 0 if kind == "depthwise_conv" else moved + WORKSPACE_BYTES
    return Cost(
        kind=kind,
        flops=flops,
        backward_flops=gradients * flops,
        # cuDNN leaves the bias to a kernel of its own.
        bytes=moved + len(bias) * 2 * y.bytes,
        backward_bytes=gradients * moved + bias_gradient * y.bytes,
        kernels=1 + len(bias),
        backward_kernels=gradients + bias_gradient,
        saved_inputs=(0, 1),
        scratch_bytes=workspace,
        backward_scratch_bytes=workspace,
        geometry=Geometry(
            rows=elements(y.shape[-spatial:]),
            width=y.extent(-spatial - 1) / groups,
            depth=x.extent(-spatial - 1) / groups,
            window=elements(weight.shape[2:]),
            groups=groups,
            stride=math.prod(operation.attrs.get("stride", ())),
        ),
    )


def _kind(operation: Operation, groups: int, transposed: bool) -> str:
    weight = operation.inputs[1]
    if groups > 1:
        return "depthwise_conv" if weight.shape[1] == 1 else "grouped_conv"
    if transposed:
        return "transposed_conv"
    return "pointwise_conv" if all(taps == 1 for taps in weight.shape[2:]) else "conv"


RULES: dict[str, Rule] = {"conv": convolution}
