"""Functions that are recorded as the simpler calls that they amount to."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cotenant.graphs import operators
from cotenant.graphs.pytorch.names import OPERATORS, plain_name

Function = Callable[..., Any]


def substitute_for(function: Function, name: str, args: tuple[Any, ...]) -> Function | None:
    op = OPERATORS.get(name := plain_name(name))
    if op is None:
        return _SUBSTITUTES.get(name) or opened(function)
    if op in operators.RECURRENT and isinstance(args[1], Tensor) and not args[1].is_floating_point():
        return functools.partial(_packed_recurrent, function)
    return None


@functools.cache
def opened(function: Function) -> Function | None:
    """A copy of a function of `torch.nn.functional` that shows the calls inside it, in place of itself."""
    if not inspect.isfunction(function) or function.__module__ != "torch.nn.functional":
        return None
    checks = ("has_torch_function", "has_torch_function_unary", "has_torch_function_variadic")
    scope = function.__globals__ | dict.fromkeys(checks, lambda *_: False)
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


# Packed sequences are costed at their padded length, the only one that a request states.
def _pack(x: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    x = (x.transpose(0, 1) if batch_first else x).clone(memory_format=torch.contiguous_format)
    return x.flatten(0, 1), torch.full(x.shape[:1], x.shape[1])


def _unpack(data: Tensor, batch_sizes: Tensor, batch_first: bool, *_: Any) -> tuple[Tensor, Tensor]:
    x = data.unflatten(0, (len(batch_sizes), -1)).clone()
    return x.transpose(0, 1) if batch_first else x, torch.full(x.shape[1:2], len(x))


def _packed_recurrent(layer: Function, data: Tensor, batch_sizes: Tensor, *rest: Any) -> tuple[Tensor, ...]:
    y, *states = layer(data.unflatten(0, (len(batch_sizes), -1)), *rest, False)
    return y.flatten(0, 1), *states


def _cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    a, b = (x / torch.linalg.vector_norm(x, dim=dim, keepdim=True) for x in (x1, x2))
    product: Tensor = a * b
    return product.sum(dim)


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    others = [axis for axis in range(v.ndim) if axis != dim]
    weight: Tensor = v * (g / torch.linalg.vector_norm(v, dim=others, keepdim=True))
    return weight


_SUBSTITUTES: dict[str, Function] = {
    "pack_padded_sequence": _pack,
    "pad_packed_sequence": _unpack,
    "cosine_similarity": _cosine_similarity,
    "weight_norm": _weight_norm,
}
