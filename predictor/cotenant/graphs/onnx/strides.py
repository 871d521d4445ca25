"""Where PyTorch would have to copy. ONNX has no strides, so they are followed as PyTorch sets them."""

import itertools
from collections.abc import Sequence

from cotenant.graphs import operators
from cotenant.graphs.onnx.model import Lengths, OperatorCall, Value

_POINTWISE = (operators.UNARY | operators.BINARY | {"cast"}) - {"softmax", "log_softmax"}
_KEEPS_CHANNELS_LAST = operators.CONVOLUTION | operators.POOLING | {"batch_norm", "concat", "pad"}


def dense(shape: Lengths, order: Sequence[int] | None = None) -> Lengths:
    """Strides without gaps, with the axes laid out in this order."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(order or range(len(shape))):
        strides[axis] = stride
        stride *= shape[axis] or 1
    return tuple(strides)


def viewed(shape: Lengths, strides: Lengths, target: Lengths) -> Lengths | None:
    """The strides of a reshape, if it needs no copy: no new axis may span a break in the old layout."""
    runs: list[tuple[int, int]] = []  # length and innermost stride, from the last axis
    for length, stride in zip(shape[::-1], strides[::-1], strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * length, runs[-1][1]
        elif length != 1:
            runs.append((length, stride))
    if len(runs) < 2 or 0 in shape or 0 in target:
        return tuple(each * (runs[0][1] if runs else 1) for each in dense(target))
    result: list[int] = []
    left, stride = runs.pop(0)
    for length in target[::-1]:
        if left == 1 and runs:
            left, stride = runs.pop(0)
        if left % length:
            return None
        result.append(stride)
        left, stride = left // length, stride * length
    return tuple(result[::-1])


class Strides:
    def __init__(self) -> None:
        self._strides: dict[Value, Lengths] = {}

    def of(self, value: Value) -> Lengths:
        return self._strides.get(value) or dense(value.shape)

    def follow(self, call: OperatorCall) -> OperatorCall:
        """The call with its copies marked."""
        if not call.inputs:
            return call
        x, y = call.inputs[0], call.outputs[0]
        if call.op == "view":
            return self._view(call, x, y)
        if call.op in ("slice", "split", "expand"):
            self._strides |= {part: self._part(call, x, part) for part in call.outputs}
        elif call.op in _POINTWISE:
            like = next((each for each in call.inputs if each.shape == y.shape), None)
            if like in self._strides and 0 not in self._strides[like]:
                self._strides[y] = dense(y.shape, self._order(like))
        elif call.op in _KEEPS_CHANNELS_LAST:
            if x in self._strides and len(y.shape) == 4 and self._order(x) == [0, 2, 3, 1]:
                self._strides[y] = dense(y.shape, (0, 2, 3, 1))
        elif call.op == "attention" and len(x.shape) == len(y.shape):
            # The fused kernels lay their result out like the queries.
            self._strides[y] = dense(y.shape, self._order(x))
        elif call.op in operators.RECURRENT and len(y.shape) == 3:
            # Time comes first in memory, whatever the order of the axes.
            self._strides[y] = dense(y.shape, (1, 0, 2) if call.attrs["time_axis"] else None)
        elif call.op in operators.RECURRENT and call.attrs["time_axis"] == 0:
            # PyTorch has the directions after the batch, and ONNX before it.
            self._strides[y] = dense(y.shape, (0, 2, 1, 3))
        elif call.op in ("linear", "matmul") and (copied := self._copied(call)):
            return call._replace(attrs={**call.attrs, "copied": copied})
        return call

    def _view(self, call: OperatorCall, x: Value, y: Value) -> OperatorCall:
        strides = self.of(x)
        if call.order is not None and len(call.order) == len(strides):
            self._strides[y] = tuple(strides[axis] for axis in call.order)
        elif x in self._strides:
            if (result := viewed(x.shape, strides, y.shape)) is None:
                return call._replace(op="copy")
            self._strides[y] = result
        return call

    def _part(self, call: OperatorCall, x: Value, y: Value) -> Lengths:
        strides, dropped = self.of(x), len(x.shape) - len(y.shape)
        if call.op == "expand":
            pairs = zip((1,) * -dropped + x.shape, (0,) * -dropped + strides, strict=True)
            return tuple(stride if length > 1 else 0 for length, stride in pairs)
        if dropped == 1:
            axis = call.node.attr("axis", 0) % len(x.shape)
            return strides[:axis] + strides[axis + 1 :]
        return dense(y.shape) if dropped else strides

    def _order(self, value: Value) -> list[int]:
        strides = self.of(value)
        return sorted(range(len(strides)), key=lambda axis: -strides[axis])

    def _copied(self, call: OperatorCall) -> list[int]:
        """A product views its leading axes as one."""
        if call.op == "linear":
            x = call.inputs[0]
            return [] if x not in self._strides or _merges(x.shape[:-1], self.of(x)[:-1]) else [0]
        batch = call.outputs[0].shape[:-2]
        copied = []
        for position, factor in enumerate(call.inputs[:2]):
            own = list(zip(factor.shape[:-2], self.of(factor), strict=False))[-len(batch) :] if batch else []
            strides = (0,) * (len(batch) - len(own)) + tuple(stride * (length > 1) for length, stride in own)
            if not _merges(batch, strides):
                copied.append(position)
        return copied


def _merges(shape: Lengths, strides: Lengths) -> bool:
    wide = [(length, stride) for length, stride in zip(shape, strides, strict=True) if length != 1]
    return all(outer == length * inner for (_, outer), (length, inner) in itertools.pairwise(wide))
