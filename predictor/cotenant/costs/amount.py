"""Costs as polynomials of a graph's variable dimensions.

The rules run once on a graph, with ordinary arithmetic. A new batch size or sequence length is then one
matrix product.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cotenant.graphs.graph import Axis, Dim, Shape

Floats = NDArray[np.float64]
Monomial = tuple[Dim, ...]


class Polynomial:
    """A sum of coefficients times products of dimensions. Never changed once made."""

    __slots__ = ("terms",)

    def __init__(self, terms: dict[Monomial, float]) -> None:
        self.terms = terms

    def __add__(self, other: "Amount") -> "Polynomial":
        if not other:
            return self
        terms = dict(self.terms)
        for monomial, coefficient in _terms(other).items():
            terms[monomial] = terms.get(monomial, 0.0) + coefficient
        return Polynomial(terms)

    def __mul__(self, other: "Amount") -> "Amount":
        if not isinstance(other, Polynomial):
            return Polynomial({key: value * other for key, value in self.terms.items()}) if other else 0
        terms: dict[Monomial, float] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                monomial = _merged(left, right)
                terms[monomial] = terms.get(monomial, 0.0) + a * b
        return Polynomial(terms)

    def __truediv__(self, divisor: float) -> "Amount":
        return self * (1 / divisor)

    __radd__ = __add__
    __rmul__ = __mul__


Amount: TypeAlias = Polynomial | float


def _terms(amount: Amount) -> dict[Monomial, float]:
    return amount.terms if isinstance(amount, Polynomial) else {(): amount}


@lru_cache(maxsize=16384)
def _merged(left: Monomial, right: Monomial) -> Monomial:
    return tuple(sorted(left + right, key=lambda dim: (dim.axis or "", dim)))


@lru_cache(maxsize=16384)
def elements(shape: Shape) -> Amount:
    """The product of these dimensions."""
    product: Amount = 1.0
    for dim in shape:
        product = product * (Polynomial({(dim,): 1.0}) if isinstance(dim, Dim) else dim)
    return product


def total(amounts: Iterable[Amount]) -> Amount:
    result: Amount = 0.0
    for amount in amounts:
        result = result + amount
    return result


class AmountTable:
    """Many amounts, evaluated together."""

    def __init__(self, amounts: Iterable[Amount]) -> None:
        monomials: dict[Monomial, int] = {(): 0}
        dims: dict[Dim, int] = {}
        rows: list[int] = []
        columns: list[int] = []
        coefficients: list[float] = []
        self.length = 0
        for amount in amounts:
            for monomial, coefficient in _terms(amount).items() if amount else ():
                rows.append(self.length)
                columns.append(monomials.setdefault(monomial, len(monomials)))
                coefficients.append(coefficient)
            self.length += 1
        # Each monomial lists its dimensions, padded with position 0, which always holds 1.
        self._factors = np.zeros((len(monomials), max(map(len, monomials))), dtype=np.intp)
        for monomial, position in monomials.items():
            self._factors[position, : len(monomial)] = [dims.setdefault(d, len(dims) + 1) for d in monomial]
        self._dims = tuple(dims)
        self._rows = np.array(rows, dtype=np.intp)
        self._columns = np.array(columns, dtype=np.intp)
        self._coefficients = np.array(coefficients, dtype=np.float64)

    def at(self, batch_size: int, sizes: Mapping[Axis, int]) -> Floats:
        values = np.array([1.0, *(float(dim.at(batch_size, sizes)) for dim in self._dims)])
        terms = values[self._factors].prod(axis=1)[self._columns] * self._coefficients
        return np.bincount(self._rows, terms, self.length).astype(np.float64, copy=False)
