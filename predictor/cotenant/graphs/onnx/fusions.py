"""Single PyTorch operators that exporters spell out in several ONNX nodes.

Where the file shows that the model's own code spelled one out, it stays so, since that is how it would run.
"""

from collections.abc import Iterator

from cotenant.graphs.onnx.layer_shapes import reduced_axes
from cotenant.graphs.onnx.model import Model, OperatorCall, ShapedNode, UnknownValues, Value
from cotenant.graphs.onnx.weights import stored_source

_BY_HAND = ("add", "mul", "div")
_GATES = {"Sigmoid": "silu", "HardSigmoid": "hardswish"}


def fused(node: ShapedNode, model: Model) -> OperatorCall | None:
    """The operator of which this node is the last part."""
    kind = node.op.kind
    if kind == "Reciprocal" or (kind == "Div" and node[0].is_scalar):
        root = _private(node.inputs[-1], "Sqrt")
        return OperatorCall("rsqrt", [root[0]], node.outputs, node) if root else None
    if kind == "Cast" and (test := _private(node[0], "Less", "Greater")) and test[1].is_scalar:
        is_bernoulli = test[0].made_by("RandomUniform", "RandomUniformLike")
        return (
            OperatorCall("constant", [], node.outputs, node, {"training_only": True})
            if is_bernoulli
            else None
        )
    if kind not in ("Add", "Mul", "Div", "Reshape") or node.op.provenance.call in _BY_HAND:
        return None
    try:
        return _linear(node) or _norm(node, model) or _activation(node, model)
    except UnknownValues:
        return None


def _private(value: Value, *kinds: str) -> ShapedNode | None:
    return value.made_by(*kinds) if value.uses == 1 else None


def either_way(node: ShapedNode | None) -> Iterator[tuple[Value, Value]]:
    if node:
        yield node[0], node[1]
        yield node[1], node[0]


def unscaled(value: Value, *kinds: str) -> Value | None:
    """The tensor that one of these operators combined with a number."""
    return next((x for x, number in either_way(value.made_by(*kinds)) if number.is_scalar), None)


def _is_weight(value: Value, elements: int) -> bool:
    return value.elements == elements and stored_source(value) is not None


def _linear(node: ShapedNode) -> OperatorCall | None:
    for y, bias in either_way(node if node.op.kind == "Add" else None):
        product = _private(y, "MatMul")
        if not product or len(product[1].shape) != 2 or y.shape != node.outputs[0].shape:
            continue
        if bias.shape[-1:] == y.shape[-1:] and _is_weight(bias, y.shape[-1]):
            return OperatorCall("linear", [product[0], product[1], bias], node.outputs, node, weights=(1, 2))
    return None


def _affine_forms(y: Value) -> Iterator[tuple[Value, list[Value]]]:
    """Each way to read `y` as normalized * weight + bias, with both, the weight alone, or neither."""
    for scaled, bias in either_way(y.made_by("Add")):
        for core, weight in either_way(_private(scaled, "Mul")):
            if core.uses == 1:
                yield core, [weight, bias]
    for core, weight in either_way(y.made_by("Mul")):
        if core.uses == 1:
            yield core, [weight]
    yield y, []


def _norm(node: ShapedNode, model: Model) -> OperatorCall | None:
    for core, weights in _affine_forms(node.outputs[0]):
        if any(weight.from_input for weight in weights) or not (
            found := _group_norm(core) or _layer_norm(core)
        ):
            continue
        op, x, attrs, width = found
        # PyTorch's older exporter has no RMS norm, and the newer one names it.
        if op == "rms_norm" and model.from_pytorch and node.op.provenance.call != "rms_norm":
            return None
        if all(_is_weight(weight, width) for weight in weights):
            return OperatorCall(op, [x, *weights], node.outputs, node, attrs, weights=(1, 2))
    return None


_Norm = tuple[str, Value, dict[str, int], int]


