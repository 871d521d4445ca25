"""The first device of `/place`'s ranking, at once."""

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.placement.cost import NEWCOMER, weigh
from cotenant.placement.stages import worst_slowdown
from cotenant_service.simulator.offers import Offers


def choose(offers: Offers) -> int | None:
    return offers.lowest(costs_s(offers))


def costs_s(offers: Offers) -> Floats:
    """Infinite where a job's `max_slowdown` would be broken."""
    costs = weigh(offers.seats.tenants, offers.seats.work_s, offers.speeds.slowdowns)
    allowed = offers.within_limits(worst_slowdown(costs.timeline, while_seat=NEWCOMER))
    return np.where(allowed, costs.cost_s, np.inf)
