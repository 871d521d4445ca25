"""The output shapes of the ONNX operators that rearrange, select or make tensors."""

import math

from cotenant.graphs import limits
from cotenant.graphs.onnx.layer_shapes import ShapeRule, Shapes, broadcast, expect
from cotenant.graphs.onnx.model import Lengths, Step, axis_of


def reshape(step: Step) -> Shapes:
    x = step[0]
    target = step.setting("shape", 1) or []
    if not step.attr("allowzero"):
        target = [length or x.shape[at] for at, length in enumerate(target)]
    if -1 in target:
        target[target.index(-1)] = x.elements // max(1, -math.prod(target))
    if math.prod(target) != x.elements:
        raise ValueError(f"it cannot reshape {list(x.shape)} to {target[: limits.MAX_RANK]}")
    return [target]


def flatten(step: Step) -> Shapes:
    shape, axis = step[0].shape, step.attr("axis", 1)
    return [(math.prod(shape[:axis]), math.prod(shape[axis:]))]


def squeeze(step: Step) -> Shapes:
    shape, named = step[0].shape, step.setting("axes", 1)
    if named is None:
        return [[length for length in shape if length != 1]]
    axes = {axis_of(axis, len(shape)) for axis in named}
    expect(math.prod(shape[axis] for axis in axes), 1, "elements along its axes")
    return [[length for axis, length in enumerate(shape) if axis not in axes]]


def unsqueeze(step: Step) -> Shapes:
    shape, named = list(step[0].shape), step.setting("axes", 1) or []
    for axis in sorted(axis_of(axis, len(shape) + len(named)) for axis in named[: 2 * limits.MAX_RANK]):
        shape.insert(axis, 1)
    return [shape]


def permutation(step: Step) -> list[int]:
    rank = len(step[0].shape)
    order = [axis_of(axis, rank) for axis in step.attr("perm", range(rank)[::-1])]
    if sorted(order) != list(range(rank)):
        raise ValueError(f"{order[: limits.MAX_RANK]} is not an order of {rank} axes")
    return order


def _with(shape: Lengths, axis: int, *lengths: int) -> Lengths:
    axis = axis_of(axis, len(shape))
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def concat(step: Step) -> Shapes:
    axis = step.attr("axis", 1)
    # PyTorch lets an empty vector join anything.
    shapes = [value.shape for value in step.inputs if value.shape != (0,)] or [(0,)]
    if len({_with(shape, axis) for shape in shapes}) > 1:
        raise ValueError(f"it cannot join the shapes {[list(shape) for shape in shapes[:4]]}")
    return [_with(shapes[0], axis, sum(shape[axis] for shape in shapes))]


def split(step: Step) -> Shapes:
    shape, axis, count = step[0].shape, step.attr("axis", 0), len(step.op.outputs)
    piece = -(-shape[axis] // count)
    lengths = step.setting("split", 1) or [min(piece, shape[axis] - at * piece) for at in range(count)]
    expect(shape[axis], sum(lengths), "elements along its axis")
    return [_with(shape, axis, length) for length in lengths]


def sequence_at(step: Step) -> Shapes:
    """Only of a split. A sequence has the shape of the tensor that was split."""
    source = step[0].made_by("SplitToSequence")
    if source is None:
        raise ValueError("its sequence does not come from SplitToSequence")
    shape, axis, [position] = step[0].shape, source.attr("axis", 0), step.numbers(1)
    if source.optional(1) is None:
        return [_with(shape, axis, *[1] * bool(source.attr("keepdims", 1)))]
    lengths = source.numbers(1)
    if source[1].shape:
        return [_with(shape, axis, lengths[position])]
    return [_with(shape, axis, min(lengths[0], shape[axis] - range(0, shape[axis], lengths[0])[position]))]


def slices(step: Step) -> list[slice]:
    """One for each axis."""
    starts, ends = step.setting("starts", 1) or [], step.setting("ends", 2) or []
    axes = step.setting("axes", 3) or range(len(starts))
    chosen = [slice(None)] * len(step[0].shape)
    for axis, *bounds in zip(axes, starts, ends, step.setting("steps", 4) or [1] * len(starts), strict=True):
        chosen[axis] = slice(*bounds)
    return chosen


def slice_(step: Step) -> Shapes:
    shape = step[0].shape
    if any(bound.from_input and bound.data is None for bound in step.inputs[1:3]):
        axes = {axis_of(axis, len(shape)) for axis in step.setting("axes", 3) or range(step[1].elements)}
        return [[None if axis in axes else length for axis, length in enumerate(shape)]]
    return [[len(range(length)[each]) for length, each in zip(shape, slices(step), strict=True)]]


def gather(step: Step) -> Shapes:
    table, indices, axis = step[0].shape, step[1], step.attr("axis", 0)
    if indices.largest is not None and indices.largest >= table[axis]:
        raise ValueError(f"it looks up position {indices.largest} in a table of {table[axis]}")
    return [_with(table, axis, *indices.shape)]


def gather_nd(step: Step) -> Shapes:
    indices = step[1].shape
    return [indices[:-1] + step[0].shape[step.attr("batch_dims", 0) + indices[-1] :]]


def pad(step: Step) -> Shapes:
    shape, pads = list(step[0].shape), step.setting("pads", 1) or step.attr("paddings")
    axes = step.setting("axes", 3) or range(len(shape))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] += before + after
    return [shape]


