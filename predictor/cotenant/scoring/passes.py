"""The two readings of a table, as tasks on its parts that can run here or on other machines."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import pyarrow as pa

from cotenant.engine.engine import Engine
from cotenant.errors import InputError
from cotenant.files import atomic_path
from cotenant.scoring.answers import Answers
from cotenant.scoring.index import Indexed, index_part
from cotenant.scoring.plan import Plan, Planner
from cotenant.scoring.summary import Summary
from cotenant.table.formats.part import Part
from cotenant.table.formats.writers import write_parquet
from cotenant.table.source import Layout, Source

Result = TypeVar("Result")
Task = Callable[[Answers], Iterator[Result]]
Advance = Callable[[int], object]
"""Called with the number of rows just done."""

# Equal groups are computed once among this many rows, whose scores take 100 MiB.
_ROWS_AHEAD = 2**19

CHANGED = "The table changed while it was being scored. Score a copy of it."


class Runner(Protocol):
    def run(self, tasks: Iterable[Task[Result]]) -> Iterator[Result]:
        """All that the tasks yield, in order."""
        ...


class LocalRunner:
    def __init__(self, engine: Engine) -> None:
        self._answers = Answers(engine)

    def run(self, tasks: Iterable[Task[Result]]) -> Iterator[Result]:
        for task in tasks:
            yield from task(self._answers)


class Planned:
    """A table after its first reading."""

    def __init__(self, source: Source, runner: Runner, advance: Advance) -> None:
        planner = Planner(source.name)
        self._parts, self._sizes = source.parts, Counter[int]()
        for batch in runner.run(
            partial(_index, *numbered, source.layout) for numbered in enumerate(source.parts)
        ):
            if len(batch.rows):
                planner.add(batch)
                self._sizes[batch.part] += len(batch.rows)
                advance(len(batch.rows))
        self._plan = planner.finish()
        self.rows, self.notices = len(self._plan), planner.notices

    def parts(self) -> Iterator[tuple[Part, Plan]]:
        """Each part that has rows, with its slice of the plan."""
        start = 0
        for number, size in self._sizes.items():
            yield (
                self._parts[number],
                self._plan if size == self.rows else self._plan.slice(start, start + size),
            )
            start += size


def _index(number: int, part: Part, layout: Layout, _: Answers) -> Iterator[Indexed]:
    return index_part(number, part, layout)


def score_part(
    part: Part, plan: Plan, schema: pa.Schema, answers: Answers
) -> Iterator[tuple[pa.RecordBatch, Summary]]:
    """The part's batches in the output's `schema`: columns of the table, and the scores."""
    start, ahead = 0, pa.record_batch([])
    for batch in part.batches():
        size = len(batch.cells)
        if start + size > len(plan):
            raise InputError(CHANGED)
        if len(ahead) < size:
            ahead = answers.predict(plan.slice(start, start + max(size, _ROWS_AHEAD)))
        scores, ahead = ahead.slice(0, size), ahead.slice(size)
        columns = [
            (scores if name in scores.schema.names else batch.cells).column(name) for name in schema.names
        ]
        yield pa.record_batch(columns, schema=schema), Summary.of(scores, batch.numbers, answers.warnings)
        start += size
    if start < len(plan):
        raise InputError(CHANGED)


def write_part(path: Path, part: Part, plan: Plan, schema: pa.Schema, answers: Answers) -> Iterator[Summary]:
    """Atomically, so that a task which is run again after its worker died does no harm."""
    summary = Summary()

    def batches() -> Iterator[pa.RecordBatch]:
        for batch, of_batch in score_part(part, plan, schema, answers):
            summary.add(of_batch)
            yield batch

    with atomic_path(path) as scratch:
        write_parquet(scratch, schema, batches())
    yield summary
