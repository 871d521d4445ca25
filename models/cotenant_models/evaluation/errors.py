"""Summaries of errors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cotenant_models.evaluation.comparisons import Comparison


class Errors(NamedTuple):
    """Of the absolute errors: in points for utilization, otherwise in percent."""

    rows: int
    mean: float
    median: float
    p90: float
    maximum: float

    @classmethod
    def of(cls, errors: Sequence[float]) -> "Errors":
        if not errors:
            return cls(0, *[math.nan] * 4)
        sizes = np.abs(errors)
        figures = (sizes.mean(), *np.percentile(sizes, (50, 90, 100)))
        return cls(len(sizes), *(round(float(figure), 2) for figure in figures))


def errors_of(comparisons: Sequence[Comparison]) -> Errors:
    return Errors.of([comparison.error for comparison in comparisons])


def coverage_pct(comparisons: Sequence[Comparison]) -> float:
    """The share of measurements within their intervals; NaN if none has one."""
    inside = [c.low <= c.measured <= c.high for c in comparisons if not math.isnan(c.low)]
    return 100 * sum(inside) / len(inside) if inside else math.nan
