"""`POST /place` for a job on one GPU."""

from typing import Any

import numpy as np

from cotenant.errors import InputError
from cotenant.inference.engine import Engine
from cotenant.placement.assessment import Assessment, assess
from cotenant.placement.cards import Card
from cotenant.placement.cost import NEWCOMER
from cotenant.placement.tenants import Tenants
from cotenant.schemas.placement import PlaceRequest

Entry = dict[str, Any]


def place(engine: Engine, request: PlaceRequest) -> Entry:
    """A `Placement` without its `bundle_version`, as plain data. Raises `InputError`."""
    if not request.devices:
        try:
            engine.models.graph(request.job.model)
        except InputError as error:
            raise error.within("job") from None
    found, rejected = assess(engine, request)
    ranking = []
    if found:
        entries = _entries(found, request)
        order = np.argsort(found.costs.cost_s, kind="stable").tolist()
        ranking = [entries[row] for row in order if found.seating.cards[row].position not in rejected]
    return {
        "ranking": ranking,
        "rejected": [
            {"id": request.devices[position].id, "code": code, "reason": reason}
            for position, (code, reason) in sorted(rejected.items())
        ],
    }


def _entries(found: Assessment, request: PlaceRequest) -> list[Entry]:
    cards, costs = found.seating.cards, found.costs
    finishes = np.where(np.isinf(found.seating.steps), None, found.timeline.finish_s).tolist()  # type: ignore[call-overload]
    totals = np.stack(
        [costs.cost_s, costs.finish_s, costs.added_delay_s, costs.added_delay_s + costs.delay_s[:, NEWCOMER]]
    )
    solo_is_ambiguous = request.job.solo is not None and (
        len({card.setting.gpu.name for card in cards if not card.device.job_solo}) > 1
    )
    entries = []
    for card, (cost, finish, added, total), ends, delays, stages in zip(
        cards, totals.T.tolist(), finishes, costs.delay_s.tolist(), _stages(found), strict=True
    ):
        jobs = (*card.device.jobs, request.job)
        entries.append(
            {
                "id": card.device.id,
                "cost_s": cost,
                "finish_s": finish,
                "added_delay_s": added,
                "total_delay_s": total,
                "stages": stages,
                "jobs": [
                    {"id": job.id, "finish_s": ends[seat], "delay_s": delays[seat]}
                    for seat, job in enumerate(jobs, -len(jobs))
                ],
                "warnings": _warnings(card, found.tenants, solo_is_ambiguous),
            }
        )
    return entries


def _stages(found: Assessment) -> list[list[Entry]]:
    seating = found.seating
    empty_seats = (seating.tenants < 0).sum(axis=1)
    by_card: list[list[Entry]] = [[] for _ in seating.cards]
    for stage in found.timeline.stages:
        rows, seats = np.nonzero(stage.running)
        cards, slowdown = stage.groups[rows], stage.slowdown[rows, seats]
        jobs, slowdowns = (seats - empty_seats[cards]).tolist(), slowdown.tolist()
        steps_ms = (slowdown * seating.step_ms[cards, seats]).tolist()
        bounds = np.cumsum(stage.running.sum(axis=1))
        first = 0
        for card, start_s, end_s, last in zip(
            stage.groups.tolist(), stage.start_s.tolist(), stage.end_s.tolist(), bounds.tolist(), strict=True
        ):
            by_card[card].append(
                {
                    "start_s": start_s,
                    "end_s": None if end_s == np.inf else end_s,
                    "jobs": jobs[first:last],
                    "step_time_ms": steps_ms[first:last],
                    "slowdown": slowdowns[first:last],
                }
            )
            first = last
    return by_card


def _warnings(card: Card, tenants: Tenants, solo_is_ambiguous: bool) -> list[Entry]:
    load = card.device.background
    shared = card.setting.notices(len(card.tenants), background=bool(load and load.utilization_pct))
    warnings: list[Entry] = [{"code": code, "job": None, "message": message} for code, message in shared]
    for job, number in enumerate(card.tenants):
        for code, message in tenants.profiles[number].notices:
            warnings.append({"code": code, "job": job, "message": message})
    if solo_is_ambiguous and not card.device.job_solo:
        message = "The job's `solo` was used for several GPU types. Give each device its `job_solo` instead."
        warnings.append({"code": "solo_on_several_gpus", "job": len(card.device.jobs), "message": message})
    return warnings