def resize(step: Step) -> Shapes:
    shape = list(step[0].shape)
    axes = step.attr("axes", range(len(shape)))
    sizes = step.setting("sizes", 3)
    if not sizes:
        scales = step.setting("scales", 2 if len(step.arguments) > 2 else 1) or []
        # Scales are stored in 32 bits, so a product can fall just short of a whole number.
        sizes = [
            math.floor(shape[axis] * scale * (1 + 1e-7)) for axis, scale in zip(axes, scales, strict=True)
        ]
    for axis, length in zip(axes, sizes, strict=True):
        shape[axis] = length
    return [shape]


def range_(step: Step) -> Shapes:
    [start], [limit], [delta] = (step.numbers(at) for at in range(3))
    return [(max(0, math.ceil((limit - start) / delta)),)]


def top_k(step: Step) -> Shapes:
    shape, axis = step[0].shape, step.attr("axis", -1)
    known = "k" in step.op.attrs or step[1].data is not None
    count = (step.setting("k", 1) or [])[0] if known else None
    return [_with(shape, axis, count)] * 2  # type: ignore[arg-type]


def one_hot(step: Step) -> Shapes:
    shape = list(step[0].shape)
    shape.insert(axis_of(step.attr("axis", -1), len(shape) + 1), int(step.numbers(1)[0]))
    return [shape]


def _shuffled(step: Step, *, to_space: bool) -> Shapes:
    batch, channels, height, width = step[0].shape
    side = step.attr("blocksize")
    if to_space:
        return [(batch, channels // side**2, height * side, width * side)]
    expect(height % side + width % side, 0, "pixels beyond whole blocks")
    return [(batch, channels * side**2, height // side, width // side)]


def _selected(step: Step) -> list[int | None]:
    if "axis" not in step.op.attrs:
        return [None]
    axis = axis_of(step.attr("axis"), len(step[0].shape))
    return [None if at == axis else length for at, length in enumerate(step[0].shape)]


def shape_values(step: Step) -> Lengths:
    return step[0].shape[step.attr("start", 0) : step.attr("end")]


RULES: dict[str, ShapeRule] = {
    "Reshape": reshape,
    "Flatten": flatten,
    "Squeeze": squeeze,
    "Unsqueeze": unsqueeze,
    "Transpose": lambda step: [[step[0].shape[axis] for axis in permutation(step)]],
    "Concat": concat,
    "Split": split,
    "SplitToSequence": lambda step: [step[0].shape],
    "SequenceAt": sequence_at,
    "Slice": slice_,
    "Gather": gather,
    "GatherElements": lambda step: [step[1].shape],
    "GatherND": gather_nd,
    "Expand": lambda step: [broadcast(step[0].shape, tuple(step.numbers(1)))],
    "Tile": lambda step: [[a * b for a, b in zip(step[0].shape, step.numbers(1), strict=True)]],
    "Pad": pad,
    "Resize": resize,
    "Upsample": resize,
    "TopK": top_k,
    "OneHot": one_hot,
    "DepthToSpace": lambda step: _shuffled(step, to_space=True),
    "SpaceToDepth": lambda step: _shuffled(step, to_space=False),
    "Shape": lambda step: [(len(shape_values(step)),)],
    "Size": lambda step: [()],
    "Range": range_,
    "ConstantOfShape": lambda step: [step.numbers(0)],
    **dict.fromkeys(("RandomNormal", "RandomUniform"), lambda step: [step.attr("shape")]),
    "NonZero": lambda step: [(len(step[0].shape), None)],
    "NonMaxSuppression": lambda step: [(None, 3)],
    "Compress": lambda step: [_selected(step)],
    "Unique": lambda step: [_selected(step), (None,), (step[0].elements,), (None,)],
}
