"""A plan is a table of jobs. Rows with one `run_id` are a group to run together."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from cotenant.errors import InputError, quoted, suggestion
from cotenant.graphs.zoo import zoo_index
from cotenant.schemas.jobs import NOT_THE_WORK, gpu_count
from cotenant.schemas.request import Job
from cotenant.table.header import key
from cotenant.table.reading import read_runs
from cotenant.table.runs import Row

INPUT_COLUMN = "input"
_NOT_SETTINGS = {*NOT_THE_WORK, "placement"}


@dataclass(frozen=True)
class PlannedJob:
    job: Job
    inputs: tuple[str, ...] = ()
    """For the user's own model, the shape of each input."""
    other: dict[str, object] = field(default_factory=dict)

    @property
    def identity(self) -> str:
        """Equal for jobs that do the same work, in this version and in later ones that add fields."""
        settings = self.job.model_dump(exclude=_NOT_SETTINGS, exclude_defaults=True)
        return json.dumps([settings, self.inputs], sort_keys=True)

    def __str__(self) -> str:
        settings = self.job.model_dump(exclude={*_NOT_SETTINGS, "model", "batch_size"}, exclude_defaults=True)
        details = "".join(f" {name}={value}" for name, value in settings.items())
        return f"{self.job.model} batch {self.job.batch_size}{details}"


@dataclass(frozen=True)
class ProfilingPlan:
    jobs: list[PlannedJob]
    """Each distinct job once."""
    groups: list[tuple[int, ...]]
    """The groups that the plan names, as sorted positions in `jobs`."""
    notices: list[str]


def read_plan(path: Path, encoding: str | None = None) -> ProfilingPlan:
    reading = read_runs(path, defaults={"gpu": "any"}, encoding=encoding)
    if reading.problems:
        raise InputError("\n".join(map(str, reading.problems[:20])))
    if not reading.runs:
        raise InputError(f"{path} lists no jobs.")
    jobs: dict[str, tuple[int, PlannedJob]] = {}
    groups = []
    for run in reading.runs:
        members = [jobs.setdefault(job.identity, (len(jobs), job))[0] for job in map(_planned, run.rows)]
        if len(members) > 1:
            groups.append(tuple(sorted(members)))
    misspelt = [notice for notice in reading.notices if "Did you mean" in notice]
    return ProfilingPlan([job for _, job in jobs.values()], list(dict.fromkeys(groups)), misspelt)


def run_id_of(jobs: list[PlannedJob], gpu: str, sharing: str) -> str:
    """The same for the same work on the same kind of card, which is how a plan resumes."""
    identity = [gpu, sharing if len(jobs) > 1 else None, sorted(job.identity for job in jobs)]
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]


def _planned(row: Row) -> PlannedJob:
    job, model = row.job, row.job.model
    if gpu_count(job) > 1:
        raise InputError(f"{row.origin}: only jobs on one GPU can be profiled. Remove its placement.")
    if model.endswith((".gz", ".onnx")) or model.startswith("local/"):
        raise InputError(
            f"{row.origin}: a graph cannot be run. Name the model's code, as package.module:factory."
        )
    if model not in zoo_index() and not set(model) & set("/\\:.") and not Path(model).is_dir():
        raise InputError(f"{row.origin}: the zoo has no {quoted(model)}.{suggestion(model, zoo_index())}")
    shapes = next((str(cell) for heading, cell in row.other.items() if key(heading) == INPUT_COLUMN), "")
    job = job.model_copy(update={"solo": None, "placement": None})
    return PlannedJob(job, tuple(shapes.replace(", ", ",").split()), row.other)
