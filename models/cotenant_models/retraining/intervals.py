"""A site's 90% intervals from its held-out errors, trusted as far as their number warrants."""

from collections.abc import Sequence
from statistics import fmean

from cotenant.bundle.format import Band, Quantity
from cotenant_models.evaluation.bands import fit_band
from cotenant_models.evaluation.comparisons import Comparison
from cotenant_models.reports.scorecard import Scorecard
from cotenant_models.retraining.holdout import group_of

# With this many distinct groups of jobs held out, an interval is halfway from the earlier one to their own.
HALFWAY_GROUPS = 12
# Until a shared card's utilization is measured only physics bounds it, which gives no width to move from.
_FIRST_UTILIZATION_BAND = Band(low=(0.25, 0), high=(0.25, 0))


def site_bands(scores: Scorecard, site: str, earlier: dict[Quantity, Band]) -> dict[Quantity, Band]:
    """`earlier` has the bands that the site had before, as an unknown site if it is new."""
    evidence = _evidence(scores)
    bands: dict[Quantity, Band] = {}
    for quantity, band in earlier.items():
        sources = ([each for each in source if each.run.site == site] for source in evidence[quantity])
        comparisons = _first_ample(list(sources))
        if quantity == "device_utilization" and band.low[0] >= 1:
            ample = _groups(comparisons) >= HALFWAY_GROUPS / 2
            bands[quantity] = blended(_FIRST_UTILIZATION_BAND, comparisons) if ample else band
        else:
            bands[quantity] = blended(band, comparisons)
    return bands


def blended(earlier: Band, comparisons: Sequence[Comparison]) -> Band:
    """A few small errors narrow an interval only a little, but a few large ones widen it in full."""
    if not comparisons:
        return earlier
    own = fit_band(comparisons)
    trust = 1 - 1 / (1 + (_groups(comparisons) / HALFWAY_GROUPS) ** 2)
    typical = fmean(each.covariate for each in comparisons)

    def side(old: tuple[float, float], new: tuple[float, float]) -> tuple[float, float]:
        constant, slope = (trust * mine + (1 - trust) * theirs for mine, theirs in zip(new, old, strict=True))
        shortfall = max(0.0, new[0] - constant + (new[1] - slope) * typical)
        return round(constant + shortfall, 6), round(slope, 6)

    return Band(low=side(earlier.low, own.low), high=side(earlier.high, own.high))


def _evidence(scores: Scorecard) -> dict[Quantity, list[list[Comparison]]]:
    """For each quantity the errors that bear on it: the most direct first."""
    cards = scores.of("alone", "device_utilization")
    return {
        # A shared step's error has the slowdown's in it too, so it errs towards a wide interval.
        "step_time": [scores.of("alone", "step_time"), scores.of("shared_without_solo", "step_time")],
        "memory": [
            [_per_job(each) for each in scores.of(case, "memory", "device_memory")]
            for case in ("alone", "shared_without_solo")
        ],
        "utilization": [
            scores.of("alone", "utilization")
            + [each._replace(covariate=1 - each.value / 100) for each in cards]
        ],
        "slowdown": [scores.of("shared_without_solo", "slowdown")],
        "slowdown_given_solo": [scores.of("shared_with_solo", "slowdown")],
        "device_utilization": [
            [each for each in scores.of(case, "device_utilization") if len(each.run.rows) > 1]
            for case in ("shared_with_solo", "shared_without_solo")
        ],
    }


def _first_ample(sources: list[list[Comparison]]) -> list[Comparison]:
    """The most direct source; where it is too small to go by, with the next."""
    chosen: list[Comparison] = []
    for source in sources:
        if _groups(chosen) < HALFWAY_GROUPS / 2:
            chosen += source
    return chosen


def _groups(comparisons: Sequence[Comparison]) -> int:
    return len({group_of(each.run) for each in comparisons})


def _per_job(comparison: Comparison) -> Comparison:
    """The device's interval is the sum of its jobs', so each takes an equal part of its error."""
    if comparison.row is not None:
        return comparison
    run = comparison.run
    others_mib = run.background.memory_mib if run.background else 0
    measured, value = ((mib - others_mib) / len(run.rows) for mib in (comparison.measured, comparison.value))
    return comparison._replace(measured=measured, value=value, covariate=value)
