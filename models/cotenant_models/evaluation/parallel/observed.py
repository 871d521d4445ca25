"""A Pollux workload's curve, refitted to a few of its configurations."""

from typing import NamedTuple

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.engine.engine import Engine
from cotenant.scaling.advice import fit_curve
from cotenant.scaling.curve import Curve, Points
from cotenant.schemas.request import Device, Job
from cotenant.schemas.scaling import Observation
from cotenant_models.data.parallel_steps import MeasuredSteps
from cotenant_models.fit.parallel.constants import WorkloadFold, weighted_quantile

OBSERVED, DRAWS = 10, 20


class Draw(NamedTuple):
    seen: MeasuredSteps
    others: MeasuredSteps
    predicted_ms: Floats
    """For the others, as is the next."""
    deviation: Floats

    @property
    def surprise(self) -> Floats:
        """Each error, in the standard deviations that the refit expected."""
        surprise: Floats = np.abs(np.log(self.predicted_ms / self.others.step_ms)) / self.deviation
        return surprise


def observations(steps: MeasuredSteps) -> list[Observation]:
    return [
        Observation(placement=step.job.placement or [1], batch_size=step.job.batch_size, step_time_ms=step_ms)
        for step, step_ms in zip(steps.steps, steps.step_ms.tolist(), strict=True)
    ]


def device_of(fold: WorkloadFold) -> Device:
    """With its links named and no site, as a caller with such a cluster would ask."""
    run = fold.steps.steps[0].run
    return Device(gpu=run.gpu, interconnect=run.interconnect)


def engine_for(engine: Engine, fold: WorkloadFold) -> Engine:
    """With the constants that were fitted without this workload."""
    constants = engine.constants.model_copy(update={"parallel": fold.constants})
    return engine.recalibrated(engine.calibration.model_copy(update={"constants": constants}))


def curve_of(engine: Engine, fold: WorkloadFold, job: Job | None = None) -> Curve:
    job = job or fold.steps.steps[0].job.model_copy(update={"solo": None})
    return Curve(engine_for(engine, fold), device_of(fold), job)


def points_of(curve: Curve, steps: MeasuredSteps) -> Points:
    return curve.points([step.job.batch_size for step in steps.steps], [1] * len(steps))


def draws(engine: Engine, fold: WorkloadFold, seed: int) -> list[Draw]:
    """Each draws its configurations uniformly from all of the workload's."""
    generator = np.random.default_rng([seed, *fold.workload.encode()])
    curve, results = curve_of(engine, fold), []
    for _ in range(DRAWS):
        is_seen = generator.permutation(len(fold.steps)) < OBSERVED
        seen, others = fold.steps.where(is_seen), fold.steps.where(~is_seen)
        fit, points = fit_curve(curve, observations(seen))[0], points_of(curve, others)
        results.append(
            Draw(seen, others, fit.step_ms(points, others.shape), fit.deviation(points, others.shape))
        )
    return results


def fit_refit_deviations(results: list[Draw]) -> float:
    weights = np.concatenate([1 / draw.others.workload_sizes() for draw in results])
    return weighted_quantile(np.concatenate([draw.surprise for draw in results]), weights, 0.9)
