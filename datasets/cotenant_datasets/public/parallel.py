"""Rows of data-parallel jobs."""

from cotenant.schemas.quantities import Solo
from cotenant.schemas.request import Job
from cotenant.table.runs import Row


def spread(gpus: int, nodes: int) -> list[int]:
    """As evenly as they go."""
    each, more = divmod(gpus, nodes)
    return [each + 1] * more + [each] * (nodes - more)


def placed_row(job: Job, step_time_ms: float | None, one_gpu_ms: float | None, **other: object) -> Row:
    """On several GPUs, the job carries its step time on one at the same batch, where that was measured."""
    if one_gpu_ms and job.placement != [1]:
        job = job.model_copy(update={"solo": Solo(step_time_ms=one_gpu_ms)})
    return Row(job, step_time_ms=step_time_ms, other=other)
