"""The runs of a user's tables that can be compared with predictions, and an account of all the others."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cotenant.bundle.format import ModelCard
from cotenant.engine.engine import Engine
from cotenant.errors import InputError
from cotenant.schemas.quantities import Solo
from cotenant.table.reading import read_runs
from cotenant.table.runs import Row, Run
from cotenant_models.training.groups import with_solo_from, without_solo


@dataclass
class Measured:
    runs: list[Run]
    problems: list[str]
    """A line for each row that is wrong, or that was left out with one that is."""
    notices: list[str]


def read_measured(tables: Sequence[Path], engine: Engine, *, site: str | None = None) -> Measured:
    """`site` is for the rows that name none."""
    for position, table in enumerate(tables):
        if table.exists() and any(other.samefile(table) for other in tables[:position] if other.exists()):
            raise InputError(f"{table} is given twice.")
    reading = read_runs(tables, catalog=engine.catalog)
    measured = Measured([], [str(problem) for problem in reading.problems], reading.notices)
    idle: dict[str, list[Run]] = {}
    for run in reading.runs:
        run = replace(run, site=run.site or (site or "").strip() or None)
        if run.status == "failed":
            idle.setdefault("failed for an unknown cause", []).append(run)
        elif not _has_measurement(run):
            idle.setdefault("have no measurement", []).append(run)
        elif refusals := list(_refusals(engine, run)):
            measured.problems += refusals
        else:
            measured.runs.append(run)
    for cause, runs in idle.items():
        measured.notices.append(
            f"Runs that {cause} are left out: {len(runs)}, from {runs[0].rows[0].origin}."
        )
    return measured


def is_parallel(run: Run) -> bool:
    return any(sum(row.job.placement or [1]) > 1 for row in run.rows)


def completed(runs: Sequence[Run]) -> list[Run]:
    """Each run in one form, with the solo values that other runs give for its jobs."""
    runs = [replace(run, rows=tuple(map(_plain, run.rows))) for run in runs]
    lone = [_own_load(run) for run in runs if len(run.rows) == 1]

    def filled(*timed_loader: bool) -> list[Run]:
        usable = (r for r in lone if r.rows[0].timed_loader in timed_loader or not r.rows[0].step_time_ms)
        return with_solo_from(usable, runs)

    def chosen(without_loader: Row, with_loader: Row, with_either: Row) -> Row:
        """A slowdown is a ratio of two times that were taken in the same way."""
        row = with_either
        if row.step_time_ms:
            row = with_loader if row.timed_loader else without_loader
        return replace(row, job=without_solo(row.job)) if row.job.solo == Solo() else row

    forms = zip(filled(False), filled(True), filled(False, True), strict=True)
    return [replace(a, rows=tuple(map(chosen, a.rows, b.rows, c.rows))) for a, b, c in forms]


def rows_by_table(runs: Sequence[Run]) -> Counter[str]:
    """By the file's name alone: a bundle is passed on, and should not show its maker's folders."""
    origins = (row.origin or "runs, row" for run in runs for row in run.rows)
    return Counter(Path(origin.rpartition(", row")[0]).name for origin in origins)


def reuse_warnings(card: ModelCard, runs: Sequence[Run]) -> list[str]:
    trained_on = {source.name for source in card.sources}
    return [
        f"warning: bundle {card.version} was trained on a table named {name}. Those runs flatter it."
        for name in rows_by_table(runs)
        if name in trained_on
    ]


def _plain(row: Row) -> Row:
    job = row.job.model_copy(update={"placement": None}) if row.job.placement == [1] else row.job
    # A stated ceiling already describes the loader.
    return replace(row, job=job, timed_loader=row.timed_loader and job.loader_samples_per_s is None)


def _own_load(run: Run) -> Run:
    """The card's memory is a lone job's only when nothing else is on the card."""
    return replace(run, device_memory_mib=None) if run.background and run.background.memory_mib else run


def _has_measurement(run: Run) -> bool:
    values = [run.device_memory_mib, run.device_utilization_pct]
    for row in run.rows:
        values += [row.step_time_ms, row.memory_mib, row.utilization_pct]
    return run.status == "oom" or any(value is not None for value in values)


def _refusals(engine: Engine, run: Run) -> Iterator[str]:
    platform = engine.platform(run.gpu, run.sharing, run.site)
    causes = {}
    for position, row in enumerate(run.rows):
        try:
            engine.profile(row.job, platform, timed_loader=row.timed_loader, interconnect=run.interconnect)
        except InputError as error:
            column = "_".join(map(str, error.detail[0]["loc"]))
            causes[position] = f"{f', column {column}' if column else ''}: {error.detail[0]['msg']}"
    if causes:
        with_it = f": Left out with {run.rows[min(causes)].origin}, which is in the same run."
        yield from (f"{row.origin}{causes.get(at, with_it)}" for at, row in enumerate(run.rows))
