"""The body and the reply of `POST /max-batch-size`."""

from typing import Annotated

from pydantic import Field, model_validator

from cotenant.schemas.base import Count
from cotenant.schemas.reply import Prediction, Reply
from cotenant.schemas.request import MAX_JOBS, Device, Job


class UnsizedJob(Job):
    """A job whose batch size is sought. It takes no `solo` values, which hold for one batch size only."""

    batch_size: Count = 32
    """Where the search starts. The answer does not depend on it."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_job(cls, value: object) -> object:
        return dict(value) if isinstance(value, Job) else value


class MaxBatchSizeRequest(Device):
    """One job, and the jobs that it would share the GPU with."""

    job: UnsizedJob
    jobs: Annotated[list[Job], Field(max_length=MAX_JOBS - 1, default_factory=list)]
    """Its neighbours, which keep their batch sizes."""


class MaxBatchSize(Reply):
    max_batch_size: int
    """The largest batch size at which the group fits; 0 when it does not fit even at 1."""
    prediction: Prediction
    """The group at that batch size, or at 1 when none fits. The job comes last, after its neighbours."""
