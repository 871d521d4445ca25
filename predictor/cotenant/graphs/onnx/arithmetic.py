"""The values of small tensors, as far as shapes are computed from them."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from cotenant.graphs.onnx import kinds
from cotenant.graphs.onnx.layer_shapes import reduced_axes
from cotenant.graphs.onnx.model import Array, ShapedNode, Value
from cotenant.graphs.onnx.move_shapes import permutation, shape_values, slices
from cotenant.graphs.onnx.tensors import as_dtype

_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name.lower()) for name in ("Add", "Sqrt", "Floor", "Ceil", "Round", "Abs", "Sign")},
    **{name: getattr(np, name.lower()) for name in ("Equal", "Less", "Greater", "Where", "Log", "Exp")},
    **{name: getattr(np, f"logical_{name.lower()}") for name in ("And", "Or", "Xor", "Not")},
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,  # whole numbers are then truncated, as ONNX has it
    "Pow": np.float_power,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "LessOrEqual": np.less_equal,
    "GreaterOrEqual": np.greater_equal,
    "Relu": lambda x: np.maximum(x, 0),
    "Max": lambda *data: reduce(np.maximum, data),
    "Min": lambda *data: reduce(np.minimum, data),
}
_REDUCERS: dict[str, Callable[..., Any]] = {
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
}


def _scatter_nd(node: ShapedNode, data: list[Array]) -> Array:
    result = data[0].copy()
    result[tuple(np.moveaxis(data[1], -1, 0))] = data[2]
    return result


def _clip(node: ShapedNode, data: list[Array]) -> Any:
    low, high = node.setting("min", 1), node.setting("max", 2)
    return np.clip(data[0], low[0] if low else None, high[0] if high else None)


_OTHERS: dict[str, Callable[[ShapedNode, list[Array]], Any]] = {
    **dict.fromkeys((*kinds.RESHAPES, *kinds.CASTS, "Identity"), lambda node, data: data[0]),
    "Concat": lambda node, data: np.concatenate(data, node.attr("axis", 1)),
    "Gather": lambda node, data: data[0].take(data[1], node.attr("axis", 0)),
    "Slice": lambda node, data: data[0][tuple(slices(node))],
    "Transpose": lambda node, data: data[0].transpose(permutation(node)),
    "Expand": lambda node, data: np.broadcast_to(data[0], node.outputs[0].shape),
    "Tile": lambda node, data: np.tile(data[0], data[1]),
    "Mod": lambda node, data: (np.fmod if node.attr("fmod") else np.mod)(*data[:2]),
    "CumSum": lambda node, data: np.cumsum(data[0], data[1].item()),
    "Range": lambda node, data: data[0].item() + data[2].item() * np.arange(node.outputs[0].elements),
    "ConstantOfShape": lambda node, data: np.full(
        node.outputs[0].shape, node.attr("value").data.item() if node.attr("value") else 0
    ),
    "ScatterND": _scatter_nd,
    "Clip": _clip,
}


def fill_values(node: ShapedNode) -> None:
    """Set the data of the node's outputs, if that of its inputs is known. They must be small."""
    kind, y = node.op.kind, node.outputs[0]
    if kind in ("Shape", "Size"):
        y.data = np.array(shape_values(node) if kind == "Shape" else node[0].elements, dtype=np.int64)
        return
    read = node.inputs[:1] if kind == "CastLike" else node.inputs
    data = [value.data for value in read if value.data is not None]
    if len(data) < len(read) or (not y.elements and kind not in ("Slice", "Concat", "Reshape", "Cast")):
        return
    if kind in _OTHERS:
        _set(y, _OTHERS[kind](node, data))
    elif kind in _UFUNCS:
        _set(y, _UFUNCS[kind](*data))
    elif kind in _REDUCERS:
        _set(y, _REDUCERS[kind](data[0], tuple(reduced_axes(node))))
    elif kind == "Split":
        axis = node.attr("axis", 0)
        ends = np.cumsum([part.shape[axis] for part in node.outputs])
        for part, values in zip(node.outputs, np.split(data[0], ends, axis), strict=False):
            _set(part, values)


def _set(value: Value, data: Any) -> None:
    value.data = as_dtype(np.asarray(data), value.dtype).reshape(value.shape)


def largest_position(node: ShapedNode) -> int | None:
    """Follows a range to the table that it indexes, which is what limits a model's sequence length."""
    kind = node.op.kind
    if kind == "Range":
        return int(node.numbers(0)[0] + node.numbers(2)[0] * (node.outputs[0].elements - 1))
    if kind in kinds.RESHAPES or kind in ("Cast", "Identity", "Expand", "Tile"):
        return node[0].largest
    if kind == "Add":
        for positions, offset in (node.inputs, node.inputs[::-1]):
            if positions.largest is not None and offset.is_scalar and offset.data is not None:
                return positions.largest + int(offset.data.item())
    return None
