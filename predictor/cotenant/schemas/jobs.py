"""What follows from a job's fields alone: the size of its step, and which fields identify it."""

from collections.abc import Callable, Collection, Hashable
from operator import attrgetter
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel

from cotenant.schemas.request import Job

Counts = TypeVar("Counts")

SCHEDULING_FIELDS = frozenset({"id", "remaining_steps", "max_slowdown"})
"""They change no prediction. Every other field is taken to, so a new one cannot be forgotten in a key."""
NOT_THE_WORK = SCHEDULING_FIELDS | {"solo"}
"""Jobs that differ only in these do the same work."""


def passes_of(job: Job, accumulation_steps: Counts) -> Counts | int:
    """Forward passes in a step, had the job this accumulation. Inference accumulates nothing."""
    return accumulation_steps if job.phase == "training" else 1


def passes_per_step(job: Job) -> int:
    return passes_of(job, job.accumulation_steps)


def samples_per_step(job: Job) -> int:
    """On one GPU."""
    return job.batch_size * passes_per_step(job)


def gpu_count(job: Job) -> int:
    return sum(job.placement or [1])


def loader_ms(job: Job, samples: Any) -> Any:
    """The least time in which its input pipeline gives this many samples: a number, or an array of them."""
    return 1000 * samples / job.loader_samples_per_s if job.loader_samples_per_s else 0.0


def job_key(*, without: Collection[str]) -> Callable[[Job], Hashable]:
    """A function whose value is equal for two jobs exactly when all their other fields are."""
    fields = {name: field.annotation for name, field in Job.model_fields.items() if name not in without}
    nested = [name for name, annotation in fields.items() if _is_nested(annotation)]
    plain = attrgetter(*(name for name in fields if name not in nested))

    def key(job: Job) -> Hashable:
        values = plain(job)
        for name in nested:
            if (value := getattr(job, name)) is not None:
                values += (name, _frozen(value))
        return values

    return key


def _is_nested(annotation: Any) -> bool:
    is_model = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return is_model or get_origin(annotation) is list or any(map(_is_nested, get_args(annotation)))


def _frozen(value: object) -> Hashable:
    if isinstance(value, BaseModel):
        value = list(vars(value).values())
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


prediction_key = job_key(without=SCHEDULING_FIELDS)
"""Equal for jobs that get the same prediction."""
work_key = job_key(without=NOT_THE_WORK)
"""Equal for jobs that do the same work, whatever was measured on them."""
