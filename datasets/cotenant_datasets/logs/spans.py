"""Cutting a card's time into spans in which the same jobs share it."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import pairwise

from cotenant_datasets.logs.cards import LoggedGpu
from cotenant_datasets.logs.clock import Clock
from cotenant_datasets.logs.job_list import Entry
from cotenant_datasets.logs.samples import Sample


@dataclass
class Span:
    entries: list[Entry]
    start_s: float
    end_s: float
    samples: list[Sample]


def cut_spans(card: LoggedGpu, clock: Clock, *, skip_s: float, notices: list[str]) -> list[Span]:
    """`skip_s` leaves out the readings just after each change, while jobs start up."""
    timed = sorted(((clock.seconds(s.time), s) for s in card.samples if s.time), key=lambda pair: pair[0])
    times = [at for at, _ in timed]
    lives = {entry: _life(entry, timed, clock) for entry in card.entries}
    spans = [
        Span(running, start_s, end_s, [])
        for start_s, end_s in pairwise(sorted({at for life in lives.values() for at in life}))
        if (
            running := [entry for entry, (first, last) in lives.items() if first <= start_s and end_s <= last]
        )
    ]
    starts = {span.start_s for span in spans}
    for span in spans:
        from_s = (span.start_s if math.isfinite(span.start_s) else min(times, default=0)) + skip_s
        # A reading on a boundary belongs to the span that starts there.
        stop = (bisect_left if span.end_s in starts else bisect_right)(times, span.end_s)
        span.samples = [sample for _, sample in timed[bisect_left(times, from_s) : stop]]
    if untimed := [sample for sample in card.samples if not sample.time]:
        if len(spans) == 1:
            spans[0].samples += untimed
        else:
            notices.append(
                f"{card.entries[0].row.origin}: the jobs on this card change over time, so "
                f"{len(untimed)} readings with no time were skipped. Import each run with its own log."
            )
    return spans


def _life(entry: Entry, timed: list[tuple[float, Sample]], clock: Clock) -> tuple[float, float]:
    """With no start or end, a job lasts as long as its process or pod is in the logs, or else throughout."""
    holders = () if entry.start and entry.end else {entry.pid, entry.pod} - {None}
    seen = [at for at, sample in timed if sample.pid in holders or sample.pod in holders] if holders else []
    start_s = clock.seconds(entry.start) if entry.start else math.floor(seen[0]) if seen else -math.inf
    end_s = clock.seconds(entry.end) if entry.end else math.floor(seen[-1]) + 1 if seen else math.inf
    if end_s <= start_s:
        raise entry.error("Its end is not after its start. Give both with the date and the time of day.")
    return start_s, end_s
