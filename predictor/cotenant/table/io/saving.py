"""Writing a table batch by batch. The file appears whole or not at all."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cotenant.errors import InputError
from cotenant.files import atomic_path
from cotenant.table.io.csv import csv_header, csv_lines
from cotenant.table.io.json import holds_json, json_lines, plain

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
# Arrow's strings hold 2 GB, and a line may be long.
_LINES_AT_ONCE = 2**14
_BATCHES_BEHIND = 3


def format_of(path: Path) -> str:
    """The format that a new file's name asks for. Raises `InputError` if the file cannot be written."""
    if path.suffix.lower() not in FORMATS:
        raise InputError(
            f"Cannot tell which format to write to {path}. End its name in .csv, .jsonl or .parquet."
        )
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not path.absolute().parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    return FORMATS[path.suffix.lower()]


def write_batches(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    kind = format_of(path)
    with atomic_path(path) as scratch:
        if kind == "parquet":
            write_parquet(scratch, schema, batches)
            return
        delimiter = "\t" if kind == "tsv" else ","
        encode: Callable[[pa.RecordBatch], bytes] = (
            json_lines if kind == "jsonl" else lambda batch: csv_lines(batch, delimiter)
        )
        with scratch.open("wb") as file:
            if kind != "jsonl":
                file.write(csv_header(schema.names, delimiter))

            def write(batch: pa.RecordBatch) -> None:
                for start in range(0, len(batch), _LINES_AT_ONCE):
                    file.write(encode(batch.slice(start, _LINES_AT_ONCE)))

            _write_behind(write, batches)


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    stored = pa.schema(
        [field.remove_metadata() if holds_json(field) else field for field in schema], schema.metadata
    )
    with pq.ParquetWriter(path, stored) as writer:

        def write(batch: pa.RecordBatch) -> None:
            columns = [plain(column, field) for column, field in zip(batch.columns, schema, strict=True)]
            writer.write_batch(pa.record_batch(columns, schema=stored))

        _write_behind(write, batches)


def _write_behind(write: Callable[[pa.RecordBatch], None], batches: Iterable[pa.RecordBatch]) -> None:
    """Encoding costs as much as scoring, and Arrow does it without Python's lock, so it gets a thread."""
    waiting: deque[Future[None]] = deque()
    pool = ThreadPoolExecutor(1)
    try:
        for batch in batches:
            waiting.append(pool.submit(write, batch))
            if len(waiting) > _BATCHES_BEHIND:
                waiting.popleft().result()
        while waiting:
            waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
