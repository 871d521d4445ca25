"""Polling a card in the background, and summing up the readings of a span."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from cotenant.recording.nvml import ReadCard, Reading

POLL_INTERVAL_S = 0.1
# An empty card shows a few MiB in use.
IDLE_MEMORY_MIB = 32
# NVML's utilization looks back by up to this long.
UTILIZATION_PERIOD_S = 1.0


@dataclass(frozen=True)
class Usage:
    memory_mib: float | None = None
    """The peak."""
    utilization_pct: float | None = None
    """The mean."""
    process_memory_mib: tuple[tuple[int, float], ...] = ()
    """Each pid's peak."""
    process_count: int = 0
    """The most at one time."""


class Monitor:
    """Polls from its creation until `stop`. With no card it has no readings."""

    def __init__(self, read_card: ReadCard | None) -> None:
        self._readings: list[Reading] = []
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._poll, args=(read_card,), daemon=True)
        self._thread.start()

    def _poll(self, read_card: ReadCard | None) -> None:
        while read_card:
            self._readings.append(read_card())
            if self._stopped.wait(POLL_INTERVAL_S):
                return

    def stop(self) -> list[Reading]:
        self._stopped.set()
        self._thread.join()
        return self._readings


def usage_in(readings: Iterable[Reading], spans_s: Iterable[tuple[float, float]]) -> Usage:
    """Utilization counts only where its whole sampling period lies within a span."""
    readings, spans_s = list(readings), list(spans_s)
    inside = [
        (r, r.at_s - start_s) for start_s, end_s in spans_s for r in readings if start_s <= r.at_s <= end_s
    ]
    loads = [r.utilization_pct for r, age_s in inside if age_s >= UTILIZATION_PERIOD_S]
    known = [load for load in loads if load is not None]
    peaks: dict[int, float] = {}
    for reading, _ in inside:
        for pid, memory_mib in reading.processes.items():
            if memory_mib:
                peaks[pid] = max(peaks.get(pid, 0), memory_mib)
    return Usage(
        memory_mib=max((r.memory_mib for r, _ in inside if r.memory_mib), default=None),
        utilization_pct=round(fmean(known), 2) if known else None,
        process_memory_mib=tuple(peaks.items()),
        process_count=max((len(r.processes) for r, _ in inside), default=0),
    )