def _group_norm(y: Value) -> _Norm | None:
    norm = (outer := y.made_by("Reshape")) and _private(outer[0], "InstanceNormalization")
    inner = norm and _private(norm[0], "Reshape")
    if norm and inner and inner[0].shape == y.shape and len(y.shape) > 1:
        return "group_norm", inner[0], {"groups": norm[0].shape[1]}, y.shape[1]
    return None


def _deviations(y: Value) -> Iterator[tuple[Value, Value]]:
    """Each way to read `y` as x / deviation."""
    if division := y.made_by("Div"):
        yield division[0], division[1]
    for x, factor in either_way(y.made_by("Mul")):
        inverse = factor.made_by("Reciprocal", "Div")
        if inverse and (inverse.op.kind == "Reciprocal" or inverse[0].is_scalar):
            yield x, inverse.inputs[-1]


def _layer_norm(y: Value) -> _Norm | None:
    for x, deviation in _deviations(y):
        variance = (root := deviation.made_by("Sqrt")) and unscaled(root[0], "Add")
        mean = variance and variance.made_by("ReduceMean")
        square = mean and mean[0].made_by("Pow", "Mul")
        if not (mean and square and square[0] is x and (square[1] is x or square[1].is_scalar)):
            continue
        axes, rank = reduced_axes(mean), len(x.shape)
        if not axes or axes != set(range(rank - len(axes), rank)):
            continue
        attrs, width = {"axes": len(axes)}, x.elements // max(1, mean.outputs[0].elements)
        centre = (centring := x.made_by("Sub")) and centring[1].made_by("ReduceMean")
        if centring and centre and centre[0] is centring[0]:
            return "layer_norm", centring[0], attrs, width
        return "rms_norm", x, attrs, width
    return None


def _factors(node: ShapedNode, depth: int = 0) -> list[Value]:
    """The tensors in a product, however it is bracketed."""
    if node.op.kind == "Div" and not node[1].is_scalar:
        return node.outputs
    found = []
    for value in node.inputs:
        if depth < 2 and not value.host and (inner := _private(value, "Mul", "Div")):
            found += _factors(inner, depth + 1)
        elif not value.is_scalar:
            found.append(value)
    return found


def _activation(node: ShapedNode, model: Model) -> OperatorCall | None:
    """x * gate(x)."""
    factors = _factors(node) if node.op.kind in ("Mul", "Div") else []
    if len(factors) != 2:
        return None
    for x, gate in (factors, factors[::-1]):
        halves, sigmoid = _private(x, "Split"), _private(gate, "Sigmoid")
        if halves and sigmoid and halves.outputs == [x, sigmoid[0]] and x.shape == gate.shape:
            return OperatorCall("glu", [halves[0]], node.outputs, node)
        if gate.uses == 1 and (op := _gated(x, gate, model)):
            return OperatorCall(op, [x], node.outputs, node)
    return None


def _gated(x: Value, gate: Value, model: Model) -> str | None:
    if (last := gate.made_by(*_GATES)) and last[0] is x:
        return _GATES[last.op.kind]
    if (last := gate.made_by("Tanh")) and (inner := last[0].made_by("Softplus")) and inner[0] is x:
        return "mish"
    if (last := gate.made_by("Clip")) and unscaled(last[0], "Add") is x and not model.from_pytorch:
        return "hardswish"
    curve = (shifted := unscaled(gate, "Add")) and shifted.made_by("Erf", "Tanh")
    argument = curve and unscaled(curve[0], "Mul", "Div")
    if not curve or not argument:
        return None
    if curve.op.kind == "Erf":
        return "gelu" if argument is x else None
    for linear, cubic in either_way(argument.made_by("Add")):
        cube = linear is x and (term := unscaled(cubic, "Mul")) and term.made_by("Mul", "Pow")
        # The older exporter multiplies the cube out, so there a power is the model's own.
        if cube and (cube.op.kind == "Mul" or not model.from_pytorch or cube.op.provenance.call == "gelu"):
            return "gelu"
    return None
