"""Writing runs to a table, and adding runs to one so that a crash leaves the earlier rows whole."""

import io
import os
import shutil
import sys
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cotenant.errors import InputError, quoted
from cotenant.files import atomic_path
from cotenant.schemas.request import Device, Job
from cotenant.table.cells import clean_text
from cotenant.table.columns import COLUMNS, RowFacts, RunFacts, flatten
from cotenant.table.formats.delimited import DelimitedFile
from cotenant.table.formats.json_lines import JsonFile
from cotenant.table.formats.text import as_text, open_text
from cotenant.table.formats.writers import csv_lines, format_of, json_lines, write_batches
from cotenant.table.runs import Run
from cotenant.table.source import Source, open_table

_ALWAYS_WRITTEN = ("run_id", "gpu", "model", "batch_size")


def write_runs(runs: Iterable[Run], path: str | os.PathLike[str]) -> None:
    """Replace the file, in the format that its name ends in. A column that no row fills is left out."""
    batch = _to_batch(list(runs), taken=set())
    write_batches(Path(path), batch.schema, [batch])


def append_runs(runs: Iterable[Run], path: str | os.PathLike[str]) -> None:
    """Add runs to a table, or start it. The file is replaced whole, and writers take turns."""
    runs, path = list(runs), Path(path).resolve()
    format_of(path)
    with _turn_in(path.parent):
        if not path.exists() or not path.stat().st_size:
            write_runs(runs, path)
            return
        source = open_table(path)
        batch = _to_batch(runs, taken=_run_keys(source))
        if not len(batch):
            return
        headings = {name: found[0] for name, found in source.layout.header.paths.items() if len(found) == 1}
        batch = batch.rename_columns([headings.get(name, name) for name in batch.schema.names])
        part = source.parts[0] if source.parts else None
        with atomic_path(path) as scratch:
            if isinstance(part, DelimitedFile):
                _append_csv(part, batch, scratch, decimal_comma=source.layout.marks.get(",", False))
            elif isinstance(part, JsonFile):
                _append_json(path, batch, scratch)
            else:
                _append_parquet(path, batch, scratch)
            shutil.copymode(path, scratch)


@contextmanager
def _turn_in(folder: Path) -> Iterator[None]:
    """The folder holds the lock: the file is replaced, and a lock file would be left behind."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems cannot lock a folder.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _run_keys(source: Source) -> set[tuple[str | None, str | None]]:
    keys: set[tuple[str | None, str | None]] = set()
    for batch in source.batches():
        sites, run_ids = (
            clean_text(source.layout.raw(batch, name)).to_pylist() for name in ("site", "run_id")
        )
        keys.update(zip(sites, run_ids, strict=True))
    return keys


def _to_batch(runs: list[Run], *, taken: set[tuple[str | None, str | None]]) -> pa.RecordBatch:
    for (site, run_id), count in Counter((run.site, run.run_id) for run in runs if run.run_id).items():
        if count > 1 or (site, run_id) in taken:
            raise InputError(
                f"Two runs have the run_id {quoted(run_id)}, and would be read as one. Change one."
            )
    rows = []
    for run in runs:
        written_id = run.run_id or (uuid.uuid4().hex[:16] if len(run.rows) > 1 else None)
        shared = {**flatten(Device, run), **flatten(RunFacts, run), "run_id": written_id}
        rows += [row.other | shared | flatten(Job, row.job) | flatten(RowFacts, row) for row in run.rows]
    names = dict.fromkeys(["run_id", *COLUMNS, *(name for row in rows for name in row)])
    columns = {name: [row.get(name) for row in rows] for name in names}
    return pa.record_batch(
        {
            name: _array(values)
            for name, values in columns.items()
            if name in _ALWAYS_WRITTEN or any(value is not None for value in values)
        }
    )


def _array(values: list[Any]) -> pa.Array:
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(values)
        if array.null_count < len(array):
            return array
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _append_csv(file: DelimitedFile, batch: pa.RecordBatch, scratch: Path, *, decimal_comma: bool) -> None:
    """Keeps the file's title rows, delimiter, decimal mark and encoding."""
    with open_text(file.path) as text:
        lines, encoding = text.readlines(), text.encoding
    ending = "\r\n" if lines[0].endswith("\r\n") else "\n"
    added = [name for name in batch.schema.names if name not in file.names]
    names = [*file.names, *[None] * (file.width - len(file.names)), *added]
    head, body = lines[: file.header_line], lines[file.header_line :]
    if added:
        padding = file.delimiter * (file.width - 1 - head[-1].count(file.delimiter))
        new_headings = csv_lines(pa.record_batch([[name] for name in added], names=added), file.delimiter)
        head[-1] = head[-1].rstrip("\r\n") + padding + file.delimiter + new_headings.decode()[:-1] + ending
    if added or file.trimmed:
        rows, body = file.records(body, io.StringIO()), []
        for cells, taken, _ in rows:
            is_whole = len(cells) >= len(file.names) or (file.trimmed and len(cells) > 1)
            padding = file.delimiter * max(len(names) - len(cells), len(added)) if is_whole else ""
            body.append("".join(taken).rstrip("\r\n") + padding + ending)
    columns = []
    for name in names:
        column = batch.column(name) if name in batch.schema.names else pa.nulls(len(batch), pa.string())
        if pa.types.is_floating(column.type):
            column = _decimals(as_text(column), comma=decimal_comma, delimiter=file.delimiter)
        columns.append(column)
    earlier = "".join(head + body)
    new = csv_lines(pa.record_batch(columns, names=[name or "" for name in names]), file.delimiter, ending)
    scratch.write_bytes(
        (earlier + ("" if earlier.endswith(("\n", "\r")) else ending) + new.decode()).encode(encoding)
    )


def _decimals(text: pa.Array, *, comma: bool, delimiter: str) -> pa.Array:
    if delimiter == ";":
        # A fourth decimal tells 1.234 from a thousand.
        text = pc.replace_substring_regex(text, r"(\.\d{3})$", r"\10")
    return pc.replace_substring(text, ".", ",") if comma else text


def _append_json(path: Path, batch: pa.RecordBatch, scratch: Path) -> None:
    with open_text(path) as text:
        earlier, encoding = text.read(), text.encoding
    if earlier.lstrip().startswith("["):
        raise InputError(f"{path} is one JSON array. To add rows, save it with one object on each line.")
    scratch.write_bytes((earlier.rstrip("\n") + "\n" + json_lines(batch).decode()).encode(encoding))


def _append_parquet(path: Path, batch: pa.RecordBatch, scratch: Path) -> None:
    with pq.ParquetFile(path) as file:
        tables = [file.read().replace_schema_metadata(), pa.table(batch)]
    for name in set(tables[0].column_names) & set(tables[1].column_names):
        try:
            pa.unify_schemas([table.select([name]).schema for table in tables], promote_options="permissive")
        except pa.ArrowException:
            tables = [
                table.set_column(table.column_names.index(name), name, as_text(table[name].combine_chunks()))
                for table in tables
            ]
    pq.write_table(pa.concat_tables(tables, promote_options="permissive"), scratch)
