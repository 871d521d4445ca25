"""`nvidia-smi dmon` (cards) and `pmon` (processes). Their `mem` is a percentage; memory used is `fb`."""

import re
from collections.abc import Iterator

from cotenant.errors import InputError
from cotenant_datasets.logs.formats import HEAD_CHARACTERS, at_line
from cotenant_datasets.logs.samples import Sample, integer, number, timestamp

HEADER = re.compile(r"^[ \t]*#[ \t]*(date[ \t,]+)?(time[ \t,]+)?gpu[ \t,]", re.IGNORECASE | re.MULTILINE)


def recognizes(text: str) -> bool:
    return bool(HEADER.search(text[:HEAD_CHARACTERS]))


def read(text: str) -> Iterator[Sample]:
    fields: list[str] = []
    for line_number, line in enumerate(text.splitlines(), 1):
        cells = line.replace(",", " ").strip().removeprefix("#").split()
        if HEADER.match(line):
            fields = [cell.lower() for cell in cells]
        elif fields and cells and not line.lstrip().startswith("#"):
            with at_line(line_number):
                # Only the last column, the command, may have spaces.
                if len(cells) < len(fields) or (len(cells) > len(fields) and fields[-1] != "command"):
                    raise InputError(f"It has {len(cells)} values, but there are {len(fields)} columns.")
                record = dict(zip(fields, cells, strict=False))
                pid = integer(record.get("pid"))
                # pmon fills the line of an idle card with dashes.
                if pid is not None or "pid" not in record:
                    yield Sample(
                        time=timestamp(_date_and_time(record)),
                        gpu_index=integer(record["gpu"]),
                        pid=pid,
                        memory_mib=number(record.get("fb")),
                        utilization_pct=number(record.get("sm")),
                        is_activity=pid is not None,
                    )


def _date_and_time(record: dict[str, str]) -> str | None:
    if "date" not in record or "time" not in record:
        return None
    date = record["date"]
    return f"{date[:4]}-{date[4:6]}-{date[6:]} {record['time']}"
