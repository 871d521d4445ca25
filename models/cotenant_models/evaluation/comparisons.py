"""Each measurement of a run beside the matching part of the prediction, made as the service makes it."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.engine.engine import Engine
from cotenant.model.groups import Groups, formula_slowdowns
from cotenant.model.profile import SoloProfile, host_share
from cotenant.table.runs import Run
from cotenant_models.training.groups import is_shared, without_solo

Measure = Literal[
    "step_time",
    "memory",
    "reserved_memory",
    "allocated_memory",
    "utilization",
    "slowdown",
    "device_memory",
    "device_utilization",
]


class Comparison(NamedTuple):
    """Times in ms, memory in MiB, utilization in percent. With no interval, `low` and `high` are NaN."""

    measure: Measure
    run: Run
    row: int | None
    """Which of the run's jobs; `None` for the device."""
    measured: float
    value: float
    low: float = math.nan
    high: float = math.nan
    covariate: float = 0.0
    """What the interval's width follows: see `Band`."""

    @property
    def error(self) -> float:
        """Signed: in points for utilization, otherwise in percent of the measurement."""
        difference = self.value - self.measured
        return difference if "utilization" in self.measure else 100 * difference / self.measured


def predict_run(
    engine: Engine, run: Run, *, site: str | None, given_solo: bool
) -> tuple[list[SoloProfile], Groups]:
    """A job alone is never given its own solo values, which are the answer."""
    platform = engine.platform(run.gpu, run.sharing, site)
    profiles = [
        engine.profile(
            row.job if given_solo and is_shared(run) else without_solo(row.job),
            platform,
            timed_loader=row.timed_loader,
            interconnect=run.interconnect,
        )
        for row in run.rows
    ]
    load = run.background
    background = np.array([[load.memory_mib, load.utilization_pct]]) if load else None
    return profiles, engine.groups(np.array([[profile.values for profile in profiles]]), background)


def compare(engine: Engine, run: Run, *, site: str | None, given_solo: bool = True) -> Iterator[Comparison]:
    """Nothing for a run that failed. A slowdown is compared where the job's solo step time was measured."""
    if run.status != "ok":
        return
    profiles, groups = predict_run(engine, run, site=site, given_solo=given_solo)
    load = np.array([[run.background.utilization_pct / 100 if run.background else 0.0]])
    formula = formula_slowdowns(np.array([[profile.values for profile in profiles]]), load)[0]
    for at, (row, profile) in enumerate(zip(run.rows, profiles, strict=True)):
        if row.step_time_ms:
            step = _ends(groups.step_time_ms[0, at])
            yield Comparison("step_time", run, at, row.step_time_ms, *step, host_share(profile.estimate))
            if is_shared(run) and row.job.solo and row.job.solo.step_time_ms:
                slowdown = row.step_time_ms / row.job.solo.step_time_ms
                contention = math.log(min(formula[at], 2))
                yield Comparison("slowdown", run, at, slowdown, *_ends(groups.slowdown[0, at]), contention)
        if row.memory_mib and row.memory_kind == "device":
            memory = _ends(groups.memory_mib[0, at])
            yield Comparison("memory", run, at, row.memory_mib, *memory, memory[0])
        elif row.memory_mib and row.memory_kind == "reserved":
            yield Comparison("reserved_memory", run, at, row.memory_mib, profile.estimate.alone.reserved_mib)
        elif row.memory_mib:
            yield Comparison(
                "allocated_memory", run, at, row.memory_mib, profile.estimate.alone.allocated_mib
            )
        if row.utilization_pct is not None:
            busy = _ends(groups.utilization_pct[0, at])
            yield Comparison("utilization", run, at, row.utilization_pct, *busy, 1 - busy[0] / 100)
    if run.device_memory_mib:
        memory = _ends(groups.device_memory_mib[0])
        yield Comparison("device_memory", run, None, run.device_memory_mib, *memory, memory[0])
    if run.device_utilization_pct is not None:
        busy = _ends(groups.device_utilization_pct[0])
        yield Comparison("device_utilization", run, None, run.device_utilization_pct, *busy)


def _ends(estimate: Floats) -> tuple[float, float, float]:
    value, low, high = estimate.tolist()
    return value, low, high
