"""Opening a text file, and cells as text."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cotenant.errors import InputError, quoted

COMMENTS = ("#", "//", "```")
"""How a line starts that is no row."""

_ENCODINGS = (
    *("utf-8", "utf-8-sig", "cp1252"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
_SAMPLE_BYTES = 2**16
# What a spreadsheet takes for the start of a formula, with the full-width forms.
_FORMULA = r"(?:[\t\r]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
_SIGNED_NUMBER = r"^[+-](?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d+)?$"


@contextmanager
def _unzipped(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as raw:
        try:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # type: ignore[misc]
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is a damaged gzip file: {error}.") from None


def encoding_of(path: Path) -> str:
    """A table may be plain ASCII for a gigabyte, so the sample begins with the first block that is not."""
    import chardet  # slow to load, and Parquet has no use for it

    with _unzipped(path) as file:
        blocks = iter(partial(file.read, _SAMPLE_BYTES), b"")
        first = next(blocks, b"")
        sample = next((block for block in blocks if not block.isascii()), first) if first.isascii() else first
        sample += next(blocks, b"")
    found = chardet.detect(
        sample,
        max_bytes=_SAMPLE_BYTES + 4,  # with the rest of a character that the block cut
        include_encodings=_ENCODINGS,
        no_match_encoding="utf-8",
        compat_names=False,
    )
    encoding = found["encoding"] or "utf-8"
    if encoding == "cp1252" and not sample.decode("utf-8", "ignore").isascii():
        raise InputError(f"{path} mixes UTF-8 with another encoding. Save it in one, or give --encoding.")
    return encoding


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file may be gzipped. Its lines keep their endings."""
    with _unzipped(path) as file:
        try:
            text = io.TextIOWrapper(file, encoding, newline="")
        except (LookupError, ValueError):
            raise InputError(
                f"{quoted(encoding)} is no encoding. Name one such as utf-8 or cp1250."
            ) from None
        try:
            yield text
        except UnicodeError as error:
            place = ""
            if isinstance(error, UnicodeDecodeError):
                place = f" at {error.object[max(0, error.start - 20) : error.end + 5]!r}"
            raise InputError(
                f"{path} is not {encoding} text{place}. Name its encoding in --encoding, or save it as UTF-8."
            ) from None


def as_text(array: pa.Array) -> pa.Array:
    """Cells of any type as strings; lists and structs as JSON."""
    if pa.types.is_dictionary(array.type):
        return as_text(array.dictionary).take(array.indices)
    with suppress(pa.ArrowException):
        if not pa.types.is_nested(array.type):
            return array.cast(pa.string())
    cells = array.to_pylist()
    return pa.array([None if cell is None else _text(cell) for cell in cells], pa.string())


def _text(cell: object) -> str:
    if isinstance(cell, list | dict):
        return json.dumps(cell, default=_text, ensure_ascii=False)
    return cell.hex() if isinstance(cell, bytes) else str(cell)


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def joined(pieces: Sequence[pa.Array | str]) -> bytes:
    """The rows' pieces end to end, and the rows likewise."""
    lines = pc.binary_join_element_wise(*pieces, "", null_handling="replace")
    _, offsets, data = lines.buffers()
    return bytes(data[: np.frombuffer(offsets, np.int32)[len(lines)]])


def guard(text: pa.Array) -> pa.Array:
    """Put an apostrophe before what a spreadsheet would run as a formula. Signed numbers stay numbers."""
    risky = pc.match_substring_regex(text, f"^{_FORMULA}")
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _SIGNED_NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)


def unguard(text: pa.Array) -> pa.Array:
    """Undo `guard`, and the same apostrophe that people put before digits to keep them as text."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, rf"^'({_FORMULA}|\d)", r"\1")
