"""The predictions for a slice of a plan. Each distinct job, and each distinct group, is computed once."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from cotenant.cache import BoundedCache
from cotenant.costs.amount import Floats
from cotenant.engine.engine import Engine
from cotenant.errors import InputError, quoted
from cotenant.model.platform import Platform
from cotenant.schemas.base import parse
from cotenant.schemas.interconnect import Interconnect
from cotenant.schemas.reply import Notice
from cotenant.schemas.request import Device, Job
from cotenant.scoring.codes import Codes, Integers, distinct, encode
from cotenant.scoring.index import Fields
from cotenant.scoring.plan import Plan
from cotenant.scoring.sheet import Sheet
from cotenant.table.columns import ENDS, PLACED_QUANTITIES, QUANTITIES, nest

_ROWS_AT_ONCE = 4096
_CACHED_PROFILES = 2**17

Found = TypeVar("Found")


class _Conditions(NamedTuple):
    platform: Platform
    interconnect: Interconnect | None


class _Profile(NamedTuple):
    values: Floats
    bottleneck: str
    notices: tuple[Notice, ...]
    placed: tuple[float, ...] | None
    """The figures of `PLACED_QUANTITIES`, for a job with a placement."""


class _Runs(NamedTuple):
    """Runs of one size. Each array has a row for each run."""

    members: Integers
    """[runs, jobs]: places in the plan's rows."""
    background: Floats
    conditions: Codes
    profiles: Codes
    """[runs, jobs]"""

    def sound(self, sheet: Sheet) -> "_Runs":
        keep = ~sheet.fault[self.members].any(axis=1)
        return self if keep.all() else _Runs._make(array[keep] for array in self)


class Answers:
    """One for each table: it keeps more profiles than the engine does, and less of each."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._profiles: BoundedCache[_Profile | str] = BoundedCache(_CACHED_PROFILES)
        self.warnings: dict[str, str] = {}
        """The first message under each warning's code."""

    def predict(self, plan: Plan) -> pa.RecordBatch:
        sheet = Sheet(plan)
        sizes = np.diff(plan.starts)
        for size in np.flatnonzero(np.bincount(sizes)):
            self._predict_runs(sheet, plan.starts[:-1][sizes == size, None] + np.arange(size))
        for notices in sheet.notices.values():
            for code, message in notices:
                self.warnings.setdefault(code, message)
        return sheet.batch()

    def _predict_runs(self, sheet: Sheet, members: Integers) -> None:
        rows, size = sheet.plan.rows, members.shape[1]
        codes, examples = distinct(rows.device[members].T, len(members))
        devices = rows.device[members[examples]].tolist()
        found = [self._conditions([rows.devices[code] for code in run]) for run in devices]
        conditions, codes = _sorted_out(sheet, members, found, codes[:, None])
        runs = _Runs(members, sheet.background(members), codes[:, 0], rows.job[members]).sound(sheet)

        job, where = runs.profiles.ravel(), np.repeat(runs.conditions, size)
        codes, examples = distinct([job, where], len(job))
        questions = zip(job[examples].tolist(), where[examples].tolist(), strict=True)
        made = [self._profile(rows.jobs[code], conditions[at]) for code, at in questions]
        profiles, codes = _sorted_out(sheet, runs.members, made, codes.reshape(-1, size))
        runs = runs._replace(profiles=codes).sound(sheet)
        if len(runs.members):
            self._predict_groups(sheet, runs, np.array([profile.values for profile in profiles]))
            _describe(sheet, runs, conditions, profiles)

    def _predict_groups(self, sheet: Sheet, runs: _Runs, values: Floats) -> None:
        count, size = runs.members.shape
        loads = [encode(np.ascontiguousarray(load)) for load in runs.background.T if load.any()]
        group, examples = distinct([*runs.profiles.T, *loads], count)
        sheet.answer[runs.members] = sheet.answer_count + group[:, None] * size + np.arange(size)
        stride = max(1, _ROWS_AT_ONCE // size)
        for start in range(0, len(examples), stride):
            chosen = examples[start : start + stride]
            groups = self._engine.groups(values[runs.profiles[chosen]], runs.background[chosen])
            figures = np.empty((len(chosen), size, len(QUANTITIES), len(ENDS)))
            for position, name in enumerate(QUANTITIES):
                figures[:, :, position] = getattr(groups, name).reshape(len(chosen), -1, len(ENDS))
            sheet.add(figures.reshape(len(chosen) * size, -1).T, np.repeat(groups.fits, size))

    def _conditions(self, rows: list[Fields]) -> _Conditions | str:
        """One row may give a value for the whole run, and those that give it must agree."""
        values: dict[str, Any] = {}
        resolve = self._engine.catalog.resolve
        try:
            for name, value in (cell for row in rows for cell in row):
                given = values.setdefault(name, value)
                if value != given and not (name == "gpu" and resolve(str(value)) == resolve(given)):
                    return f"{name}: The rows of this run have both {quoted(given)} and {quoted(value)}."
            device = parse(Device, nest(Device, values))
            return _Conditions(
                self._engine.platform(device.gpu, device.sharing, device.site), device.interconnect
            )
        except InputError as error:
            return _explained(error)

    def _profile(self, fields: Fields, conditions: _Conditions) -> _Profile | str:
        return self._profiles.get((fields, conditions), lambda: self._make_profile(fields, *conditions))

    def _make_profile(
        self, fields: Fields, platform: Platform, interconnect: Interconnect | None
    ) -> _Profile | str:
        try:
            job = parse(Job, nest(Job, dict(fields)))
            placed = self._engine.placed(job, platform, interconnect) if job.placement else None
            profile = placed.profile if placed else self._engine.profile(job, platform)
        except InputError as error:
            return _explained(error)
        figures = (
            tuple(end for name in PLACED_QUANTITIES for end in getattr(placed, name)) if placed else None
        )
        return _Profile(profile.values, profile.bottleneck, profile.notices, figures)


def _sorted_out(
    sheet: Sheet, members: Integers, found: Sequence[Found | str], codes: Codes
) -> tuple[list[Found], Codes]:
    """Fail the rows that found a cause. Gives all else that was found, and the codes into that."""
    causes = [item if isinstance(item, str) else None for item in found]
    sheet.fail(members, causes, codes)
    places = np.cumsum([cause is None for cause in causes], dtype=np.int32) - np.int32(1)
    return [item for item in found if not isinstance(item, str)], places[codes]


def _describe(sheet: Sheet, runs: _Runs, conditions: list[_Conditions], profiles: list[_Profile]) -> None:
    """All that follows from the profiles alone."""
    rows, profile, size = runs.members.ravel(), runs.profiles.ravel(), runs.members.shape[1]
    sheet.bottleneck[rows] = sheet.bottlenecks.codes(each.bottleneck for each in profiles)[profile]
    sheet.placement[rows] = sheet.placements.codes(each.placed for each in profiles)[profile]
    loaded = np.repeat(runs.background[:, 1] > 0, size).astype(np.int32)
    kind, examples = distinct([profile, loaded], len(rows))
    sheet.notice[rows] = sheet.notices.codes(
        conditions[runs.conditions[row // size]].platform.notices(size, background=bool(loaded[row]))
        + profiles[profile[row]].notices
        for row in examples.tolist()
    )[kind]


def _explained(error: InputError) -> str:
    """With the table's flat names for the request's nested ones."""
    problems = (f"{'_'.join(map(str, item['loc']))}: {item['msg']}" for item in error.detail)
    return " ".join(problem.removeprefix(": ") for problem in problems)
