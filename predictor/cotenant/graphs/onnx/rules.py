"""The nodes of the graph that each ONNX operator becomes."""

from collections.abc import Callable
from typing import Any

from cotenant.graphs.onnx import kinds
from cotenant.graphs.onnx.attention import attention_operator, exported_attention
from cotenant.graphs.onnx.layer_shapes import explicit_equation, windows
from cotenant.graphs.onnx.model import Call, Step, Value, axis_of
from cotenant.graphs.onnx.move_shapes import permutation
from cotenant.graphs.onnx.weights import stored_source

Rule = Callable[[Step], list[Call]]
_SPLITS = ("chunk", "split", "split_with_sizes", "unbind")


def calls_for(step: Step) -> list[Call]:
    return _RULES.get(step.op.kind, _unknown)(step)


def _unknown(step: Step) -> list[Call]:
    name = step.op.kind if "::" in step.op.kind else f"onnx::{step.op.kind}"
    printable = "".join(each if each.isprintable() else "?" for each in name[:200])
    return [Call(printable, step.inputs, step.outputs, step)]


def _as(op: str, inputs: int | None = 1, outputs: int = 1) -> Rule:
    """The operator on its first inputs. The others are settings, such as axes or a shape."""
    return lambda step: [Call(op, step.inputs[:inputs], step.outputs[:outputs], step)]


