"""The body and the reply of `POST /predict/batch`."""

from typing import Annotated, Any

from pydantic import Field, SkipValidation, field_validator

from cotenant.schemas.base import Schema
from cotenant.schemas.reply import Prediction, Reply
from cotenant.schemas.request import PredictRequest

MAX_REQUESTS = 10_000
MAX_BATCH_JOBS = 64_000


class BatchRequest(Schema):
    """Requests that are answered together. Each is checked by itself, so a bad one spoils no other."""

    requests: Annotated[list[SkipValidation[PredictRequest]], Field(max_length=MAX_REQUESTS)]

    @field_validator("requests")
    @classmethod
    def _within_the_limit(cls, requests: list[Any]) -> list[Any]:
        groups = (r.get("jobs") if isinstance(r, dict) else getattr(r, "jobs", None) for r in requests)
        if sum(len(jobs) for jobs in groups if isinstance(jobs, list)) > MAX_BATCH_JOBS:
            raise ValueError(f"A batch holds at most {MAX_BATCH_JOBS:,} jobs in all. Split it")
        return requests


class Problem(Reply):
    loc: list[str | int]
    """The path to the field."""
    msg: str
    type: str


class Refusal(Reply):
    """Why a request was not answered."""

    detail: list[Problem]


class BatchPrediction(Reply):
    results: list[Annotated[Prediction | Refusal, Field(union_mode="left_to_right")]]
    """One for each request, in order."""
