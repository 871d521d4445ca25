"""`nvidia-smi --query-gpu` and `--query-compute-apps`, with `--format=csv`."""

import csv
import re
from collections.abc import Iterator

from cotenant.errors import InputError
from cotenant_datasets.logs.formats import HEAD_CHARACTERS, at_line
from cotenant_datasets.logs.samples import Sample, integer, mebibytes, number, text_or_none, timestamp

# nvidia-smi takes two spellings of most fields. `hostname` is what people add when they gather logs.
SYNONYMS = {
    "gpu_uuid": "uuid",
    "gpu_bus_id": "pci.bus_id",
    "used_gpu_memory": "used_memory",
    "hostname": "host",
}
MEASUREMENTS = {"memory.used", "utilization.gpu", "used_memory"}
DELIMITERS = ",;\t"
# What nvidia-smi prints in place of a row when it cannot reach a card.
COMPLAINT = re.compile(r"No running|No devices|Unable to|Failed to|NVIDIA-SMI has|\^C", re.IGNORECASE)


def recognizes(text: str) -> bool:
    return any(_header(line) for line in text[:HEAD_CHARACTERS].splitlines())


def read(text: str, columns: str | None = None) -> Iterator[Sample]:
    """`columns` is the query of a log that was written with `noheader`."""
    header = None if columns is None else _header(columns)
    if columns is not None and header is None:
        raise InputError("--columns names none of memory.used, utilization.gpu and used_memory.")
    for line_number, line in enumerate(text.splitlines(), 1):
        # A loop around nvidia-smi repeats the header, and a restart may change it.
        if found := _header(line):
            header = found
        elif header and line.strip(f'{DELIMITERS} "') and not COMPLAINT.match(line.strip()):
            with at_line(line_number):
                if sample := _sample(_record(line, *header)):
                    yield sample


def _header(line: str) -> tuple[list[str], str] | None:
    if "--query" not in line and re.search("memory|utilization", line, re.IGNORECASE):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            names = [cell.partition("[")[0].strip().lower() for cell in _cells(line, delimiter)]
            fields = [SYNONYMS.get(name, name) for name in names]
            if MEASUREMENTS.intersection(fields):
                return fields, delimiter
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"This is not CSV: {error}.") from None


def _record(line: str, fields: list[str], delimiter: str) -> dict[str, str]:
    cells = _cells(line, delimiter)
    extra = len(cells) - len(fields)
    if extra > 0 and not "".join(cells[len(fields) :]).strip():
        del cells[len(fields) :]
    elif extra > 0 and "process_name" in fields:
        # nvidia-smi does not quote a command that has commas in it.
        at = fields.index("process_name")
        del cells[at + 1 : at + 1 + extra]
    if len(cells) != len(fields):
        raise InputError(f"It has {len(cells)} values, but there are {len(fields)} columns.")
    return dict(zip(fields, cells, strict=True))


def _sample(record: dict[str, str]) -> Sample | None:
    per_process = "used_memory" in record
    if per_process and "pid" not in record:
        raise InputError("Memory per process is of no use without the process. Add pid to the query.")
    pid = integer(record.get("pid"))
    if per_process and pid is None:
        return None
    # In a query of processes, `name` is the process; the card is `gpu_name`.
    return Sample(
        time=timestamp(record.get("timestamp")),
        host=text_or_none(record.get("host")),
        gpu_index=integer(record.get("index")),
        gpu_uuid=text_or_none(record.get("uuid")),
        bus_id=text_or_none(record.get("pci.bus_id")),
        gpu=text_or_none(record.get("gpu_name") or (None if per_process else record.get("name"))),
        pid=pid if per_process else None,
        memory_mib=mebibytes(record.get("used_memory" if per_process else "memory.used")),
        total_memory_mib=mebibytes(record.get("memory.total")),
        utilization_pct=None if per_process else number(record.get("utilization.gpu")),
        mig_enabled=record.get("mig.mode.current", "").strip().lower() == "enabled",
    )
