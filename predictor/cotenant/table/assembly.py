"""Making one run of its rows, and finding what cannot be true of them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

from cotenant.errors import InputError, quoted
from cotenant.gpus.catalog import Catalog
from cotenant.schemas.base import SchemaT, parse
from cotenant.schemas.jobs import gpu_count, samples_per_step
from cotenant.schemas.request import MAX_JOBS, Device, Job
from cotenant.table.columns import COLUMNS, RowFacts, RunFacts, nest
from cotenant.table.header import key
from cotenant.table.runs import Row, Run

TOO_MANY_JOBS = f"The run has more than {MAX_JOBS} jobs. Only jobs that share one GPU share a run_id."

# Two readings of one quantity are taken at different moments, so they may differ by this factor.
_SLACK = 1.1
# `nvidia-smi` may count what the driver reserves, which is 11% more on a virtual GPU.
_RESERVE = 1.15
_RUN_FIELDS = {item.name for item in fields(Run)}


@dataclass
class Record:
    """A row whose cells are parsed."""

    table: str
    number: int
    values: dict[str, Any] = field(default_factory=dict)
    other: dict[str, object] = field(default_factory=dict)
    faults: list[tuple[str | None, str]] = field(default_factory=list)
    """The column and the cause."""


def disagreement(value: object, other: object, other_row: int) -> str:
    return f"{quoted(value)} differs from {quoted(other)} in row {other_row}, which has the same run_id."


def site_doubts(table: str, sites: Iterable[str | None], *, split: bool) -> Iterator[str]:
    """A slip in `site` silently splits a run. `split`: some run_id is both with a site and without."""
    spellings: dict[str, str] = {}
    for site in dict.fromkeys(filter(None, sites)):
        if (first := spellings.setdefault(key(site), site)) != site:
            yield f"{table}: warning: {quoted(first)} and {quoted(site)} are read as two sites. Are they one?"
            break
    if split:
        yield f"{table}: warning: rows with one run_id, some with a site and some without, are separate runs."


class RunAssembler:
    def __init__(self, catalog: Catalog | None) -> None:
        self._checks_cards = catalog is not None
        self._catalog = catalog or Catalog()
        self._cards: dict[str, str] = {}

    def assemble(self, records: list[Record]) -> Run | None:
        """The run; or nothing, and then each record has a fault."""
        if len(records) > MAX_JOBS:
            for record in records:
                record.faults.append(("run_id", TOO_MANY_JOBS))
        shared = self._shared_values(records)
        rows = [_row(record) for record in records if not record.faults]
        if self._checks_cards:
            self._check_card(records, shared)
        _check_device_memory(records, shared.get("device_memory_mib"))
        sound = not any(record.faults for record in records)
        if sound and (device := _parsed(Device, shared, records[0])):
            facts = {
                name: value
                for name, value in (*device, *nest(RunFacts, shared).items())
                if name in _RUN_FIELDS
            }
            return Run(rows=tuple(filter(None, rows)), **facts)
        culprit = next(record.number for record in records if record.faults)
        for record in records:
            if not record.faults:
                record.faults.append((None, f"Left out with row {culprit}, which is in the same run."))
        return None

    def _shared_values(self, records: list[Record]) -> dict[str, Any]:
        """The run's own values. One row may give each for all, and those that give it must agree."""
        first: dict[str, Record] = {}
        for record in records:
            for name, value in record.values.items():
                if value is None or COLUMNS[name].owner not in (Device, RunFacts):
                    continue
                giver = first.setdefault(name, record)
                given = giver.values[name]
                if name == "status":
                    # One job's failure is the run's.
                    first[name] = record if given == "ok" or value == "oom" else giver
                elif value != given and not (name == "gpu" and self._card(value) == self._card(given)):
                    record.faults.append((name, disagreement(value, given, giver.number)))
        return {name: record.values[name] for name, record in first.items()}

    def _card(self, name: str) -> str:
        if name not in self._cards:
            self._cards[name] = name
            with suppress(InputError):
                self._cards[name] = self._catalog.resolve(name).name
        return self._cards[name]

    def _check_card(self, records: list[Record], shared: dict[str, Any]) -> None:
        for record in records:
            try:
                card = self._catalog.resolve(record.values["gpu"]) if record.values["gpu"] else None
            except InputError as error:
                record.faults.append(("gpu", error.detail[0]["msg"]))
                continue
            if card is None:
                continue
            shared["gpu"] = card.name
            for name, value in record.values.items():
                # A job that ran out of memory may record what it asked for.
                is_used = name.endswith("memory_mib") and shared.get("status") != "oom"
                if is_used and value and value > card.memory_mib * _RESERVE:
                    cause = f"{value:g} MiB is more than {card.name} has ({card.memory_mib:g} MiB)."
                    record.faults.append((name, cause))


def _parsed(schema: type[SchemaT], values: dict[str, Any], record: Record) -> SchemaT | None:
    try:
        return parse(schema, nest(schema, values))
    except InputError as error:
        record.faults += [("_".join(map(str, item["loc"])) or None, item["msg"]) for item in error.detail]
        return None


def _row(record: Record) -> Row | None:
    job = _parsed(Job, record.values, record)
    if job is None:
        return None
    facts = nest(RowFacts, record.values)
    if samples_per_s := facts.pop("samples_per_s", None):
        implied_ms = 1000 * samples_per_step(job) * gpu_count(job) / samples_per_s
        given_ms = facts.setdefault("step_time_ms", implied_ms)
        if not 1 / _SLACK <= implied_ms / given_ms <= _SLACK:
            cause = (
                f"{samples_per_s:g} means a step of {implied_ms:.4g} ms, but step_time_ms is {given_ms:g}."
            )
            record.faults.append(("samples_per_s", f"{cause} Keep one of the two."))
    return Row(job, other=record.other, origin=f"{record.table}, row {record.number}", **facts)


def _check_device_memory(records: list[Record], device_mib: float | None) -> None:
    for record in records:
        job_mib = record.values.get("memory_mib")
        if device_mib and job_mib and job_mib > device_mib * _SLACK:
            cause = f"{job_mib:g} MiB is more than the whole device's {device_mib:g} in device_memory_mib."
            record.faults.append(("memory_mib", cause))
