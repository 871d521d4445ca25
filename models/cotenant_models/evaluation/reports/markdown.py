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


def rewrite_blocks(page: Path, blocks: Mapping[str, str]) -> None:
    """Replaces what stands between each `<!-- NAME -->` and the next `<!-- end -->`."""
    text = page.read_text(encoding="utf-8")
    for name, block in blocks.items():
        found = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", text, flags=re.DOTALL)
        if not found:
            raise InputError(f"{page} has no block from <!-- {name} --> to <!-- end -->.")
        text = f"{text[: found.start(1)]}{block}\n{text[found.end(1) :]}"
    write_atomically(page, text.encode())
