"""The output shapes of the ONNX operators that compute: products, convolutions, pooling, recurrent layers."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cotenant.graphs.onnx import kinds
from cotenant.graphs.onnx.model import Lengths, Step, axis_of

Shapes = Sequence[Sequence[int | None]]
"""One for each output. `None` is a length that depends on data."""
ShapeRule = Callable[[Step], Shapes]


def broadcast(*shapes: Lengths) -> Lengths:
    result = max(shapes, key=len)
    for shape in shapes:
        if shape and shape != result:
            padded = (1,) * (len(result) - len(shape)) + shape
            if any(a != b and 1 not in (a, b) for a, b in zip(result, padded, strict=True)):
                raise ValueError(f"the shapes {list(result)} and {list(shape)} do not broadcast")
            result = tuple(b if a == 1 else a for a, b in zip(result, padded, strict=True))
    return result


def expect(found: int, expected: int, what: str) -> None:
    if found != expected:
        raise ValueError(f"it is given {found} {what}, but takes {expected}")


def elementwise(step: Step) -> Shapes:
    if step.attr("broadcast"):  # before opset 7, the second input was aligned by an attribute
        return [step[0].shape]
    return [broadcast(*(value.shape for value in step.inputs))]


def matmul(step: Step) -> Shapes:
    a, b = step[0].shape, step[1].shape
    expect(a[-1], b[-2] if len(b) > 1 else b[0], "features")
    return [broadcast(a[:-2], b[:-2]) + a[-2:-1] + (b[-1:] if len(b) > 1 else ())]


def gemm(step: Step) -> Shapes:
    rows, depth = step[0].shape[:: -1 if step.attr("transA") else 1]
    expected, width = step[1].shape[:: -1 if step.attr("transB") else 1]
    expect(depth, expected, "features")
    return [(rows, width)]


def explicit_equation(step: Step) -> str:
    """With its result stated and each ellipsis spelled out in unused letters."""
    operands, arrow, result = step.attr("equation").replace(" ", "").partition("->")
    terms = operands.split(",")
    unused = "".join(letter for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZ" if letter not in operands)
    spans = [len(value.shape) - len(term) + 3 for term, value in zip(terms, step.inputs, strict=True)]
    widest = max((span for term, span in zip(terms, spans, strict=True) if "..." in term), default=0)
    if not arrow:
        result = "..." + "".join(
            sorted(each for each in operands if each.isalpha() and operands.count(each) == 1)
        )
    terms = [
        term.replace("...", unused[widest - span : widest]) for term, span in zip(terms, spans, strict=True)
    ]
    return f"{','.join(terms)}->{result.replace('...', unused[:widest])}"


def einsum(step: Step) -> Shapes:
    operands, _, result = explicit_equation(step).partition("->")
    lengths: dict[str, int] = {}
    for term, value in zip(operands.split(","), step.inputs, strict=True):
        for letter, length in zip(term, value.shape, strict=True):
            [lengths[letter]] = broadcast((lengths.get(letter, 1),), (length,))
    return [[lengths[letter] for letter in result]]


class Window(NamedTuple):
    """One spatial axis of a convolution or a pooling."""

    taps: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        return self.dilation * (self.taps - 1) + 1


def windows(step: Step) -> list[Window]:
    kernel = step.attr("kernel_shape") if step.op.kind in kinds.POOLS else step[1].shape[2:]
    count = len(kernel)
    expect(len(step[0].shape), count + 2, "axes")
    strides, dilations = (step.attr(name) or [1] * count for name in ("strides", "dilations"))
    pads = step.attr("pads") or [0] * 2 * count
    if not count or min(*kernel, *strides, *dilations) < 1:
        raise ValueError("its kernel, strides and dilations must be positive")
    return [
        Window(*each) for each in zip(kernel, strides, dilations, pads[:count], pads[count:], strict=True)
    ]


def _slid(step: Step) -> list[int]:
    lengths = []
    for length, window in zip(step[0].shape[2:], windows(step), strict=True):
        room = length + window.before + window.after - window.reach
        if step.attr("auto_pad", "").startswith("SAME"):
            positions = -(-length // window.stride)
        elif step.attr("ceil_mode"):
            # The last window has to start inside the input.
            positions = min(-(-room // window.stride), (length + window.before - 1) // window.stride) + 1
        else:
            positions = room // window.stride + 1
        if positions < 1:
            raise ValueError(f"its input of length {length} is shorter than its kernel")
        lengths.append(positions)
    return lengths


def conv(step: Step) -> Shapes:
    x, weight = step[0].shape, step[1].shape
    expect(x[1], weight[1] * step.attr("group", 1), "channels")
    return [(x[0], weight[0], *_slid(step))]


def conv_transpose(step: Step) -> Shapes:
    x, weight = step[0].shape, step[1].shape
    expect(x[1], weight[0], "channels")
    extras = step.attr("output_padding") or [0] * (len(x) - 2)
    lengths = [
        length * each.stride
        if step.attr("auto_pad", "").startswith("SAME")
        else (length - 1) * each.stride + each.reach + extra - each.before - each.after
        for length, each, extra in zip(x[2:], windows(step), extras, strict=True)
    ]
    return [(x[0], weight[1] * step.attr("group", 1), *step.attr("output_shape", lengths)[2 - len(x) :])]


def reduced_axes(step: Step) -> set[int]:
    rank = len(step[0].shape)
    axes = [step.attr("axis", 0)] if step.op.kind.startswith("Arg") else step.setting("axes", 1)
    if not axes:
        return set() if step.attr("noop_with_empty_axes") else set(range(rank))
    return {axis_of(axis, rank) for axis in axes}


def reduction(step: Step) -> Shapes:
    axes, keeps = reduced_axes(step), step.attr("keepdims", 1)
    return [
        [1 if at in axes else length for at, length in enumerate(step[0].shape) if keeps or at not in axes]
    ]


def recurrent(step: Step) -> Shapes:
    first, second, features = step[0].shape
    directions, _, hidden = step[2].shape
    expect(features, step[1].shape[2], "features")
    if step.attr("layout"):
        return [(first, second, directions, hidden), *[(first, directions, hidden)] * 2]
    return [(first, directions, second, hidden), *[(directions, second, hidden)] * 2]


def attention(step: Step) -> Shapes:
    q, k, v = (step[at].shape for at in range(3))
    y: Lengths
    if len(q) == 3:
        heads, shared = step.attr("q_num_heads"), step.attr("kv_num_heads")
        y = (*q[:2], v[2] // shared * heads)
        k, v = ((each[0], shared, each[1], each[2] // shared) for each in (k, v))
    else:
        heads, y = q[1], (*q[:3], v[3])
    keys = k[2] + (past.shape[2] if (past := step.optional(4)) else 0)
    return [y, (*k[:2], keys, k[3]), (*v[:2], keys, v[3]), (q[0], heads, q[-2], keys)]


def norm(step: Step) -> Shapes:
    x = step[0].shape
    if step.op.kind == "BatchNormalization":
        return [x, *[x[1:2]] * 4]
    axis = axis_of(step.attr("axis", -1), len(x))
    if step.op.kind not in ("InstanceNormalization", "GroupNormalization"):
        expect(math.prod(broadcast(x, step[1].shape)), math.prod(x), "elements")
    return [x, *[x[:axis] + (1,) * (len(x) - axis)] * 2]


def loss(step: Step) -> Shapes:
    return [step[1].shape if step.attr("reduction") == "none" else (), step[0].shape]


RULES: dict[str, ShapeRule] = {
    **dict.fromkeys(
        (*kinds.UNARY, *kinds.CASTS, *kinds.SCATTERS, *kinds.SHAPE_KEEPING), lambda step: [step[0].shape] * 2
    ),
    **dict.fromkeys(kinds.BROADCASTING, elementwise),
    **dict.fromkeys(kinds.REDUCTIONS, reduction),
    **dict.fromkeys(kinds.NORMS, norm),
    **dict.fromkeys(kinds.POOLS, lambda step: [(*step[0].shape[:2], *_slid(step))] * 2),
    **dict.fromkeys(kinds.GLOBAL_POOLS, lambda step: [step[0].shape[:2] + (1,) * len(step[0].shape[2:])]),
    **dict.fromkeys(kinds.RECURRENT, recurrent),
    **dict.fromkeys(kinds.LOSSES, loss),
    **dict.fromkeys(("Conv", "ConvInteger", "DeformConv", "com.microsoft::FusedConv"), conv),
    **dict.fromkeys(("MatMul", "MatMulInteger"), matmul),
    "ConvTranspose": conv_transpose,
    "Gemm": gemm,
    "Einsum": einsum,
    "Attention": attention,
    "DynamicQuantizeLinear": lambda step: [step[0].shape, (), ()],
    "GridSample": lambda step: [step[0].shape[:2] + step[1].shape[1:-1]],
    "RoiAlign": lambda step: [
        (step[1].shape[0], step[0].shape[1], step.attr("output_height", 1), step.attr("output_width", 1))
    ],
}
