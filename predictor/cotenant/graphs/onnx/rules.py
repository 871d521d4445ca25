"""The nodes of the graph that each ONNX operator becomes."""

from collections.abc import Callable
from typing import Any

from cotenant.graphs.onnx import kinds
from cotenant.graphs.onnx.attention import attention_operator, exported_attention
from cotenant.graphs.onnx.layer_shapes import explicit_equation, windows
from cotenant.graphs.onnx.model import OperatorCall, ShapedNode, Value, axis_of
from cotenant.graphs.onnx.move_shapes import permutation
from cotenant.graphs.onnx.weights import stored_source

Rule = Callable[[ShapedNode], list[OperatorCall]]
_SPLITS = ("chunk", "split", "split_with_sizes", "unbind")


def calls_for(node: ShapedNode) -> list[OperatorCall]:
    return _RULES.get(node.op.kind, _unknown)(node)


def _unknown(node: ShapedNode) -> list[OperatorCall]:
    name = node.op.kind if "::" in node.op.kind else f"onnx::{node.op.kind}"
    printable = "".join(each if each.isprintable() else "?" for each in name[:200])
    return [OperatorCall(printable, node.inputs, node.outputs, node)]


def _as(op: str, inputs: int | None = 1, outputs: int = 1) -> Rule:
    """The operator on its first inputs. The others are settings, such as axes or a shape."""
    return lambda node: [OperatorCall(op, node.inputs[:inputs], node.outputs[:outputs], node)]


