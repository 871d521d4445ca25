"""Philly: when jobs were submitted to a cluster at Microsoft, and how long they ran. It names no models."""

from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cotenant_datasets.public.records import read_records
from cotenant_datasets.public.sources import source_named


class PhillyJob(NamedTuple):
    arrival_s: float
    """Since the first submission."""
    duration_s: float
    gpus: int


def read_philly(folder: Path) -> list[PhillyJob]:
    """In order of arrival, from a folder that `cotenant sources download` filled."""
    source_named("philly").check(folder)
    records = read_records(folder / "philly" / "philly.csv")
    # The file gives no zone; a fixed one keeps the gaps the same on every machine.
    times_s = [
        datetime.fromisoformat(record["timestamp"]).replace(tzinfo=UTC).timestamp() for record in records
    ]
    first_s = min(times_s)
    return sorted(
        PhillyJob(time_s - first_s, float(record["duration"]), int(record["num_gpus"]))
        for time_s, record in zip(times_s, records, strict=True)
    )
