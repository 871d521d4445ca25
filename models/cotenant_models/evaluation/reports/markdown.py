"""Tables in Markdown, and the generated blocks of a page."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from cotenant.errors import InputError
from cotenant.files import write_atomically

Cell = str | int | float


def table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    def text(value: Cell) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.1f}"
        return f"{value:,}" if isinstance(value, int) else value

    lines = [header, ["---"] * len(header), *(list(map(text, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def rows_of(text: str) -> list[dict[str, str]]:
    """Of a text that is one table, by its headings."""
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def block(page: Path, name: str) -> str:
    """What stands between `<!-- NAME -->` and the next `<!-- end -->`."""
    return _found(page, page.read_text(encoding="utf-8"), name)[1].strip()


def rewrite_blocks(page: Path, blocks: Mapping[str, str]) -> None:
    text = page.read_text(encoding="utf-8")
    for name, content in blocks.items():
        start, end = _found(page, text, name).span(1)
        text = f"{text[:start]}{content}\n{text[end:]}"
    write_atomically(page, text.encode())


def _found(page: Path, text: str, name: str) -> re.Match[str]:
    if found := re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", text, flags=re.DOTALL):
        return found
    raise InputError(f"{page} has no block from <!-- {name} --> to <!-- end -->.")
