"""The shipped constants: fitted on the public sources, with intervals from workloads that were left out."""

import math
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from statistics import NormalDist, geometric_mean
from typing import NamedTuple

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.engine.engine import Engine
from cotenant.model.parallel.constants import Constants, Link, Reach
from cotenant.model.parallel.job import interval_ms
from cotenant.model.parallel.links import Chosen, preset_link, presets
from cotenant.model.parallel.step import step_ms
from cotenant_datasets.public import load
from cotenant_models.scaling.site import site_links
from cotenant_models.scaling.solver import solve
from cotenant_models.scaling.steps import Step, Steps, measured_steps
from cotenant_models.shipping.corpus import PublicGraphs

SOURCES = ("pollux", "elasticflow", "gavel")
SHARED_PRIORS = {"straggling": 1.0, "overlap": 0.3, "overlap_order": 0.5, "late_factor": 0.3}
TAIL = 0.05
_NO_REACH = Reach(links=0, down=0, up=0)


def unfitted() -> Constants:
    """Where every fit starts, so that none inherits anything from the rows that it leaves out."""
    return Constants(
        links={
            name: Link(gb_per_s=preset["nominal_gb_per_s"] / 2, latency_ms=0.1)
            for name, preset in presets()["links"].items()
            if "like" not in preset
        },
        straggling=0.05,
        overlap=0.6,
        overlap_order=2,
        late_factor=0.7,
        largest_job_gpus=1,
        measured_reach=_NO_REACH,
        unmeasured_reach=_NO_REACH,
        refit_reach=1,
    )


def public_steps(engine: Engine, measurements: Path) -> Steps:
    engine = Engine(
        engine.operator_network, engine.job_network, engine.calibration, PublicGraphs(), engine.catalog
    )
    runs = (run for source in SOURCES for run in load(source, measurements))
    return measured_steps(engine, runs, unfitted())


def label(step: Step, name: str) -> str:
    return str(step.run.rows[0].other.get(name))


def fit_constants(steps: Steps) -> Constants:
    """All but the intervals."""

    def owner(step: Step, chosen: Chosen) -> Hashable:
        """A cluster that does not say what its link is has one of its own."""
        return chosen.preset, step.run.site if chosen.assumed else None

    start = unfitted()
    solution = solve(steps, start, owner, SHARED_PRIORS)
    links = {}
    for name, link in start.links.items():
        stand_ins = [fitted for key, fitted in solution.links.items() if key[0] == name] or [link]  # type: ignore[index]
        links[name] = solution.links.get((name, None)) or Link(
            gb_per_s=geometric_mean(each.gb_per_s for each in stand_ins),
            latency_ms=geometric_mean(each.latency_ms for each in stand_ins),
            measured=False,
        )
    shared = {name: getattr(start, name) * factor for name, factor in solution.factors.items()}
    return start.model_copy(
        update={"links": links, "largest_job_gpus": int(steps.shape.gpus.max()), **shared}
    )


class Fold(NamedTuple):
    """One architecture's steps at one site, and constants fitted without that architecture at any."""

    steps: Steps
    constants: Constants

    @property
    def source(self) -> str:
        return label(self.steps.steps[0], "source")

    @property
    def workload(self) -> str:
        return label(self.steps.steps[0], "workload")

    @property
    def has_known_links(self) -> bool:
        return self.steps.steps[0].run.interconnect is not None

    def compared(self) -> "Fold":
        return self._replace(steps=self.steps.where(self.steps.comparable))

    def predicted_ms(self) -> Floats:
        return step_ms(self.steps.worker, self.steps.shape, self.steps.sync(self.constants))

    def interval_ms(self, reach: Reach) -> list[Floats]:
        sync = self.steps.sync(self.constants)
        return interval_ms(self.steps.worker, self.steps.shape, sync, sync, reach)


def left_out(steps: Steps) -> list[Fold]:
    architectures = np.array([label(step, "architecture") for step in steps.steps])
    folds = []
    for architecture in dict.fromkeys(architectures):
        constants = fit_constants(steps.where(architectures != architecture))
        own = steps.where(architectures == architecture)
        for workload in dict.fromkeys(step.workload for step in own.steps):
            folds.append(Fold(own.where(step.workload == workload for step in own.steps), constants))
    return folds


def fit_reaches(folds: Sequence[Fold], constants: Constants) -> dict[str, Reach]:
    """The second is the wider, and allows for how far assumed bandwidths were from the sites' own."""
    measured = fit_reach(fold for fold in folds if fold.has_known_links)
    assumed = [fold for fold in folds if not fold.has_known_links]
    steps = Steps([step for fold in assumed for step in fold.steps.steps])
    misses = [
        math.log(link.gb_per_s / preset_link(name, constants).gb_per_s)
        for site in dict.fromkeys(step.run.site for step in steps.steps)
        for name, link in site_links(
            steps.where(s.run.site == site for s in steps.steps), constants
        ).links.items()
    ]
    spread = NormalDist().inv_cdf(1 - TAIL) * math.sqrt(np.square(misses).mean())
    least = measured.model_copy(update={"links": max(measured.links, spread)})
    return {"measured_reach": measured, "unmeasured_reach": fit_reach(assumed, least)}


def fit_reach(folds: Iterable[Fold], least: Reach = _NO_REACH) -> Reach:
    """Of the intervals that leave 5% on each side, that with the best interval score over the folds."""
    compared = [fold.compared() for fold in folds if fold.steps.comparable.any()]
    syncs = [fold.steps.sync(fold.constants) for fold in compared]
    weights = np.concatenate([1 / np.maximum(fold.steps.workload_sizes(), 10) for fold in compared])

    def log_ratios(links: float) -> Floats:
        return np.concatenate(
            [
                np.log(
                    step_ms(fold.steps.worker, fold.steps.shape, sync.slower(math.exp(links)))
                    / fold.steps.step_ms
                )
                for fold, sync in zip(compared, syncs, strict=True)
            ]
        )

    scores = {}
    for links in least.links + np.arange(31) / 20:
        fast, slow = log_ratios(-links), log_ratios(links)
        down = max(least.down, weighted_quantile(fast, weights, 1 - TAIL))
        up = max(least.up, weighted_quantile(-slow, weights, 1 - TAIL))
        missed = np.maximum(fast - down, 0) + np.maximum(-slow - up, 0)
        scores[Reach(links=links, down=down, up=up)] = weights @ (slow + up - fast + down + missed / TAIL)
    return min(scores, key=scores.__getitem__)


def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
