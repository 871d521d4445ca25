"""Which axes of a model's inputs are the batch, `seq_len` and `image_size`."""

import re
from collections.abc import Mapping
from typing import NamedTuple, get_args

from cotenant.errors import InputError, quoted, suggestion
from cotenant.graphs import limits
from cotenant.graphs.graph import Axis
from cotenant.graphs.onnx import kinds
from cotenant.graphs.onnx.expressions import length_of, symbols_in
from cotenant.graphs.onnx.model import Body, Lengths, Model, Op, invalid
from cotenant.graphs.validation import LARGEST_REQUEST

Dims = Mapping[str, int | str]
"""The user's bindings: a symbol, `TENSOR[AXIS]` or a node's name, to a length or to one of `ROLES`."""
SIZES: tuple[Axis, ...] = get_args(Axis)
ROLES = ("batch", *SIZES)


class Axes(NamedTuple):
    shapes: Mapping[str, tuple[str, ...]]
    """For each input, a key of `meanings` or a formula of them for each axis."""
    meanings: Mapping[str, int | str]
    """A length, or one of `ROLES`."""
    given: Mapping[Axis, int]
    """The sizes that the file or the user states."""
    fixed_batch: int | None
    fixed_sizes: frozenset[Axis]
    """Those that the file gives as numbers, so that its constants may depend on them."""

    @property
    def sizes(self) -> list[Axis]:
        return [axis for axis in SIZES if axis in self.meanings.values()]

    def symbols(self, batch_size: int, sizes: Mapping[Axis, int]) -> dict[str, int]:
        values = {"batch": self.fixed_batch or batch_size} | {str(axis): size for axis, size in sizes.items()}
        return values | {
            key: values[each] if isinstance(each, str) else each for key, each in self.meanings.items()
        }

    def shape(self, name: str, symbols: Mapping[str, int]) -> Lengths:
        return tuple(length_of(key, symbols) or 0 for key in self.shapes[name])

    def batch_axis(self, name: str) -> int | None:
        return next(
            (at for at, key in enumerate(self.shapes[name]) if self.meanings.get(key) == "batch"), None
        )


def find_axes(model: Model, dims: Dims) -> Axes:
    _check_dims(model, dims)
    if not model.inputs:
        raise invalid("its outputs depend on no input")
    limits.check_limit(len(model.inputs), limits.MAX_ONNX_INPUTS, "inputs")
    finder = _Finder(model, dims)
    for name in model.inputs:
        finder.add(name)
    return finder.axes()


def _check_dims(model: Model, dims: Dims) -> None:
    if not dims:
        return
    declared = (*model.inputs.values(), *model.declared.values())
    symbols = {axis for each in declared for axis in each.shape or () if isinstance(axis, str)}
    ops = _all_ops(model.body)
    names = {*SIZES, *symbols, *(op.name for op in ops)}
    tensors = {*model.inputs, *(name for op in ops for name in op.outputs)}
    for key, value in dims.items():
        if value not in ROLES and not (type(value) is int and 0 <= value <= LARGEST_REQUEST):
            message = f"Bind {quoted(key)} to a length up to {LARGEST_REQUEST:,}, or to {', '.join(ROLES)}."
            raise InputError(message, loc=("dims", key))
        if key not in names and not ((axis := re.fullmatch(r"(.*)\[\d\d?\]", key)) and axis[1] in tensors):
            hint = (
                suggestion(key, sorted(symbols)[:1000])
                or f" Its symbolic axes are {quoted(sorted(symbols))}."
            )
            raise InputError(f"The model has no axis or node called {quoted(key)}.{hint}", loc=("dims", key))


def _all_ops(body: Body) -> list[Op]:
    branches = [each for op in body.ops for each in op.attrs.values() if isinstance(each, Body)]
    return [*body.ops, *(op for branch in branches for op in _all_ops(branch))]


