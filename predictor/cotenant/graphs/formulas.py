"""Find the `Dim` formula of each dimension from its values at several sizes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cotenant.graphs.graph import Axis, Dim, Graph, Node

_WIDEST_WINDOW = 32
_POWERS = (1, 2, 3)


class _Steps(NamedTuple):
    """floor((size + offset) / stride): the side of a feature map."""

    offset: int
    stride: int


def fit_axis(axis: Axis, probes: dict[int, Graph]) -> dict[tuple[int, int], Dim] | None:
    """A formula for each (tensor, dimension) that varies among graphs of one structure, if all have one."""
    graph = next(iter(probes.values()))
    fitter = _Fitter(axis, list(probes))
    producer = {tensor: node for node in graph.nodes for tensor in node.outputs}
    formulas: dict[tuple[int, int], Dim] = {}
    # Weights come last: a position table follows the token count that a convolution sets.
    for index in sorted(range(len(graph.tensors)), key=lambda index: index not in producer):
        shapes = [probe.tensors[index].shape for probe in probes.values()]
        for dim, values in enumerate(zip(*shapes, strict=True)):
            if len(set(values)) == 1:
                continue
            node = producer.get(index)
            source = formulas.get((node.inputs[0], dim)) if node and node.inputs else None
            if node and node.inputs and node.inputs[0] not in producer:
                source = fitter.find(_values(probes, node.inputs[0], dim))
            likely = [source] if source else []
            if node and source and (window := _after_window(graph, node, dim, source)):
                likely.insert(0, window)
            if (formula := fitter.find(values, likely)) is None:
                return None
            formulas[index, dim] = formula
    return formulas


def _values(probes: dict[int, Graph], index: int, dim: int) -> tuple[int, ...]:
    shapes = [probe.tensors[index].shape for probe in probes.values()]
    return tuple(size for shape in shapes for size in shape[dim : dim + 1] if isinstance(size, int))


def _after_window(graph: Graph, node: Node, dim: int, source: Dim) -> Dim | None:
    """The side after a convolution or a pool, exactly: a floor of a floor is one floor."""
    if node.op not in ("conv", "max_pool", "avg_pool") or (source.scale, source.power) != (1, 1):
        return None
    kernel = graph.tensors[node.inputs[1]].shape[2:] if node.op == "conv" else node.attrs.get("kernel", ())
    spatial = dim - len(graph.tensors[node.outputs[0]].shape) + len(kernel)
    if not 0 <= spatial < len(kernel) or not isinstance(width := kernel[spatial], int):
        return None
    stride, padding, dilation = (
        (node.attrs.get(name) or [default] * len(kernel))[spatial]
        for name, default in (("stride", 1), ("padding", 0), ("dilation", 1))
    )
    shift = source.constant + 2 * padding - dilation * (width - 1) - 1 + stride
    shift += stride - 1 if node.attrs.get("ceil_mode") else 0
    return Dim(axis=source.axis, offset=source.offset + shift * source.stride, stride=source.stride * stride)


class _Fitter:
    def __init__(self, axis: Axis, sizes: list[int]) -> None:
        self._axis = axis
        self._sizes = sizes
        self._steps = {_Steps(0, 1): None}
        self._found: dict[tuple[int, ...], Dim] = {}

    def find(self, values: tuple[int, ...], likely: Sequence[Dim] = ()) -> Dim | None:
        if len(values) != len(self._sizes) or len(set(values)) == 1:
            return None
        formula = next((dim for dim in likely if self._gives(dim, values)), None) or self._found.get(values)
        formula = formula or next((dim for dim in self._candidates(values) if self._gives(dim, values)), None)
        if formula:
            self._found[values] = formula
            self._steps[_Steps(formula.offset, formula.stride)] = None
            if formula.power == 1 and formula.constant % formula.scale == 0:
                whole = round(formula.constant / formula.scale)
                self._steps[_Steps(formula.offset + whole * formula.stride, formula.stride)] = None
        return formula

    def _gives(self, dim: Dim, values: tuple[int, ...]) -> bool:
        return all(dim.at(1, {self._axis: s}) == value for s, value in zip(self._sizes, values, strict=True))

    def _candidates(self, values: tuple[int, ...]) -> Iterator[Dim]:
        """Formulas through the smallest and largest value: on known sides first, then on windows of them."""
        known = list(self._steps)[::-1]
        windows = (
            _Steps(steps.offset + steps.stride * shift, steps.stride * width)
            for width in range(2, _WIDEST_WINDOW + 1)
            for steps in known
            for shift in dict.fromkeys((0, width - 1, *range(width)))
        )
        (small, low), *_, (large, high) = sorted(zip(self._sizes, values, strict=True))
        for group in (known, windows):
            for offset, stride in group:
                for power in _POWERS:
                    first, last = (max(0, (size + offset) // stride) ** power for size in (small, large))
                    if last != first and high != low and (high - low) % (last - first) == 0:
                        scale = (high - low) // (last - first)
                        yield Dim(0, scale, self._axis, offset, stride, power, low - scale * first)
