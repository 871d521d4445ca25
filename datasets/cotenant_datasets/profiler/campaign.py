"""Working through a plan: every job alone, then the groups, each appended to the table as it ends."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from cotenant.errors import InputError
from cotenant.schemas.quantities import MEMORY, QUANTITIES, Solo
from cotenant.table.reading import read_runs
from cotenant.table.runs import Row, Run
from cotenant.table.writing import append_runs
from cotenant_datasets.profiler.plan import PlannedJob, ProfilingPlan, run_id_of
from cotenant_datasets.profiler.processes import RunFailedError
from cotenant_datasets.profiler.sampling import MOST_CANDIDATES, even_groups, group_count


@dataclass(frozen=True)
class Selection:
    """Which runs of a plan to make."""

    group_sizes: tuple[int, ...] = ()
    """Of the groups to form from the plan's jobs, beside those that it names."""
    budget: int | None = None
    """How many runs in all, those of one job included."""
    seed: int = 0

    def check(self, plan: ProfilingPlan) -> None:
        job_count = len(plan.jobs)
        if self.budget is not None and self.budget < job_count:
            raise InputError(
                f"Each of the {job_count} jobs first runs alone, so --budget must be at least {job_count}."
            )
        most = max((group_count(job_count, size) for size in self.group_sizes), default=0)
        if self.budget is None and most > MOST_CANDIDATES:
            raise InputError(f"These jobs form more than {MOST_CANDIDATES:,} groups. Give a --budget.")

    def groups(self, plan: ProfilingPlan, usable: list[int]) -> list[tuple[int, ...]]:
        """Only the `usable` jobs take part."""
        named = [group for group in plan.groups if set(group) <= set(usable)]
        models = [plan.jobs[position].job.model for position in usable]
        formed = (
            tuple(usable[member] for member in group)
            for group in even_groups(models, self.group_sizes, seed=self.seed)
        )
        chosen = itertools.chain(named, (group for group in formed if group not in named))
        return list(itertools.islice(chosen, self.budget and self.budget - len(plan.jobs)))


@dataclass(frozen=True)
class Outcome:
    number: int
    total: int
    jobs: list[PlannedJob]
    run: Run | None = None
    was_recorded: bool = False
    """Whether the table had it already."""
    failure: str | None = None


@dataclass(frozen=True)
class Campaign:
    plan: ProfilingPlan
    selection: Selection
    table: Path
    gpu: str
    sharing: str
    site: str | None
    measure: Callable[[list[PlannedJob]], Run]

    def outcomes(self) -> Iterator[Outcome]:
        recorded, count = self._recorded(), len(self.plan.jobs)
        total = count + len(self.selection.groups(self.plan, list(range(count))))
        alone: dict[int, Row] = {}
        for position, job in enumerate(self.plan.jobs):
            outcome = self._obtain(Outcome(position + 1, total, [job]), recorded, [])
            if outcome.run and outcome.run.status == "ok":
                alone[position] = outcome.run.rows[0]
            yield outcome
        groups = self.selection.groups(self.plan, list(alone))
        for number, group in enumerate(groups, count + 1):
            outcome = Outcome(number, count + len(groups), [self.plan.jobs[member] for member in group])
            yield self._obtain(outcome, recorded, [alone[member] for member in group])

    def _recorded(self) -> dict[str | None, Run]:
        if not self.table.exists() or not self.table.stat().st_size:
            return {}
        reading = read_runs(self.table)
        if reading.problems:
            raise InputError(f"{reading.problems[0]} Mend that row, or choose another --out.")
        return {run.run_id: run for run in reading.runs if run.site == self.site}

    def _obtain(self, outcome: Outcome, recorded: dict[str | None, Run], alone: list[Row]) -> Outcome:
        run_id = run_id_of(outcome.jobs, self.gpu, self.sharing)
        if run_id in recorded:
            return replace(outcome, run=recorded[run_id], was_recorded=True)
        try:
            run = replace(self.measure(outcome.jobs), run_id=run_id, site=self.site)
        except RunFailedError as error:
            return replace(outcome, failure=str(error))
        if alone:
            run = replace(run, rows=tuple(map(_with_solo, run.rows, alone)))
        append_runs([run], self.table)
        return replace(outcome, run=run)


def _with_solo(row: Row, alone: Row) -> Row:
    values = {quantity.field: getattr(alone, quantity.field) for quantity in QUANTITIES}
    if alone.memory_kind != "device":
        del values[MEMORY.field]
    return replace(row, job=row.job.model_copy(update={"solo": Solo(**values)}))