class _Finder:
    def __init__(self, model: Model, dims: Dims) -> None:
        self.model, self.dims = model, dims
        self.shapes: dict[str, tuple[str, ...]] = {}
        self.meanings: dict[str, int | str] = {}
        self.lengths: dict[str, int] = {}
        """Of the axes that the file or the user gives as numbers."""
        self.readers: dict[str, list[Op]] = {}
        for op in model.body.ops:
            for name in op.inputs:
                self.readers.setdefault(name, []).append(op)
        self.declared = {axis for each in model.inputs.values() for axis in each.shape or ()}
        self.time_first = _time_first(model)

    def add(self, name: str) -> None:
        shape = self.model.inputs[name].shape
        if shape is None:
            shape = (None,) * sum(f"{name}[{at}]" in self.dims for at in range(limits.MAX_RANK))
            if not shape:
                raise unbound(f"The input {quoted(name)} has no shape", f"{name}[0]=batch", f"{name}[1]=N")
        if len(shape) > limits.MAX_RANK:
            raise invalid(f"the input {quoted(name)} has more than {limits.MAX_RANK} axes")
        keys = [each if isinstance(each, str) else f"{name}[{at}]" for at, each in enumerate(shape)]
        for at, (key, length) in enumerate(zip(keys, shape, strict=True)):
            bound = self.dims.get(f"{name}[{at}]", self.dims.get(key))
            if isinstance(bound, str):
                self.meanings[key] = bound
            if isinstance(stated := bound if isinstance(bound, int) else length, int):
                self.lengths[key] = stated
        self.shapes[name] = tuple(keys)
        if not keys:
            return
        batch = self._batch_axis(name, keys)
        if not self._is_formula(keys[batch]) and self._batch_length() in (
            "any",
            self.lengths.get(keys[batch]),
        ):
            self.meanings.setdefault(keys[batch], "batch")
        for at, length in self._widths(name, len(keys)).items():
            self.meanings.setdefault(keys[at], self.lengths.get(keys[at], length))
        self._add_sizes(name, keys, batch)

    def _batch_length(self) -> int | str | None:
        """The batch as the file has it: a number, `None` if symbolic, or "any" before the first input."""
        return next((self.lengths.get(key) for key, each in self.meanings.items() if each == "batch"), "any")

    def _batch_axis(self, name: str, keys: list[str]) -> int:
        known = [at for at, key in enumerate(keys) if self.meanings.get(key) == "batch"]
        named = [at for at, key in enumerate(keys) if "batch" in key.lower() and "[" not in key]
        return [*known, *named, int(name in self.time_first and len(keys) > 1)][0]

    def _widths(self, name: str, rank: int) -> dict[int, int]:
        """The axes of channels or features, as the first layer's weight gives them."""
        for op in self.readers.get(name, ()):
            weight = self.model.stored.get(op.inputs[1]) if op.inputs[1:] and op.inputs[0] == name else None
            if weight is None or len(weight.shape) < 2 or rank < 2:
                continue
            if op.kind == "Conv" and isinstance(groups := op.attrs.get("group", 1), int):
                return {1: weight.shape[1] * groups}
            if op.kind in ("MatMul", "Gemm", *kinds.RECURRENT):
                return {
                    rank - 1: weight.shape[-1 if op.attrs.get("transB") or op.kind in kinds.RECURRENT else -2]
                }
        return {}

    def _is_formula(self, key: str) -> bool:
        """Such as `2*height`, once another axis is `height`."""
        names = symbols_in(key)
        if key in names or not names or not names <= self.declared:
            return False
        return length_of(key, dict.fromkeys(names, 1024)) is not None

    def _add_sizes(self, name: str, keys: list[str], batch: int) -> None:
        free = [key for at, key in enumerate(keys) if at != batch and key not in self.meanings]
        symbolic = [key for key in free if key not in self.lengths and not self._is_formula(key)]
        is_float = self.model.inputs[name].dtype in ("float", "int8", None)
        if len(keys) > 3 and len(symbolic) == len(keys) - 1:
            raise unbound(f"The input {quoted(name)} has no fixed number of channels", f"{symbolic[0]}=N")
        if len(keys) == 5 and len(symbolic) == 3 and re.search("time|frame|seq|^t$", symbolic[0].lower()):
            self.meanings[symbolic.pop(0)] = "seq_len"
        is_image = is_float and len(keys) > 3 and (len(symbolic) > 1 or "image_size" in symbolic)
        self.meanings |= dict.fromkeys(symbolic, "image_size" if is_image else "seq_len")
        if not symbolic:
            self._add_fixed_sizes(keys, free, is_float=is_float)

    def _add_fixed_sizes(self, keys: list[str], free: list[str], *, is_float: bool) -> None:
        lengths = [self.lengths.get(key) for key in keys]
        role, chosen = "seq_len", []
        if len(keys) > 3 and is_float:
            if len(keys) == 5 and lengths[2] == lengths[3] == lengths[4]:
                role, chosen = "image_size", keys[2:]
            elif lengths[-1] == lengths[-2]:
                role, chosen = "image_size", keys[-2:]
            elif lengths[1] == lengths[2] and (lengths[3] or 0) <= 4:
                role, chosen = "image_size", keys[1:3]
        elif len(keys) == (3 if is_float else 2):
            chosen = free[:1]
        earlier = {self.lengths.get(key) for key, each in self.meanings.items() if each == role}
        for key in chosen:
            if self.lengths.get(key, 0) > 1 and key in free and earlier <= {self.lengths[key]}:
                self.meanings[key] = role

    def axes(self) -> Axes:
        batch = self._batch_length()
        if batch == "any":
            raise unbound("No input has a batch axis", f"{next(iter(self.shapes))}[0]=batch")
        given: dict[Axis, int] = {}
        fixed = set()
        for axis in SIZES:
            keys = [key for key, each in self.meanings.items() if each == axis]
            stated = [key for key in keys if key in self.lengths]
            if stated:
                given[axis] = self.lengths[stated[0]]
            if any("[" in key and key not in self.dims for key in stated):
                fixed.add(axis)
            elif isinstance(size := self.dims.get(axis), int):
                given[axis] = size
        bound = {key: each for key, each in self.dims.items() if isinstance(each, int) and key not in SIZES}
        meanings = bound | self.lengths | self.meanings
        return Axes(self.shapes, meanings, given, batch if isinstance(batch, int) else None, frozenset(fixed))


def _time_first(model: Model) -> set[str]:
    """The inputs that reach a recurrent layer as they are, and so have the batch second."""
    names = set()
    for op in reversed(model.body.ops):
        if op.kind in kinds.RECURRENT and not op.attrs.get("layout"):
            names.update(op.inputs[:1] + op.inputs[5:7])
        elif not names.isdisjoint(op.outputs):
            if op.kind in ("Identity", "Cast", "Dropout", "Slice"):
                names.update(op.inputs[:1])
            elif op.kind == "Gather":
                names.update(op.inputs[1:])
    return names


def unbound(problem: str, *bindings: str) -> InputError:
    flags = " ".join(f"--dim {quoted(binding)}" for binding in bindings)
    return InputError(
        f"{problem}. Bind it with `cotenant graph FILE {flags}`, or with `dim` in the query of POST /graphs.",
        type="unbound_dimension",
    )
