"""Writing a table batch by batch. The file appears whole or not at all."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cotenant.errors import InputError
from cotenant.files import atomic_path
from cotenant.table.formats.json_lines import holds_json, plain
from cotenant.table.formats.text import as_text, guard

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
                file.write(encode(pa.record_batch([[name] for name in schema.names], names=schema.names)))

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


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _joined(pieces: Sequence[pa.Array | str]) -> bytes:
    """The rows' pieces end to end, and the rows likewise."""
    lines = pc.binary_join_element_wise(*pieces, "", null_handling="replace")
    _, offsets, data = lines.buffers()
    return bytes(data[: np.frombuffer(offsets, np.int32)[len(lines)]])


def csv_lines(batch: pa.RecordBatch, delimiter: str, ending: str = "\n") -> bytes:
    pieces: list[pa.Array | str] = []
    for column, field in zip(batch.columns, batch.schema, strict=True):
        text = as_text(plain(column, field))
        if not _is_number(field.type):
            text = guard(text)
            # Any usual delimiter gets quotes, since a spreadsheet may split on another than ours.
            needs_quotes = pc.match_substring_regex(text, r'[",;|\t\r\n]')
            if pc.any(needs_quotes).as_py():
                in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
                text = pc.if_else(needs_quotes, in_quotes, text)
        pieces += [text, delimiter]
    return _joined([*pieces[:-1], ending])


def json_lines(batch: pa.RecordBatch) -> bytes:
    pieces: list[pa.Array | str] = []
    for column, field in zip(batch.columns, batch.schema, strict=True):
        name = json.dumps(field.name, ensure_ascii=False)
        values = column if holds_json(field) else _json_values(column)
        pieces += [f"{', ' if pieces else '{'}{name}: ", values.fill_null("null")]
    return _joined([*pieces, "}\n"])


def _json_values(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _json_values(column.dictionary).take(column.indices)
    text = as_text(column)
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column.cast(pa.float64())), text, None)
    if _is_number(column.type) or pa.types.is_boolean(column.type) or pa.types.is_nested(column.type):
        return text
    if not pc.any(pc.match_substring_regex(text, r'["\\\x00-\x1f]')).as_py():
        return pc.binary_join_element_wise('"', text, '"', "")
    encoded = pc.dictionary_encode(text)
    escaped = [json.dumps(cell, ensure_ascii=False) for cell in encoded.dictionary.to_pylist()]
    return pa.array(escaped, pa.string()).take(encoded.indices)
