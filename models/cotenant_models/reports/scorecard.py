"""Every measurement of some runs beside its prediction, sorted by what the prediction had to go on."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean, median
from typing import Any, Literal, NamedTuple, get_args

from cotenant.engine.engine import Engine
from cotenant.table.runs import Run
from cotenant_models.evaluation.comparisons import Comparison, Measure, compare, predict_run
from cotenant_models.evaluation.errors import coverage_pct, errors_of
from cotenant_models.reports.measured import is_parallel
from cotenant_models.training.groups import is_shared

Case = Literal["alone", "shared_with_solo", "shared_without_solo", "several_gpus"]
CASE_TITLES: dict[Case, str] = {
    "alone": "Alone",
    "shared_with_solo": "Shared, given solo values",
    "shared_without_solo": "Shared, from graphs only",
    "several_gpus": "On several GPUs",
}


class Line(NamedTuple):
    """One measure in one case."""

    case: Case
    measure: Measure
    comparisons: list[Comparison]

    def figures(self) -> dict[str, Any]:
        """Of the absolute errors, but for the bias: the median of predicted less measured."""
        coverage = coverage_pct(self.comparisons)
        return {
            "unit": unit_of(self.measure),
            **errors_of(self.comparisons)._asdict(),
            "bias": round(median(comparison.error for comparison in self.comparisons), 2),
            "coverage_pct": None if math.isnan(coverage) else round(coverage, 1),
        }


class Scorecard:
    def __init__(self) -> None:
        self.runs = 0
        self.out_of_memory = 0
        self.out_of_memory_foreseen = 0
        """Of the runs that ran out of memory, those that were predicted not to fit."""
        self.as_given: list[Comparison] = []
        """Each measurement once: predicted with its job's solo values where there are any."""
        self._comparisons: defaultdict[tuple[Case, Measure], list[Comparison]] = defaultdict(list)

    def add(self, engine: Engine, runs: Iterable[Run]) -> "Scorecard":
        """Each run is predicted for its own site."""
        for run in runs:
            self.runs += 1
            if run.status == "oom":
                _, groups = predict_run(engine, run, site=run.site, given_solo=True)
                self.out_of_memory += 1
                self.out_of_memory_foreseen += not groups.fits[0]
            for position, case in enumerate(_cases(run)):
                for each in compare(engine, run, site=run.site, given_solo=case != "shared_without_solo"):
                    if each.measure == "memory" and each.low == each.high:
                        # The job's own solo value, given back as it came, is no interval.
                        each = each._replace(low=math.nan, high=math.nan)
                    self._comparisons[case, each.measure].append(each)
                    if position == 0:
                        self.as_given.append(each)
        return self

    def of(self, case: Case, *measures: Measure) -> list[Comparison]:
        return [each for measure in measures for each in self._comparisons.get((case, measure), ())]

    def lines(self) -> list[Line]:
        lines = (Line(case, each, self.of(case, each)) for case in CASE_TITLES for each in get_args(Measure))
        return [line for line in lines if line.comparisons]

    def overall(self) -> float | None:
        """The mean of all absolute errors, a point of utilization counting as one percent."""
        errors = [abs(each.error) for line in self.lines() for each in line.comparisons]
        return round(fmean(errors), 2) if errors else None

    def figures(self) -> dict[str, dict[str, Any]]:
        """By case, then by measure."""
        figures: dict[str, dict[str, Any]] = {}
        for line in self.lines():
            figures.setdefault(line.case, {})[line.measure] = line.figures()
        return figures


def unit_of(measure: Measure) -> str:
    """Of the measure's errors."""
    return "points" if "utilization" in measure else "percent"


def _cases(run: Run) -> Iterator[Case]:
    if is_parallel(run):
        yield "several_gpus"
    elif not is_shared(run):
        yield "alone"
    else:
        if any(row.job.solo for row in run.rows):
            yield "shared_with_solo"
        yield "shared_without_solo"