def _window_attrs(node: ShapedNode) -> dict[str, Any]:
    axes = windows(node)
    same = node.attr("auto_pad", "").startswith("SAME")
    return {
        "stride": [each.stride for each in axes],
        "padding": [(each.reach - 1) // 2 if same else each.before for each in axes],
        "dilation": [each.dilation for each in axes],
    }


def _is_filler(value: Value) -> bool:
    """The zeros that an exporter passes for a bias that the layer does not have."""
    return not value.from_input and value.made_by("Expand", "ConstantOfShape") is not None


def _conv(node: ShapedNode) -> list[OperatorCall]:
    attrs = {"groups": node.attr("group", 1), **_window_attrs(node)}
    if node.op.kind == "ConvTranspose":
        attrs["transposed"] = True
    bias = [each for each in node.inputs[2:3] if not _is_filler(each)]
    return [OperatorCall("conv", [node[0], node[1], *bias], node.outputs, node, attrs, weights=(1, 2))]


def _pool(node: ShapedNode) -> list[OperatorCall]:
    attrs = {
        "kernel": node.attr("kernel_shape"),
        **_window_attrs(node),
        "ceil_mode": bool(node.attr("ceil_mode")),
    }
    return [OperatorCall(kinds.POOLS[node.op.kind], [node[0]], node.outputs, node, attrs)]


def _matmul(node: ShapedNode) -> list[OperatorCall]:
    if calls := exported_attention(node):
        return calls
    op = "linear" if len(node[1].shape) == 2 else "matmul"
    return [
        OperatorCall(
            op, node.inputs[:2], node.outputs, node, weights=[i for i in (0, 1) if len(node[i].shape) == 2]
        )
    ]


def _gemm(node: ShapedNode) -> list[OperatorCall]:
    x = node[0].reshaped(lambda shape: shape[::-1]) if node.attr("transA") else node[0]
    turn = [] if x is node[0] else [OperatorCall("view", [node[0]], [x], node, order=(1, 0))]
    return [*turn, OperatorCall("linear", [x, *node.inputs[1:3]], node.outputs, node, weights=(1, 2))]


def _einsum(node: ShapedNode) -> list[OperatorCall]:
    return [OperatorCall("einsum", node.inputs, node.outputs, node, {"equation": explicit_equation(node)})]


def _norm(node: ShapedNode) -> list[OperatorCall]:
    op, rank = kinds.NORMS[node.op.kind], len(node[0].shape)
    attrs = {"groups": node.attr("num_groups")} if op == "group_norm" else {}
    if op in ("layer_norm", "rms_norm"):
        attrs = {"axes": rank - axis_of(node.attr("axis", -1), rank)}
    inputs = [node[0], *(each for each in node.inputs[1:] if not _is_filler(each))]
    if node.op.provenance.call == "instance_norm" and not node.op.provenance.parameters:
        inputs = inputs[:1]
    outputs = node.outputs[:1] + [each for each in node.outputs[1:] if each.uses]
    return [OperatorCall(op, inputs, outputs, node, attrs, weights=(1, 2))]


def _earlier_layer(node: ShapedNode) -> tuple[ShapedNode, bool] | None:
    """The layer below in the same PyTorch module, and whether dropout lies between."""
    x, drops = node[0], False
    for _ in range(4):
        if x.uses == 1 and (between := x.made_by("Reshape", "Squeeze", "Transpose", "Dropout")):
            x, drops = between[0], drops or between.op.kind == "Dropout"
    below = x.made_by(node.op.kind)
    if below and x is below.outputs[0] and x.uses == 1 and below[2].shape == node[2].shape:
        return (below, drops) if below.op.provenance.scope == node.op.provenance.scope else None
    return None


def _recurrent(node: ShapedNode) -> list[OperatorCall]:
    layers, drops = [node], False
    while len(layers) < 64 and (found := _earlier_layer(layers[0])):
        layers.insert(0, found[0])
        drops |= found[1]
    directions, _, hidden = node[2].shape
    attrs = {"hidden_size": hidden, "layers": len(layers), "bidirectional": directions == 2, "dropout": drops}
    attrs["time_axis"] = int(bool(layers[0].attr("layout")))
    weights = [each for layer in layers for at in (1, 2, 3, 7) if (each := layer.optional(at))]
    states = [each for layer in layers for at in (5, 6) if (each := layer.optional(at))]
    outputs = node.outputs[:1] + [state for layer in layers for state in layer.outputs[1:]]
    if len(layers) > 1:  # the exporters give each layer its slice of the one state that the module takes
        states = list(dict.fromkeys(cut[0] if (cut := each.made_by("Slice")) else each for each in states))
    inputs = [layers[0][0], *weights, *states]
    return [
        OperatorCall(kinds.RECURRENT[node.op.kind], inputs, outputs, node, attrs, range(1, 1 + len(weights)))
    ]


def _gather(node: ShapedNode) -> list[OperatorCall]:
    table, indices = node[0], node[1]
    if indices.is_scalar:
        return [
            OperatorCall("slice", [table], node.outputs, node, is_part=node.op.provenance.call in _SPLITS)
        ]
    if table.dtype == "float" and len(table.shape) == 2 and not node.attr("axis") and stored_source(table):
        return [OperatorCall("embedding", [indices, table], node.outputs, node, weights=(1,))]
    return [OperatorCall("gather", [table, indices], node.outputs, node)]


def _slice(node: ShapedNode) -> list[OperatorCall]:
    # The older exporter ends each piece of a `chunk` at a multiple of a quotient.
    multiple = (end := node.optional(2)) and end.made_by("Mul")
    is_part = node.op.provenance.call in _SPLITS or bool(multiple and multiple[0].made_by("Div"))
    op = "view" if node.outputs[0].shape == node[0].shape else "slice"
    return [OperatorCall(op, [node[0]], node.outputs, node, is_part=is_part and op == "slice")]


def _squeeze(node: ShapedNode) -> list[OperatorCall]:
    # `nn.MultiheadAttention` parts q, k and v like this, then calls `contiguous`, which exporters drop.
    turn = node[0].made_by("Transpose")
    is_packed = turn and turn[0].made_by("Unsqueeze") and turn.attr("perm") == [3, 1, 2, 0, 4]
    return _as("copy" if is_packed else "view")(node)


def _dropout(node: ShapedNode) -> list[OperatorCall]:
    settings = [each.data for each in node.inputs[1:] if each.data is not None]
    is_off = node.attr("ratio") == 0 or any(not each.any() for each in settings)
    masks = [OperatorCall("constant", [], [mask], node) for mask in node.outputs[1:] if mask.uses]
    return [OperatorCall("view" if is_off else "dropout", [node[0]], node.outputs[:1], node), *masks]


def _unless_unchanged(op: str, **attrs: str) -> Rule:
    def rule(node: ShapedNode) -> list[OperatorCall]:
        unchanged = node.outputs[0].shape == node[0].shape
        modes = {name: str(node.attr(name, default))[:32] for name, default in attrs.items()}
        return [
            OperatorCall(
                "view" if unchanged else op, [node[0]], node.outputs, node, {} if unchanged else modes
            )
        ]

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
    "SequenceAt": lambda node: [
        OperatorCall("slice", [(node[0].node or node)[0]], node.outputs, node, is_part=True)
    ],
    "Dropout": _dropout,
    "Concat": _as("concat", None),
    "Bernoulli": lambda node: [OperatorCall("constant", [], node.outputs, node, {"training_only": True})],
    "TopK": _as("max", 1, 2),
    "Split": lambda node: [OperatorCall("split", [node[0]], node.outputs, node)],
    "Transpose": lambda node: [OperatorCall("view", [node[0]], node.outputs, node, order=permutation(node))],
    "PRelu": lambda node: [OperatorCall("prelu", node.inputs, node.outputs, node, weights=(1,))],
    "Clip": lambda node: _as("hardtanh" if len(node.inputs) + len(node.op.attrs) == 3 else "clamp")(node),
}
