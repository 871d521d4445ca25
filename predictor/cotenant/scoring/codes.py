"""Small integers in place of values, so that Python sees each distinct value once and never each row."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cotenant.table.grouping import Integers

Codes = NDArray[np.int32]
Value = TypeVar("Value", bound=Hashable)


def distinct(columns: Iterable[Integers], rows: int) -> tuple[Codes, Integers]:
    """A code for each row's combination of codes, and for each new code one row that has it."""
    key, span = np.zeros(rows, dtype=np.int64), 1
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if span * size >= 2**63:
            key, span = encode(key).astype(np.int64), rows
        if size > 1:
            key, span = key * size + column, span * size
    codes = encode(key)
    examples = np.empty(codes.max(initial=-1) + 1, dtype=np.int64)
    examples[codes] = np.arange(rows)
    return codes, examples


def encode(values: NDArray[np.generic]) -> Codes:
    """Codes in the order of first appearance. Hashing is several times quicker than `np.unique`'s sort."""
    codes: Codes = pa.array(values).dictionary_encode().indices.to_numpy()
    return codes


class Vocabulary(Generic[Value]):
    """Gives equal values one code."""

    def __init__(self, first: Iterable[Value] = ()) -> None:
        self._codes: dict[Value, int] = {}
        self.codes(first)

    def code(self, value: Value) -> int:
        return self._codes.setdefault(value, len(self._codes))

    def codes(self, values: Iterable[Value]) -> Codes:
        return np.array([self.code(value) for value in values], dtype=np.int32)

    def values(self) -> list[Value]:
        return list(self._codes)
