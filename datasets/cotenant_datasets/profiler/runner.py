"""One run: its jobs start together, warm up, and are timed only while all of them are running."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from cotenant.recording.monitor import Monitor, Usage, usage_in
from cotenant.table.runs import Row, Run
from cotenant_datasets.profiler.device import IDLE_UTILIZATION_PCT, Idle, ProfiledDevice
from cotenant_datasets.profiler.plan import PlannedJob
from cotenant_datasets.profiler.processes import Message, RunFailedError, Workers

FEWEST_WARMUP_STEPS, FEWEST_STEPS = 3, 5


@dataclass(frozen=True)
class Timing:
    warmup_s: float
    measure_s: float
    timeout_s: float
    """For a run to finish, beyond the other two."""


@dataclass
class _Progress:
    model: str | None = None
    is_ready: bool = False
    first: Message | None = None
    """The first report within the present phase."""
    last: Message | None = None

    def has_run(self, *, steps: int, seconds: float) -> bool:
        if self.first is None or self.last is None:
            return False
        enough_steps = self.last["steps"] - self.first["steps"] >= steps
        return bool(enough_steps and self.last["at_s"] - self.first["at_s"] >= seconds)


def measure(jobs: list[PlannedJob], profiled: ProfiledDevice, timing: Timing, table: Path) -> Run:
    """Raises `RunFailedError` for every failure except running out of memory, which is a result."""
    idle = profiled.wait_until_idle()
    orders = [
        {
            "device": profiled.device,
            "job": job.job.model_dump(mode="json"),
            "inputs": job.inputs,
            "table": str(table),
        }
        for job in jobs
    ]
    progress = [_Progress() for _ in jobs]
    timeout_s = timing.warmup_s + timing.measure_s + timing.timeout_s
    begun_s, monitor, span_s = time.monotonic(), Monitor(profiled.read_card), None
    try:
        with Workers(orders, environment=profiled.environment(), timeout_s=timeout_s) as workers:
            pids = workers.pids
            span_s = _conduct(workers, progress, timing)
    finally:
        readings = monitor.stop()
    usage = usage_in(readings, [span_s or (begun_s, time.monotonic())])
    if usage.process_count > idle.process_count + len(jobs) and not profiled.allow_busy:
        raise RunFailedError("Another process came onto the card during the run.")
    ids = [job.job.id for job in jobs]
    rows = [
        Row(
            job.job.model_copy(
                update={
                    "model": seen.model or job.job.model,
                    "id": job.job.id if ids.count(job.job.id) == 1 else None,
                }
            ),
            timed_loader=job.job.loader_samples_per_s is not None,
            other=job.other,
        )
        for job, seen in zip(jobs, progress, strict=True)
    ]
    run = Run(profiled.gpu, tuple(rows), sharing=profiled.sharing, background=idle.background)
    run = replace(run, device_memory_mib=usage.memory_mib)
    if span_s is None:
        return replace(run, status="oom")
    rows = [
        _measured(*each, usage, idle, is_alone=len(jobs) == 1)
        for each in zip(rows, progress, pids, strict=True)
    ]
    return replace(run, rows=tuple(rows), device_utilization_pct=usage.utilization_pct)


def _conduct(workers: Workers, progress: list[_Progress], timing: Timing) -> tuple[float, float] | None:
    """The span in which all were timed, or nothing if one ran out of memory."""
    ran_out = False
    # Every worker is heard out, so that each row names its model and the failure is not a matter of timing.
    while not all(seen.is_ready for seen in progress):
        position, message = workers.receive()
        if message["event"] == "model":
            progress[position].model = message["model"]
        else:
            progress[position].is_ready = True
            ran_out |= message["event"] == "oom"
    if ran_out:
        return None
    workers.go()
    for steps, seconds in ((FEWEST_WARMUP_STEPS, timing.warmup_s), (FEWEST_STEPS, timing.measure_s)):
        start_s = time.monotonic()
        for seen in progress:
            seen.first = seen.last = None
        while not all(seen.has_run(steps=steps, seconds=seconds) for seen in progress):
            position, message = workers.receive()
            if message["event"] == "oom":
                return None
            if message["at_s"] >= start_s:
                progress[position].first = progress[position].first or message
                progress[position].last = message
    return start_s, time.monotonic()


def _measured(row: Row, seen: _Progress, pid: int, usage: Usage, idle: Idle, *, is_alone: bool) -> Row:
    assert seen.first and seen.last
    step_s = (seen.last["at_s"] - seen.first["at_s"]) / (seen.last["steps"] - seen.first["steps"])
    row = replace(row, step_time_ms=round(1000 * step_s, 4))
    memory_mib = dict(usage.process_memory_mib).get(pid)
    # The card was seen idle before, and no other process came, so what it gained is this job's.
    has_card = is_alone and (not idle.background or idle.background.utilization_pct <= IDLE_UTILIZATION_PCT)
    if has_card:
        row = replace(row, utilization_pct=usage.utilization_pct)
        gained_mib = (usage.memory_mib or 0) - (idle.background.memory_mib if idle.background else 0)
        memory_mib = memory_mib or (gained_mib if gained_mib > 0 else None)
    if memory_mib is None and seen.last["reserved_mib"]:
        return replace(row, memory_mib=seen.last["reserved_mib"], memory_kind="reserved")
    return replace(row, memory_mib=memory_mib)
