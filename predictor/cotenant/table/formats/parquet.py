"""Reading a Parquet file, or a folder of them with `column=value` subfolders."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cotenant.errors import InputError
from cotenant.table.formats.part import BATCH_ROWS, Batch

_PART_ROWS = 4 * BATCH_ROWS
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class ParquetPart:
    """Consecutive row groups of one file."""

    path: Path
    row_groups: tuple[int, ...]
    rows_before: int
    partition: dict[str, str | None]
    """The values that the file's folders give."""
    schema: pa.Schema
    """The whole table's."""

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        schema = pa.schema([field for field in self.schema if columns is None or field.name in columns])
        start = self.rows_before + 1
        with _opened(self.path) as file:
            stored = [name for name in schema.names if name in file.schema_arrow.names]
            for group in file.iter_batches(BATCH_ROWS, self.row_groups, stored, use_threads=False):
                arrays = [
                    group.column(field.name).cast(field.type)
                    if field.name in stored
                    else pa.repeat(pa.scalar(self.partition.get(field.name), field.type), len(group))
                    for field in schema
                ]
                yield Batch(pa.record_batch(arrays, schema=schema), np.arange(len(group)) + start)
                start += len(group)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {str(error).strip()}") from None


def parquet_files(folder: Path) -> list[Path]:
    """The folder's data files, with `part-2` before `part-10`. Hidden ones, and `_*`, are not data."""
    files = [
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in (".parquet", ".parq", ".pq")
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def open_parquet(path: Path) -> tuple[pa.Schema, list[ParquetPart]]:
    files = parquet_files(path) if path.is_dir() else [path]
    if not files:
        raise InputError(
            f"The folder {path} has no Parquet files. Name a table's file, or a folder of Parquet."
        )
    schemas, pieces, rows = [], [], 0
    for member in files:
        folders = [part.partition("=") for part in member.relative_to(path).parent.parts if "=" in part]
        partition = {
            unquote(name): None if text == _NULL_PARTITION else unquote(text) for name, _, text in folders
        }
        with _opened(member) as file:
            schema = file.schema_arrow
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        if len(set(schema.names)) < len(schema):
            raise InputError(f"{member} has two columns of one name. Rename one.")
        for name in partition:
            schema = schema if name in schema.names else schema.append(pa.field(name, pa.string()))
        schemas.append(schema)
        groups: list[int] = []
        size = 0
        for group, group_size in enumerate(sizes):
            groups.append(group)
            size += group_size
            if size >= _PART_ROWS or group == len(sizes) - 1:
                pieces.append((member.absolute(), tuple(groups), rows, partition))
                groups, rows, size = [], rows + size, 0
    schema = schemas[0] if len(files) == 1 else _common_schema(schemas, path)
    return schema, [ParquetPart(*piece, schema) for piece in pieces]


def _common_schema(schemas: list[pa.Schema], folder: Path) -> pa.Schema:
    # One file's pandas metadata would misdescribe the whole, and a file may lack a column that another has.
    nullable = [pa.schema([field.with_nullable(True) for field in schema]) for schema in schemas]
    try:
        return pa.unify_schemas(nullable, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"The files in {folder} disagree on a column's type: {error}") from None
