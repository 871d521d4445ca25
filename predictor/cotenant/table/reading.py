"""Reading tables into runs, for training and evaluation."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cotenant.gpus.catalog import Catalog
from cotenant.table.assembly import Record, RunAssembler, site_doubts
from cotenant.table.formats.json_lines import plain
from cotenant.table.runs import Run
from cotenant.table.source import Source, open_table


@dataclass(frozen=True)
class Problem:
    """Why a row, and with it its run, was left out."""

    table: str
    row: int
    """The line of a text file, or the position from 1 in Parquet."""
    column: str | None
    cause: str

    def __str__(self) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"{self.table}, row {self.row}{column}: {self.cause}"


@dataclass
class Reading:
    runs: list[Run] = field(default_factory=list)
    """The sound runs, in the order of their first rows."""
    problems: list[Problem] = field(default_factory=list)
    """At least one for each row that is not in `runs`."""
    notices: list[str] = field(default_factory=list)
    """What the user should know although nothing was left out."""


def read_runs(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    catalog: Catalog | None = None,
    defaults: Mapping[str, str] | None = None,
) -> Reading:
    """Read one table or several. A file that is no table raises `InputError`; a bad row is a `Problem`.

    With a `catalog`, each run gets its card's own name, and an unknown card, or more memory than it has,
    is a problem too. A run never spans two tables, since each may number its runs from 1.
    `defaults` fill empty cells and absent columns.
    """
    reading = Reading()
    assembler = RunAssembler(catalog)
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        source = open_table(Path(path), defaults=defaults)
        groups: dict[object, list[Record]] = {}
        for record in _records(source):
            run_id = record.values.get("run_id")
            groups.setdefault((record.values.get("site"), run_id) if run_id else record.number, []).append(
                record
            )
        runs = [run for records in groups.values() if (run := assembler.assemble(records))]
        problems = [
            Problem(source.name, record.number, column, cause)
            for records in groups.values()
            for record in records
            for column, cause in record.faults
        ]
        reading.notices += [*source.layout.header.notices(), *_doubts(source.name, runs, reading.runs)]
        reading.problems += sorted(problems, key=lambda problem: problem.row)
        reading.runs += runs
    return reading


def _records(source: Source) -> Iterator[Record]:
    layout = source.layout
    for batch in source.batches():
        records = [Record(source.name, number) for number in batch.numbers.tolist()]
        for row, cause in batch.faults.items():
            records[row].faults.append((None, cause))
        for name in layout.fields():
            cells = layout.cells(batch, name)
            for record, code in zip(records, cells.codes.tolist(), strict=True):
                record.values[name] = cells.values[code]
            for row, cause in cells.faulty_rows().items():
                if row not in batch.faults:
                    records[row].faults.append((name, cause))
        for name in filter(source.schema.names.__contains__, layout.header.other):
            values: list[Any] = plain(batch.cells.column(name), source.schema.field(name)).to_pylist()
            for record, value in zip(records, values, strict=True):
                if value is not None:
                    record.other[name.strip()] = value.strip() if isinstance(value, str) else value
        yield from records


def _doubts(table: str, runs: list[Run], earlier: list[Run]) -> Iterator[str]:
    """What is possible, but more likely a mistake."""
    rows = [row for run in runs for row in run.rows]
    percentages = {
        "utilization_pct": [row.utilization_pct for row in rows],
        "device_utilization_pct": [run.device_utilization_pct for run in runs],
    }
    for name, values in percentages.items():
        if 0 < max(filter(None, values), default=0) <= 1:
            yield f"{table}: warning: no {name} is above 1. The column is read as percent, not as a fraction."
    sited = {run.run_id for run in runs if run.run_id and run.site}
    split = any(run.run_id in sited for run in runs if not run.site)
    yield from site_doubts(table, (run.site for run in runs), split=split)
    known = {(run.site, run.run_id) for run in earlier}
    if recurring := [run.run_id for run in runs if run.run_id and (run.site, run.run_id) in known]:
        yield (
            f"{table}: {len(recurring)} run ids, such as {recurring[0]!r}, are in an earlier table too. "
            "They are read as separate runs."
        )
    for run in runs:
        ids = Counter(row.job.id for row in run.rows if row.job.id)
        if len(ids) < ids.total():
            yield f"{run.rows[0].origin}: warning: two jobs of this run have one id. Is a row there twice?"
            break