def _window_attrs(step: Step) -> dict[str, Any]:
    axes = windows(step)
    same = step.attr("auto_pad", "").startswith("SAME")
    return {
        "stride": [each.stride for each in axes],
        "padding": [(each.reach - 1) // 2 if same else each.before for each in axes],
        "dilation": [each.dilation for each in axes],
    }


def _is_filler(value: Value) -> bool:
    """The zeros that an exporter passes for a bias that the layer does not have."""
    return not value.from_input and value.made_by("Expand", "ConstantOfShape") is not None


def _conv(step: Step) -> list[Call]:
    attrs = {"groups": step.attr("group", 1), **_window_attrs(step)}
    if step.op.kind == "ConvTranspose":
        attrs["transposed"] = True
    bias = [each for each in step.inputs[2:3] if not _is_filler(each)]
    return [Call("conv", [step[0], step[1], *bias], step.outputs, step, attrs, weights=(1, 2))]


def _pool(step: Step) -> list[Call]:
    attrs = {
        "kernel": step.attr("kernel_shape"),
        **_window_attrs(step),
        "ceil_mode": bool(step.attr("ceil_mode")),
    }
    return [Call(kinds.POOLS[step.op.kind], [step[0]], step.outputs, step, attrs)]


def _matmul(step: Step) -> list[Call]:
    if calls := exported_attention(step):
        return calls
    op = "linear" if len(step[1].shape) == 2 else "matmul"
    return [
        Call(op, step.inputs[:2], step.outputs, step, weights=[i for i in (0, 1) if len(step[i].shape) == 2])
    ]


def _gemm(step: Step) -> list[Call]:
    x = step[0].reshaped(lambda shape: shape[::-1]) if step.attr("transA") else step[0]
    turn = [] if x is step[0] else [Call("view", [step[0]], [x], step, order=(1, 0))]
    return [*turn, Call("linear", [x, *step.inputs[1:3]], step.outputs, step, weights=(1, 2))]


def _einsum(step: Step) -> list[Call]:
    return [Call("einsum", step.inputs, step.outputs, step, {"equation": explicit_equation(step)})]


def _norm(step: Step) -> list[Call]:
    op, rank = kinds.NORMS[step.op.kind], len(step[0].shape)
    attrs = {"groups": step.attr("num_groups")} if op == "group_norm" else {}
    if op in ("layer_norm", "rms_norm"):
        attrs = {"axes": rank - axis_of(step.attr("axis", -1), rank)}
    inputs = [step[0], *(each for each in step.inputs[1:] if not _is_filler(each))]
    if step.op.source.call == "instance_norm" and not step.op.source.parameters:
        inputs = inputs[:1]
    outputs = step.outputs[:1] + [each for each in step.outputs[1:] if each.uses]
    return [Call(op, inputs, outputs, step, attrs, weights=(1, 2))]


def _earlier_layer(step: Step) -> tuple[Step, bool] | None:
    """The layer below in the same PyTorch module, and whether dropout lies between."""
    x, drops = step[0], False
    for _ in range(4):
        if x.uses == 1 and (between := x.made_by("Reshape", "Squeeze", "Transpose", "Dropout")):
            x, drops = between[0], drops or between.op.kind == "Dropout"
    below = x.made_by(step.op.kind)
    if below and x is below.outputs[0] and x.uses == 1 and below[2].shape == step[2].shape:
        return (below, drops) if below.op.source.scope == step.op.source.scope else None
    return None


def _recurrent(step: Step) -> list[Call]:
    layers, drops = [step], False
    while len(layers) < 64 and (found := _earlier_layer(layers[0])):
        layers.insert(0, found[0])
        drops |= found[1]
    directions, _, hidden = step[2].shape
    attrs = {"hidden_size": hidden, "layers": len(layers), "bidirectional": directions == 2, "dropout": drops}
    attrs["time_axis"] = int(bool(layers[0].attr("layout")))
    weights = [each for layer in layers for at in (1, 2, 3, 7) if (each := layer.optional(at))]
    states = [each for layer in layers for at in (5, 6) if (each := layer.optional(at))]
    outputs = step.outputs[:1] + [state for layer in layers for state in layer.outputs[1:]]
    if len(layers) > 1:  # the exporters give each layer its slice of the one state that the module takes
        states = list(dict.fromkeys(cut[0] if (cut := each.made_by("Slice")) else each for each in states))
    inputs = [layers[0][0], *weights, *states]
    return [Call(kinds.RECURRENT[step.op.kind], inputs, outputs, step, attrs, range(1, 1 + len(weights)))]


def _gather(step: Step) -> list[Call]:
    table, indices = step[0], step[1]
    if indices.is_scalar:
        return [Call("slice", [table], step.outputs, step, is_part=step.op.source.call in _SPLITS)]
    if table.dtype == "float" and len(table.shape) == 2 and not step.attr("axis") and stored_source(table):
        return [Call("embedding", [indices, table], step.outputs, step, weights=(1,))]
    return [Call("gather", [table, indices], step.outputs, step)]


def _slice(step: Step) -> list[Call]:
    # The older exporter ends each piece of a `chunk` at a multiple of a quotient.
    multiple = (end := step.optional(2)) and end.made_by("Mul")
    is_part = step.op.source.call in _SPLITS or bool(multiple and multiple[0].made_by("Div"))
    op = "view" if step.outputs[0].shape == step[0].shape else "slice"
    return [Call(op, [step[0]], step.outputs, step, is_part=is_part and op == "slice")]


def _squeeze(step: Step) -> list[Call]:
    # `nn.MultiheadAttention` parts q, k and v like this, then calls `contiguous`, which exporters drop.
    turn = step[0].made_by("Transpose")
    is_packed = turn and turn[0].made_by("Unsqueeze") and turn.attr("perm") == [3, 1, 2, 0, 4]
    return _as("copy" if is_packed else "view")(step)


def _dropout(step: Step) -> list[Call]:
    settings = [each.data for each in step.inputs[1:] if each.data is not None]
    is_off = step.attr("ratio") == 0 or any(not each.any() for each in settings)
    masks = [Call("constant", [], [mask], step) for mask in step.outputs[1:] if mask.uses]
    return [Call("view" if is_off else "dropout", [step[0]], step.outputs[:1], step), *masks]


def _unless_unchanged(op: str, **attrs: str) -> Rule:
    def rule(step: Step) -> list[Call]:
        unchanged = step.outputs[0].shape == step[0].shape
        modes = {name: str(step.attr(name, default))[:32] for name, default in attrs.items()}
        return [Call("view" if unchanged else op, [step[0]], step.outputs, step, {} if unchanged else modes)]

    return rule


_RULES: dict[str, Rule] = {
    **{kind: _as(op) for kind, op in (kinds.UNARY | kinds.REDUCTIONS | kinds.GLOBAL_POOLS).items()},
    **{kind: _as(op, None) for kind, op in kinds.BROADCASTING.items()},
    **{kind: _as(op, 2, 2) for kind, op in kinds.LOSSES.items()},
    **dict.fromkeys(kinds.RESHAPES, _as("view")),
    **dict.fromkeys(kinds.CASTS, _as("cast")),
    **dict.fromkeys(kinds.MAKERS, _as("constant", 0)),
    **dict.fromkeys(kinds.SCATTERS, _as("scatter", None)),
    **dict.fromkeys(kinds.NORMS, _norm),
    **dict.fromkeys(kinds.POOLS, _pool),
    **dict.fromkeys(kinds.RECURRENT, _recurrent),
    **dict.fromkeys(("Conv", "ConvTranspose", "com.microsoft::FusedConv"), _conv),
    **dict.fromkeys(("GatherElements", "GatherND", "Compress"), _as("gather", 2)),
    **dict.fromkeys(("Tile", "DepthToSpace", "SpaceToDepth", "OneHot"), _as("copy")),
    **dict.fromkeys(("Resize", "Upsample"), _unless_unchanged("upsample", mode="nearest")),
    "Pad": _unless_unchanged("pad", mode="constant"),
    "Expand": _unless_unchanged("expand"),
    "Squeeze": _squeeze,
    "MatMul": _matmul,
    "Gemm": _gemm,
    "Einsum": _einsum,
    "Attention": attention_operator,
    "Gather": _gather,
    "Slice": _slice,
    "SequenceAt": lambda step: [Call("slice", [(step[0].step or step)[0]], step.outputs, step, is_part=True)],
    "Dropout": _dropout,
    "Concat": _as("concat", None),
    "Bernoulli": lambda step: [Call("constant", [], step.outputs, step, {"training_only": True})],
    "TopK": _as("max", 1, 2),
    "Split": lambda step: [Call("split", [step[0]], step.outputs, step)],
    "Transpose": lambda step: [Call("view", [step[0]], step.outputs, step, order=permutation(step))],
    "PRelu": lambda step: [Call("prelu", step.inputs, step.outputs, step, weights=(1,))],
    "Clip": lambda step: _as("hardtanh" if len(step.inputs) + len(step.op.attrs) == 3 else "clamp")(step),
}
