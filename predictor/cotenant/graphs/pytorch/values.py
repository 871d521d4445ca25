"""The data of the small tensors that do not depend on weights: masks, positions, lengths.

Models branch on these, so a capture that knows them takes the path that a real run takes.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from cotenant.graphs.pytorch.describe import TorchCall
from cotenant.graphs.pytorch.nested import map_tensors, tensors_in
from cotenant.graphs.pytorch.shapes import Result, storage_of

_MOST_INTEGERS = 1 << 22
_MOST_FLOATS = 1 << 14
_UNINITIALIZED = frozenset({"empty", "empty_like", "new_empty", "new"})
READS = frozenset(
    {"__bool__", "__int__", "__index__", "__float__", "__format__", "__repr__", "__contains__", "__array__"}
    | {"item", "tolist", "numpy", "equal", "allclose", "is_nonzero"}
)


def is_small(tensor: Tensor) -> bool:
    # Some models count positions along a mask of floats, which has two dimensions.
    is_data = tensor.is_floating_point() and (tensor.ndim != 2 or len(tensor) > 4)
    return tensor.numel() <= (_MOST_FLOATS if is_data else _MOST_INTEGERS)


class Values:
    """Maps meta tensors, which the caller keeps alive, to their data."""

    def __init__(self) -> None:
        self._data: dict[int, Tensor] = {}
        self._overwritten: set[int] = set()
        self._probably_true: set[int] = set()

    def get(self, meta: Tensor) -> Tensor | None:
        data = self._data.get(id(meta))
        return None if data is None or storage_of(meta) in self._overwritten else data

    def set(self, meta: Tensor, data: Tensor) -> None:
        self._data[id(meta)] = data

    def know(self, tensors: list[Tensor]) -> bool:
        return all(self.get(tensor) is not None for tensor in tensors)

    def compute(self, function: Callable[..., Any], call: TorchCall) -> Any:
        args, kwargs = map_tensors(self.get, (call.args, call.kwargs))
        args = [torch.device("cpu") if isinstance(arg, torch.device) else arg for arg in args]
        return function(*args, **(kwargs | {"device": "cpu"} if "device" in kwargs else kwargs))

    def follow(
        self, function: Callable[..., Any], call: TorchCall, operands: list[Tensor], result: Result
    ) -> None:
        """Repeat a call on real data, where all of it is known and the result is small."""
        outputs = tensors_in(result.value)
        if call.name == "all":
            self._probably_true.add(id(result.value))
        if self.know(operands) and all(map(is_small, outputs)) and call.name not in _UNINITIALIZED:
            try:
                computed = self.compute(function, call)
            except (RuntimeError, IndexError, TypeError):
                pass
            else:
                if call.name == "rand":
                    # A layer that is dropped at random takes its likelier branch.
                    computed.fill_(0.5)
                self._data.update(zip(map(id, outputs), tensors_in(computed), strict=False))
                return
        if result.written is not None:
            self._overwritten.add(storage_of(result.written))

    def read(self, function: Callable[..., Any], call: TorchCall) -> Any:
        """Answer `item`, `bool` and the like. Without data, answer as a check on healthy data would."""
        if self.know(call.operands):
            return self.compute(function, call)
        if call.name in ("equal", "allclose"):
            return True

        def guess(meta: Tensor) -> Tensor:
            fill = meta.dtype != torch.bool or id(meta) in self._probably_true
            dtype = torch.float32 if meta.is_floating_point() else meta.dtype
            return torch.tensor(fill, dtype=dtype).expand(meta.shape)

        return function(*map_tensors(guess, call.args), **call.kwargs)

    def with_masks(self, call: TorchCall) -> TorchCall:
        """Indexing by a mask needs its data, since that sets the result's shape. Unknown masks keep all."""

        def data(meta: Tensor) -> Tensor:
            if meta.dtype != torch.bool and meta.ndim:
                return meta
            known = self.get(meta)
            return torch.ones((), dtype=meta.dtype).expand(meta.shape) if known is None else known

        return call._replace(args=(call.args[0], map_tensors(data, call.args[1]), *call.args[2:]))

    def check_lookup(self, indices: Tensor, table: Tensor) -> None:
        """Meta tensors skip this check, and it is how a position table bounds the sequence length."""
        known = self.get(indices)
        if known is not None and known.numel() and int(known.max()) >= len(table):
            raise IndexError(f"index {int(known.max())} is outside an embedding of {len(table)} rows")
