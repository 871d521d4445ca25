"""Text files in the encodings that people save them in, and cells as text."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from cotenant.errors import InputError

COMMENTS = ("#", "//", "```")
"""How a line starts that is no row."""

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# What a spreadsheet takes for the start of a formula, with the full-width forms.
_FORMULA = r"(?:[\t\r]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
_SIGNED_NUMBER = r"^[+-](?:\d+[.,]?\d*|\.\d+)(?:[eE][+-]?\d+)?$"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Deciding byte by byte needs no pass over the file, and copes with rows pasted from another encoding.
codecs.register_error("cotenant.windows_1252", _as_windows_1252)


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if start.count(0) > len(start) / 4:
        return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    return "utf-8"


@contextmanager
def open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """UTF-8, -16 or -32, perhaps gzipped. Bytes that are not UTF-8 are read as Windows-1252."""
    with path.open("rb") as raw:
        try:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            encoding = _encoding(file.peek(256)[:256])
            errors = "cotenant.windows_1252" if encoding.startswith("utf-8") else "replace"
            with io.TextIOWrapper(file, encoding, errors, newline="") as text:
                yield text
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is a damaged gzip file: {error}.") from None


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
