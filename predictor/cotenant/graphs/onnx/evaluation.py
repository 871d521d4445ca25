"""Every tensor's shape, and the values that shapes are computed from, at one batch and size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cotenant.errors import InputError, quoted
from cotenant.graphs import limits
from cotenant.graphs.graph import DType
from cotenant.graphs.onnx import kinds, layer_shapes, move_shapes
from cotenant.graphs.onnx.arithmetic import fill_values, largest_position
from cotenant.graphs.onnx.axes import Axes, Dims, unbound
from cotenant.graphs.onnx.expressions import length_of
from cotenant.graphs.onnx.layer_shapes import Shapes
from cotenant.graphs.onnx.model import (
    MALFORMED,
    SMALL,
    Body,
    Lengths,
    Model,
    Op,
    ShapedNode,
    UnknownValues,
    Value,
)
from cotenant.graphs.onnx.tensors import dtype_of
from cotenant.graphs.onnx.weights import is_python_number

_RULES = layer_shapes.RULES | move_shapes.RULES
_ON_DEVICE = kinds.MAKERS | {"Expand", "Tile", "OneHot"}
_MEASURES = ("Shape", "Size")
_DTYPES: dict[str, tuple[DType | None, ...]] = {
    **dict.fromkeys(kinds.COMPARISONS, ("bool",)),
    **dict.fromkeys((*_MEASURES, "ArgMax", "ArgMin", "NonZero", "NonMaxSuppression"), ("int64",)),
    **dict.fromkeys(("TopK", "MaxPool", "Unique"), (None, "int64", "int64", "int64")),
    **dict.fromkeys(("DequantizeLinear", "RandomNormal", "RandomUniform", "ConstantOfShape"), ("float",)),
    **dict.fromkeys(("QuantizeLinear", "DynamicQuantizeLinear"), ("int8", "float", "int8")),
    "Dropout": (None, "bool"),
}
_DTYPE_OF_INPUT = {"Where": 1, "CastLike": 1, "OneHot": 2}


class Evaluation(NamedTuple):
    nodes: list[ShapedNode]
    values: dict[str, Value]

    def release(self) -> None:
        """Unlink the nodes from their tensors, so that both are freed at once. The shapes stay."""
        for node in self.nodes:
            node.arguments, node.outputs = [], []


def misfit(op: Op, error: Exception) -> InputError:
    reason = (
        str(error)[:300] if type(error) is ValueError else "its inputs or attributes are not its operator's"
    )
    return InputError(f"The ONNX model cannot run: {op}: {reason}.", type="invalid_onnx")


def evaluate(model: Model, axes: Axes, dims: Dims, symbols: Mapping[str, int]) -> Evaluation:
    evaluator = _Evaluator(model, axes, dims, symbols)
    evaluation = Evaluation(evaluator.nodes, evaluator.values)
    try:
        with np.errstate(all="ignore"):
            evaluator.run(model.body)
    except InputError:
        evaluation.release()
        raise
    for name in model.body.outputs:
        evaluator.values[name].uses += 1
    return evaluation


class _Evaluator:
    def __init__(self, model: Model, axes: Axes, dims: Dims, symbols: Mapping[str, int]) -> None:
        self.model, self.axes, self.dims, self.symbols = model, axes, dims, symbols
        self.nodes: list[ShapedNode] = []
        self.values = {
            name: Value(name, each.shape, each.dtype, each.data, None, each, is_python_number(each, model))
            for name, each in model.stored.items()
        }
        for name, declared in model.inputs.items():
            self.values[name] = Value(
                name, axes.shape(name, symbols), declared.dtype or "float", from_input=True
            )

    def run(self, body: Body) -> None:
        for op in body.ops:
            try:
                node = ShapedNode(
                    op, [self.values[name] if name else None for name in op.inputs], self.model.opset
                )
                if op.kind == "If":
                    self._branch(node)
                elif self._changes_nothing(node):
                    # The older exporter stores equal weights once, and names each with an Identity.
                    renames = op.kind == "Identity" and node[0].stored
                    self.values[op.outputs[0]] = replace(node[0], name=op.outputs[0]) if renames else node[0]
                else:
                    self._apply(node)
            except InputError:
                raise
            except MALFORMED as error:
                raise misfit(op, error) from None

    def _branch(self, node: ShapedNode) -> None:
        op, condition = node.op, node[0].data
        if condition is None and op.name not in self.dims:
            raise unbound(
                f"Which branch {op} takes depends on the data (1 is then, 0 is else)", f"{op.name}=1"
            )
        taken = self.dims[op.name] if condition is None else condition.item()
        branch = op.attrs["then_branch" if taken else "else_branch"]
        self.run(branch)
        self.values |= {
            outer: self.values[inner] for outer, inner in zip(op.outputs, branch.outputs, strict=True)
        }

    def _changes_nothing(self, node: ShapedNode) -> bool:
        kind = node.op.kind
        if kind in kinds.CASTS:
            return self._dtype(node, 0) == node[0].dtype
        return kind == "Identity"

    def _apply(self, node: ShapedNode) -> None:
        op, inputs = node.op, node.inputs
        measures = op.kind in _MEASURES
        host = measures or (op.kind not in _ON_DEVICE and bool(inputs) and all(each.host for each in inputs))
        from_input = not measures and any(each.from_input for each in inputs)
        for position, shape in enumerate(self._shapes(node)):
            name = op.outputs[position]
            value = Value(name, shape, self._dtype(node, position), None, node, None, host, from_input)
            node.outputs.append(value)
            self.values[name] = value
        for each in () if measures else inputs:
            each.uses += 1
        if not from_input:
            if all(each.elements <= SMALL for each in node.outputs):
                fill_values(node)
            node.outputs[0].largest = None if host else largest_position(node)
        self.nodes.append(node)

    def _dtype(self, node: ShapedNode, position: int) -> DType:
        op = node.op
        if op.kind == "Cast":
            return dtype_of(node.attr("to"))
        if op.kind == "ConstantOfShape" and "value" in op.attrs:
            dtype: DType = node.attr("value").dtype
            return dtype
        if op.kind in _DTYPES and (stated := _DTYPES[op.kind][position]):
            return stated
        if op.kind not in _RULES:
            declared = self.model.declared.get(op.outputs[position])
            return (declared and declared.dtype) or (node.inputs[0].dtype if node.inputs else "float")
        return node[_DTYPE_OF_INPUT.get(op.kind, 0)].dtype

    def _shapes(self, node: ShapedNode) -> list[Lengths]:
        op, missing = node.op, None
        if op.kind in kinds.LOOPS:
            raise InputError(
                f"The ONNX model has a loop, {op}, which cannot be costed. Export it by tracing, "
                "with recurrent layers as LSTM, GRU or RNN operators.",
                type="unsupported_onnx",
            )
        try:
            shapes = (
                _RULES[op.kind](node) if op.kind in _RULES else [self._guess(node, n) for n in op.outputs]
            )
        except UnknownValues as unknown:
            missing, shapes = unknown.value, [(None,) * self._rank(node, name) for name in op.outputs]
        except ValueError:
            if not (repaired := self._with_traced_length(node)):
                raise
            shapes = repaired
        if len(shapes) < len(op.outputs):
            raise ValueError(f"it cannot have {len(op.outputs)} outputs")
        return [
            self._settled(node, name, shape, missing) for name, shape in zip(op.outputs, shapes, strict=False)
        ]

    def _guess(self, node: ShapedNode, name: str) -> Sequence[int | None]:
        """For an operator without a rule: what the file declares, or else the shape of its first input."""
        like = node.inputs[0].shape if node.inputs else ()
        declared = self.model.declared.get(name)
        if declared is None or declared.shape is None:
            return like
        lengths = [self._stated(name, axis) for axis in range(len(declared.shape))]
        if len(lengths) != len(like):
            return lengths
        return [default if length is None else length for length, default in zip(lengths, like, strict=True)]

    def _rank(self, node: ShapedNode, name: str) -> int:
        if (declared := self.model.declared.get(name)) and declared.shape is not None:
            return len(declared.shape)
        if node.op.kind in ("Reshape", "ConstantOfShape"):
            return min(node.inputs[-1].elements, limits.MAX_RANK + 1)
        rank = len(node[0].shape)
        change = min(node.inputs[-1].elements, limits.MAX_RANK + 1)
        if node.op.kind in kinds.REDUCTIONS and not node.attr("keepdims", 1):
            return rank - change
        ranks = {"Range": 1, "OneHot": rank + 1, "Unsqueeze": rank + change, "Squeeze": rank - change}
        return max(rank, change) if node.op.kind == "Expand" else ranks.get(node.op.kind, rank)

    def _with_traced_length(self, node: ShapedNode) -> Shapes | None:
        """Tracing can leave the example's batch or length in a reshape, although that axis is symbolic."""
        if node.op.kind != "Reshape" or self.axes.fixed_sizes:
            return None
        x, target = node[0], node.numbers(1)
        variable = {self.symbols.get("seq_len"), None if self.axes.fixed_batch else self.symbols["batch"]}
        for axis, length in enumerate(x.shape[: len(target)]):
            if length in variable:
                target[axis] = length
                if min(target) > 0 and math.prod(target) == x.elements:
                    return [target]
        return None

    def _stated(self, name: str, axis: int) -> int | None:
        length = self.dims.get(f"{name}[{axis}]")
        if length is None and (declared := self.model.declared.get(name)) and declared.shape:
            length = declared.shape[axis] if axis < len(declared.shape) else None
        if isinstance(length, str):
            return length_of(str(self.dims.get(length, length)), self.symbols)
        return length

    def _settled(
        self, node: ShapedNode, name: str, shape: Sequence[int | None], missing: Value | None
    ) -> Lengths:
        if len(shape) > limits.MAX_RANK:
            raise ValueError(f"it gives more than {limits.MAX_RANK} axes")
        if None in shape:
            shape = self._bound(node, name, shape, missing)
        lengths = tuple([each for each in shape if type(each) is int and 0 <= each <= limits.MAX_LENGTH])
        if len(lengths) < len(shape):
            raise ValueError(f"it gives the shape {quoted(list(shape))}")
        return lengths

    def _bound(
        self, node: ShapedNode, name: str, shape: Sequence[int | None], missing: Value | None
    ) -> list[int | None]:
        op = node.op
        count = self.dims.get(op.name)
        if isinstance(count, str):
            count = self.symbols[count]
        if count is not None and op.kind in kinds.COUNTED:
            count *= self.symbols["batch"]
        if count is not None and shape.count(None) == 1:
            return [count if length is None else length for length in shape]
        lengths = [self._stated(name, axis) if each is None else each for axis, each in enumerate(shape)]
        if None not in lengths:
            return lengths
        if missing and missing.stored:
            cause = f"the constant {quoted(missing.name)}, whose values are not in the file"
        else:
            cause = "the data" if op.kind in _RULES else "an operator that Cotenant does not know"
        problem = f"The shape that {op} gives depends on {cause}"
        if op.kind in kinds.COUNTED:
            raise unbound(f"{problem} (N is how many it selects for each sample)", f"{op.name}=N")
        if shape.count(None) == 1:
            raise unbound(problem, f"{op.name}=N")
        raise unbound(problem, *(f"{name}[{axis}]=N" for axis, each in enumerate(lengths) if each is None))
