"""Opening a text file, and cells as text."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cotenant.errors import InputError, quoted

COMMENTS = ("#", "//", "```")
"""How a line starts that is no row."""

_WINDOWS_1252 = "cotenant.windows_1252"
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
    """UTF-8, -16 or -32, by the first bytes."""
    with _unzipped(path) as file:
        return json.detect_encoding(file.read(4))


def _as_windows_1252(error: Any) -> tuple[str, int]:
    """The table format takes what Excel saves on Windows, and rows of it that were pasted into UTF-8."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS_1252, _as_windows_1252)


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file may be gzipped. Its lines keep their endings."""
    with _unzipped(path) as file:
        try:
            text = io.TextIOWrapper(
                file, encoding, _WINDOWS_1252 if encoding.startswith("utf-8") else None, newline=""
            )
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
