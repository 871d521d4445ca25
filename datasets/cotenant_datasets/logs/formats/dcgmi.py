"""`dcgmi dmon`: short field names, ratios from 0 to 1, and no times."""

import re
from collections.abc import Iterator

from cotenant.errors import InputError
from cotenant_datasets.logs.formats import HEAD_CHARACTERS, at_line
from cotenant_datasets.logs.samples import Sample, number

HEADER = re.compile(r"^[ \t]*#[ \t]*Entity\b", re.IGNORECASE | re.MULTILINE)
# The lines of MIG instances (`GPU-I 3`) do not say which card they are on.
CARD = re.compile(r"\s*GPU\s+(\d{1,4})\s(.*)")


def recognizes(text: str) -> bool:
    return bool(HEADER.search(text[:HEAD_CHARACTERS]))


def read(text: str) -> Iterator[Sample]:
    fields: list[str] = []
    for line_number, line in enumerate(text.splitlines(), 1):
        if header := HEADER.match(line):
            fields = line[header.end() :].upper().split()
        elif fields and (card := CARD.match(line)):
            with at_line(line_number):
                cells = card[2].split()
                if len(cells) != len(fields):
                    raise InputError(f"It has {len(cells)} values, but there are {len(fields)} columns.")
                record = dict(zip(fields, cells, strict=True))
                percent, ratio = number(record.get("GPUTL")), number(record.get("GRACT"))
                yield Sample(
                    gpu_index=int(card[1]),
                    memory_mib=number(record.get("FBUSD")),
                    utilization_pct=100 * ratio if percent is None and ratio is not None else percent,
                )
