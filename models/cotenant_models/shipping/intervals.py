"""The shipped intervals, from the trials' held-out errors, and a check of their coverage."""

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, get_args

from cotenant.bundle.format import Band, Calibration, Quantity, Situation
from cotenant.gpus.catalog import Catalog
from cotenant.model import setting
from cotenant_models.evaluation.bands import fit_band
from cotenant_models.shipping.corpus import flagged
from cotenant_models.shipping.tasks import is_amd
from cotenant_models.shipping.trials import Scored

SITUATIONS: tuple[Situation, ...] = get_args(Situation)
QUANTITIES: tuple[Quantity, ...] = ("step_time", "memory", "utilization", "slowdown_given_solo", "slowdown")
# With fewer held-out rows than this, a site takes the band of known sites in general.
ROWS_FOR_OWN_BAND = 60
# A situation with less evidence is at least this much wider than the one before, whatever few campaigns say.
LEAST_WIDENING = 1.05
_CATALOG = Catalog()


class Bands(NamedTuple):
    general: dict[Quantity, dict[Situation, Band]]
    by_site: dict[str, dict[Quantity, Band]]

    def of(self, scored: Scored) -> Band:
        quantity, situation = quantity_of(scored) or "memory", situation_of(scored)  # clipped rows have none
        own = self.by_site.get(str(scored.comparison.run.site), {}) if scored.known_site else {}
        return own.get(quantity) or self.general[quantity][situation]


def quantity_of(scored: Scored) -> Quantity | None:
    """`None` for what has no interval, or breaks the interval's terms."""
    comparison = scored.comparison
    if flagged(comparison.run, "black_box"):  # the graph is not the job's
        return None
    match comparison.measure:
        case "slowdown":
            return "slowdown_given_solo" if scored.given_solo else "slowdown"
        case "memory":
            return None if flagged(comparison.run, "clipped") else "memory"
        case "step_time" | "utilization":
            # Without a site the answer is for a loader that keeps up.
            unexplained = flagged(comparison.run, "loader_bound") and not scored.known_site
            return None if unexplained else comparison.measure
    return None


def situation_of(scored: Scored) -> Situation:
    gpu = _CATALOG.resolve(scored.comparison.run.gpu)
    return setting.situation_of(gpu, known_site=scored.known_site, measured_gpu=scored.measured_gpu)


def weights_of(scored: Sequence[Scored]) -> list[float]:
    """A campaign counts as the square root of its rows, since the rows of one campaign err together."""
    rows = Counter(each.comparison.run.site for each in scored)
    return [rows[each.comparison.run.site] ** -0.5 for each in scored]


def grouped(scored: Sequence[Scored]) -> Iterator[tuple[Quantity, Situation, list[Scored]]]:
    groups: dict[tuple[Quantity | None, Situation], list[Scored]] = {}
    for each in scored:
        groups.setdefault((quantity_of(each), situation_of(each)), []).append(each)
    for quantity in QUANTITIES:
        for situation in SITUATIONS:
            yield quantity, situation, groups.get((quantity, situation), [])


def fit_bands(scored: Sequence[Scored]) -> Bands:
    bands = Bands({quantity: {} for quantity in QUANTITIES}, {})
    groups = {(quantity, situation): rows for quantity, situation, rows in grouped(scored)}
    for quantity in QUANTITIES:
        known, *unknown, other_maker = (groups[quantity, situation] for situation in SITUATIONS)
        # Few campaigns were left out in either way, so both kinds are pooled.
        pooled = [each for rows in unknown for each in rows]
        general = bands.general[quantity]
        # The one site with another maker's card has its own band, and would widen everyone else's.
        general["known_site"] = _fit([each for each in known if not is_amd(each.comparison.run)])
        typical = statistics.median(each.comparison.covariate for each in pooled)
        general["unknown_site"] = _at_least(_fit(pooled), general["known_site"], typical)
        general["unmeasured_gpu"] = _at_least(general["unknown_site"], general["unknown_site"], typical)
        widest = _fit(other_maker) if other_maker else general["unmeasured_gpu"]
        general["other_maker"] = _at_least(widest, general["unmeasured_gpu"], typical)
        for site, rows in Counter(str(each.comparison.run.site) for each in known).items():
            if rows >= ROWS_FOR_OWN_BAND:
                own = [each for each in known if each.comparison.run.site == site]
                bands.by_site.setdefault(site, {})[quantity] = _fit(own)
    return bands


def with_bands(calibration: Calibration, bands: Bands) -> Calibration:
    sites = {
        name: site.model_copy(update={"bands": bands.by_site.get(name, {})})
        for name, site in calibration.sites.items()
    }
    return calibration.model_copy(update={"sites": sites, "bands": bands.general})


def cross_calibrated(trials: Mapping[str, Sequence[Scored]]) -> Iterator[tuple[str, Bands]]:
    """For each trial, the bands that the other trials' errors give."""
    for name in trials:
        yield name, fit_bands([each for other, rows in trials.items() if other != name for each in rows])


def _fit(scored: Sequence[Scored]) -> Band:
    return fit_band([each.comparison for each in scored], weights_of(scored))


def _at_least(band: Band, floor: Band, covariate: float) -> Band:
    """Widens each side that falls short of the floor at this covariate."""

    def side(own: tuple[float, float], least: tuple[float, float]) -> tuple[float, float]:
        if own[0] + own[1] * covariate >= LEAST_WIDENING * (least[0] + least[1] * covariate):
            return own
        constant, slope = (round(max(a, LEAST_WIDENING * b), 6) for a, b in zip(own, least, strict=True))
        return constant, slope

    return Band(low=side(band.low, floor.low), high=side(band.high, floor.high))
