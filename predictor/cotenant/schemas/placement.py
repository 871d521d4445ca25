"""The body and the reply of `POST /place`."""

from typing import Annotated

from pydantic import Field

from cotenant.schemas.base import Positive, Schema, Text
from cotenant.schemas.reply import PredictionWarning, Reply
from cotenant.schemas.request import MAX_JOBS, Device, Job, Solo

MAX_DEVICES = 10_000
HORIZON_STEPS = 1_000_000


class Candidate(Device):
    """A GPU that the job may go to."""

    id: Text
    jobs: Annotated[list[Job], Field(max_length=MAX_JOBS - 1, default_factory=list)]
    """The residents."""
    job_solo: Solo | None = None
    """What was measured with the new job alone on this GPU type. It replaces the job's own `solo`."""


class PlaceRequest(Schema):
    """A new job, and the GPUs to choose from."""

    job: Job
    devices: Annotated[list[Candidate], Field(max_length=MAX_DEVICES)]
    horizon_steps: Positive = HORIZON_STEPS
    """A new job with no `remaining_steps` is costed over this many steps."""


class Stage(Reply):
    """A span in which the same jobs share the GPU."""

    start_s: float
    end_s: float | None
    """Absent when only endless jobs remain."""
    jobs: list[int]
    """Indexes into the device's `jobs`, where the new job is the last."""
    step_time_ms: list[float]
    slowdown: list[float]


class JobOutcome(Reply):
    id: str | None
    finish_s: float | None
    """Absent for an endless job."""
    delay_s: float
    """How much later it is than without the placement; for the new job, than alone on this GPU."""


class RankedDevice(Reply):
    id: str
    cost_s: float
    """`finish_s` plus `added_delay_s`."""
    finish_s: float
    """When the new job ends, or an endless one reaches the horizon."""
    added_delay_s: float
    """The sum of the residents' delays."""
    total_delay_s: float
    """That, plus the new job's own."""
    stages: list[Stage]
    jobs: list[JobOutcome]
    """The residents in their order, then the new job."""
    warnings: list[PredictionWarning]


class RejectedDevice(Reply):
    id: str
    code: str
    """`out_of_memory`, `max_slowdown` or `unsupported_precision`."""
    reason: str


class Placement(Reply):
    ranking: list[RankedDevice]
    """Lowest cost first; equal costs keep the request's order."""
    rejected: list[RejectedDevice]
    bundle_version: str
