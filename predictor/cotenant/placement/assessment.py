"""The costs of a job on every device of a request, and the devices that it must not go to."""

from typing import NamedTuple

import numpy as np

from cotenant.engine.engine import Engine
from cotenant.errors import quoted
from cotenant.placement.cards import JobSlots, Rejection, read_cards, slots_of
from cotenant.placement.cost import NEWCOMER, Costs, weigh
from cotenant.placement.stages import Timeline, unfold, worst_slowdown
from cotenant.placement.tenants import Tenants
from cotenant.schemas.placement import PlaceRequest

# The network computes in 32 bits, so a limit copied from a prediction may differ from it in the last digits.
ROUNDING = 1 + 1e-6


class Assessment(NamedTuple):
    """Of the cards that have the memory."""

    tenants: Tenants
    slots: JobSlots
    costs: Costs
    timeline: Timeline
    """That of the costs, except that an endless new job goes on past the horizon."""


def assess(engine: Engine, request: PlaceRequest) -> tuple[Assessment | None, dict[int, Rejection]]:
    """Rejections are by position in the request. Raises `InputError`."""
    tenants = Tenants(engine)
    cards, rejected = read_cards(engine, tenants, request.job, request.devices)
    if not cards:
        return None, rejected
    slots = slots_of(cards, tenants, request.job)
    work_s = slots.work_s
    timeline = None
    if request.job.remaining_steps is None:
        timeline = unfold(slots.tenants, work_s, tenants.slowdowns)
        work_s[:, NEWCOMER] = request.horizon_steps * slots.step_ms[:, NEWCOMER] / 1000
    costs = weigh(slots.tenants, work_s, tenants.slowdowns)
    timeline = timeline or costs.timeline
    return Assessment(tenants, slots, costs, timeline), rejected | too_slow(slots, timeline)


def too_slow(slots: JobSlots, timeline: Timeline) -> dict[int, Rejection]:
    worst = worst_slowdown(timeline, while_seat=NEWCOMER)
    rejected = {}
    for row, column in np.argwhere(worst > slots.max_slowdown * ROUNDING).tolist():
        card = slots.cards[row]
        index = column - worst.shape[1] + len(card.tenants)
        who = "The job"
        if index < len(card.device.jobs):
            name = card.device.jobs[index].id
            who = f"Resident {index if name is None else quoted(name)}"
        reason = (
            f"{who} would have a slowdown of {worst[row, column]:.3g}, "
            f"above its max_slowdown of {slots.max_slowdown[row, column]:g}."
        )
        rejected[card.position] = Rejection("max_slowdown", reason)
    return rejected
