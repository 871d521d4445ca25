"""The table's columns. The inputs are the request's and the job's fields, flattened."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import pyarrow as pa
from pydantic import BaseModel, TypeAdapter

from cotenant.schemas.base import Percent, Positive, Schema, Text
from cotenant.schemas.gpu import GpuSpec
from cotenant.schemas.request import Device, Job
from cotenant.table.runs import MemoryKind, Status


class RunFacts(Schema):
    """What the table says of a run beside the request."""

    run_id: Text | None = None
    status: Status = "ok"
    device_memory_mib: Positive | None = None
    device_utilization_pct: Percent | None = None


class RowFacts(Schema):
    """What was measured on one job, and how."""

    step_time_ms: Positive | None = None
    samples_per_s: Positive | None = None
    memory_mib: Positive | None = None
    utilization_pct: Percent | None = None
    memory_kind: MemoryKind = "device"
    timed_loader: bool = False


@dataclass(frozen=True, eq=False)
class Column:
    owner: type[BaseModel]
    path: tuple[str, ...]
    """The field within `owner`, such as `("solo", "step_time_ms")`."""
    annotation: Any
    required: bool
    types: frozenset[Any]
    """What a cell may hold: some of `str`, `int`, `float`, `bool` and `list`."""
    choices: tuple[str, ...]

    @cached_property
    def name(self) -> str:
        return "_".join(self.path)

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation)

    @property
    def is_number(self) -> bool:
        return not self.choices and self.types <= {int, float}


def _leaves(annotation: Any) -> Iterator[Any]:
    """The alternatives of a type, without their constraints. A literal gives its values."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        yield from arguments
    elif origin in (list, tuple):
        yield list
    elif arguments:
        for argument in arguments[:1] if origin is Annotated else arguments:
            yield from _leaves(argument)
    elif annotation is not NoneType:
        yield annotation


def _flatten(owner: type[BaseModel], schema: type[BaseModel], prefix: tuple[str, ...]) -> Iterator[Column]:
    for name, field in schema.model_fields.items():
        leaves = list(_leaves(field.annotation))
        nested = [leaf for leaf in leaves if isinstance(leaf, type) and issubclass(leaf, BaseModel)]
        if len(nested) < len(leaves):
            yield Column(
                owner=owner,
                path=(*prefix, name),
                annotation=field.rebuild_annotation(),
                required=field.is_required() and not prefix,
                types=frozenset(leaf for leaf in leaves if isinstance(leaf, type) and leaf not in nested),
                choices=tuple(leaf for leaf in leaves if isinstance(leaf, str)),
            )
        # A table names its cards; their specifications go in a catalog file.
        for inner in nested:
            if inner is not GpuSpec:
                yield from _flatten(owner, inner, (*prefix, name))


COLUMNS: dict[str, Column] = {
    column.name: column
    for owner in (Device, Job, RowFacts, RunFacts)
    for column in _flatten(owner, owner, ())
}

QUANTITIES = (
    "step_time_ms",
    "solo_step_time_ms",
    "slowdown",
    "samples_per_s",
    "memory_mib",
    "utilization_pct",
    "device_memory_mib",
    "device_utilization_pct",
)
"""What scoring predicts with an interval."""
PLACED_QUANTITIES = ("sync_time_ms", "scaling_efficiency")
"""The same, for a table with a `placement` column."""
ENDS = ("", "_low", "_high")
SCORE_COLUMNS = {
    **{
        f"predicted_{quantity}{end}": pa.float64()
        for quantity in QUANTITIES + PLACED_QUANTITIES
        for end in ENDS
    },
    "predicted_bottleneck": pa.string(),
    "predicted_fits": pa.bool_(),
    "prediction_warnings": pa.string(),
    "prediction_error": pa.string(),
}


def nest(owner: type[BaseModel], values: dict[str, Any]) -> dict[str, Any]:
    """The fields of `owner` among a row's values, nested as in a request. Empty cells are left out."""
    fields: dict[str, Any] = {}
    for name, value in values.items():
        column = COLUMNS[name]
        if value is not None and column.owner is owner:
            inner = fields
            for part in column.path[:-1]:
                inner = inner.setdefault(part, {})
            inner[column.path[-1]] = value
    return fields


def flatten(owner: type[BaseModel], holder: object) -> dict[str, Any]:
    """The cells for the fields of `owner`, from an object that has attributes of those names."""
    cells = {}
    for name, column in COLUMNS.items():
        if column.owner is owner:
            value = holder
            for part in column.path:
                value = getattr(value, part, None)
            cells[name] = "+".join(map(str, value)) if isinstance(value, list) else value
    return cells
