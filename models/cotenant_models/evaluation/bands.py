"""The widths of the 90% intervals, from held-out errors."""

import math
from collections.abc import Sequence

import numpy as np

from cotenant.bundle.format import Band
from cotenant.costs.amount import Floats
from cotenant_models.evaluation.comparisons import Comparison

TAIL = 0.05
# The slope's share of a band's typical width. Some constant always stays, for covariates below those seen.
_SLOPE_SHARES = np.linspace(0, 0.95, 20)


def residual(comparison: Comparison) -> float:
    """Measured less predicted, in the units of the measure's `Band`."""
    if "memory" in comparison.measure:
        return comparison.measured - comparison.value
    if "utilization" in comparison.measure:
        return (comparison.measured - comparison.value) / 100
    # No prediction says that sharing speeds a job up; such a reading is noise around 1.
    measured = max(comparison.measured, 1) if comparison.measure == "slowdown" else comparison.measured
    return math.log(measured / comparison.value)


def fit_band(comparisons: Sequence[Comparison], weights: Sequence[float] | None = None) -> Band:
    """Each side leaves 5% of these errors outside, with the slope that makes it tightest."""
    residuals = np.array([residual(comparison) for comparison in comparisons])
    covariates = np.array([comparison.covariate for comparison in comparisons])
    shares = np.ones(len(residuals)) if weights is None else np.array(weights)
    shares = shares / shares.sum()
    return Band(low=_side(-residuals, covariates, shares), high=_side(residuals, covariates, shares))


def covers(band: Band, comparison: Comparison) -> bool:
    down, up = reach(band, comparison)
    return -down <= residual(comparison) <= up


def reach(band: Band, comparison: Comparison) -> tuple[float, float]:
    x = comparison.covariate
    return band.low[0] + band.low[1] * x, band.high[0] + band.high[1] * x


def _side(residuals: Floats, covariates: Floats, shares: Floats) -> tuple[float, float]:
    typical = float(shares @ covariates)
    # The rank that split conformal prediction takes, so that a few rows give a wider band.
    level = min(1.0, (1 - TAIL) * (1 + 1 / len(residuals)))
    candidates = []
    for share in _SLOPE_SHARES if typical > 0 else [0.0]:
        constant, slope = 1 - share, share / typical if share else 0.0
        shape = constant + slope * covariates
        scale = max(0.0, float(np.quantile(residuals / shape, level, weights=shares, method="inverted_cdf")))
        excess = residuals - scale * shape
        # Relative to the covariate's own scale, so that a few large values do not decide.
        pinball = shares @ (np.maximum(level * excess, (level - 1) * excess) / (typical + covariates + 1e-9))
        candidates.append((float(pinball), round(float(scale * constant), 6), round(float(scale * slope), 6)))
    _, constant, slope = min(candidates)
    return constant, slope
