"""Exports whose batch or size is a number, which their constants may then hold as well."""

import math
from collections.abc import Mapping

from cotenant.graphs.onnx import kinds
from cotenant.graphs.onnx.axes import Axes
from cotenant.graphs.onnx.evaluation import Evaluation
from cotenant.graphs.onnx.layer_shapes import explicit_equation
from cotenant.graphs.onnx.model import Lengths, ShapedNode, Value
from cotenant.graphs.onnx.move_shapes import permutation


def batch_axes(evaluation: Evaluation, axes: Axes, batch_size: int) -> dict[str, int]:
    """For each tensor computed from the inputs, the axis that grows with the batch."""
    found = {name: axis for name in axes.shapes if (axis := axes.batch_axis(name)) is not None}
    for node in evaluation.nodes:
        batched = [each for each in node.inputs if each.name in found]
        if not batched or node.outputs[0].host:
            continue
        x = (
            max(batched, key=lambda each: len(each.shape))
            if node.op.kind in kinds.BROADCASTING
            else batched[0]
        )
        for y in node.outputs:
            likely = _axis_after(node, x, found[x.name], y, batch_size)
            candidates = (axis for axis in (likely, *range(len(y.shape))) if 0 <= axis < len(y.shape))
            if (axis := next((at for at in candidates if y.shape[at] % batch_size == 0), None)) is not None:
                found[y.name] = axis
    return found


def _axis_after(node: ShapedNode, x: Value, axis: int, y: Value, batch_size: int) -> int:
    kind, gained = node.op.kind, len(y.shape) - len(x.shape)
    if kind == "Transpose":
        return permutation(node).index(axis)
    if kind in ("Unsqueeze", "Squeeze") and (node.op.attrs or node.inputs[-1].data is not None):
        return _axis_after_squeeze(node, axis, len(y.shape))
    if kind in kinds.RESHAPES:
        return _axis_after_reshape(x.shape, axis, y.shape, batch_size)
    if kind in kinds.RECURRENT:
        return 0 if node.attr("layout") else len(y.shape) - 2
    if kind in kinds.COUNTED:
        return int(kind == "NonZero")
    if kind == "Gather":
        along: int = node.attr("axis", 0) % len(node[0].shape)
        return along + axis if x is not node[0] else axis + gained * (axis > along)
    if kind == "Einsum":
        operands, _, result = explicit_equation(node).partition("->")
        return result.find(operands.split(",")[node.inputs.index(x)][axis])
    if kind in kinds.BROADCASTING or kind in ("MatMul", "Expand"):
        return axis + max(gained, 0)
    return axis if x.shape[: axis + 1] == y.shape[: axis + 1] else max(0, axis + min(gained, 0))


def _axis_after_squeeze(node: ShapedNode, axis: int, rank: int) -> int:
    named = node.setting("axes", 1) or []
    if node.op.kind == "Squeeze":
        return axis - sum(each % len(node[0].shape) < axis for each in named)
    return [at for at in range(rank) if at not in {each % rank for each in named}][axis]


def _axis_after_reshape(shape: Lengths, axis: int, target: Lengths, batch_size: int) -> int:
    """An axis of the target that covers some of the same elements. At a batch of 1 several may."""
    if shape[axis] == batch_size and shape[: axis + 1] == target[: axis + 1]:
        return axis
    first, last = math.prod(shape[:axis]), math.prod(shape[: axis + 1])
    spans = [(at, math.prod(target[:at]), math.prod(target[: at + 1])) for at in range(len(target))]
    touching = [at for at, start, end in spans if start <= last and end >= first]
    inside = [at for at, start, end in spans if start < last and end > first]
    if exact := [at for at in (touching if batch_size == 1 else inside) if target[at] == batch_size]:
        return exact[0]
    # The last axis holds features, so the batch joins it only if there is no other.
    choices = [at for at in inside or touching[::-1] if target[at] % batch_size == 0]
    return next((at for at in choices if at < len(target) - 1), 0)


def holds_size(evaluation: Evaluation, own: Mapping[str, Lengths]) -> bool:
    """Whether a constant seems to stand for a length at the file's own size, where `own` are the shapes."""
    for node in evaluation.nodes:
        kind = node.op.kind
        if kind not in ("Reshape", "Slice", "Resize", "Expand") or node.outputs[0].host:
            continue
        x, y = node[0], node.outputs[0]
        if x.shape == own[x.name] or not all(each.stored for each in node.inputs[1:]):
            continue
        if kind == "Reshape":
            suspect = [at for at, length in enumerate(node.setting("shape", 1) or []) if length == -1]
            if any(y.shape[at] != own[y.name][at] for at in suspect):
                return True
        elif kind == "Resize":
            if node.setting("sizes", 3):
                return True
        elif any(
            now != then != cut for now, then, cut in zip(x.shape, own[x.name], own[y.name], strict=False)
        ):
            return True
    return False
