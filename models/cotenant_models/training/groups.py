"""Runs of several jobs, as the job level trains on them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.engine.engine import Engine
from cotenant.model.profile import STEP_MS
from cotenant.schemas.quantities import Solo
from cotenant.schemas.request import Job
from cotenant.table.runs import Run


@dataclass(frozen=True)
class GroupExample:
    run: Run
    profiles: Floats
    """[jobs, PROFILE_WIDTH]."""
    slowdowns: Floats
    """Measured; NaN where not."""
    background: float
    """The share of the card that the background keeps busy."""
    device_utilization: float


def is_shared(run: Run) -> bool:
    return len(run.rows) > 1 or bool(run.background and run.background.utilization_pct)


def group_example(engine: Engine, run: Run, *, site: str | None, given_solo: bool) -> GroupExample:
    """The run as a caller at `site` would ask about it, with or without its jobs' solo measurements.

    Where a job was never timed alone, its slowdown is taken against the time predicted at the run's site.
    """
    asked, own = (engine.platform(run.gpu, run.sharing, name) for name in (site, run.site))
    profiles, slowdowns = [], []
    for row in run.rows:
        job = row.job if given_solo else without_solo(row.job)
        profiles.append(engine.profile(job, asked, timed_loader=row.timed_loader).values)
        solo_ms = engine.profile(row.job, own, timed_loader=row.timed_loader).values[STEP_MS][0]
        slowdowns.append(row.step_time_ms / solo_ms if row.step_time_ms else math.nan)
    utilization = run.device_utilization_pct
    return GroupExample(
        run=run,
        profiles=np.array(profiles),
        slowdowns=np.array(slowdowns),
        background=run.background.utilization_pct / 100 if run.background else 0.0,
        device_utilization=math.nan if utilization is None else utilization / 100,
    )


def without_solo(job: Job) -> Job:
    return job.model_copy(update={"solo": None}) if job.solo else job


def with_solo_from(solo_runs: Iterable[Run], runs: Iterable[Run]) -> list[Run]:
    """Shared runs whose jobs give no `solo` take it from runs of the same job alone at the same site."""

    def key(run: Run, job: Job) -> tuple[str | None, str, str]:
        fields = job.model_dump_json(exclude={"id", "solo", "remaining_steps", "max_slowdown"})
        return run.site, run.gpu, fields

    measured: dict[tuple[str | None, str, str], list[tuple[float | None, ...]]] = {}
    for run in solo_runs:
        if not is_shared(run) and run.status == "ok":
            (row,) = run.rows
            memory = row.memory_mib if row.memory_kind == "device" else None
            utilization = run.device_utilization_pct if row.utilization_pct is None else row.utilization_pct
            values = (row.step_time_ms, memory or run.device_memory_mib, utilization)
            measured.setdefault(key(run, row.job), []).append(values)

    def completed(run: Run, job: Job) -> Job:
        if job.solo or not is_shared(run) or key(run, job) not in measured:
            return job
        columns = (
            [v for v in column if v is not None] for column in zip(*measured[key(run, job)], strict=True)
        )
        medians = (float(np.median(column)) if column else None for column in columns)
        return job.model_copy(update={"solo": Solo(**dict(zip(Solo.model_fields, medians, strict=True)))})

    return [
        replace(run, rows=tuple(replace(row, job=completed(run, row.job)) for row in run.rows))
        for run in runs
    ]
