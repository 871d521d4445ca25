"""How jobs on one GPU slow each other, by physics alone."""

import numpy as np

from cotenant.costs.amount import Floats


def shared_slowdown(demand: Floats, background: Floats) -> Floats:
    """Each job's slowdown, from `demand` [groups, jobs]: the share of the card that each wants when alone.

    With `d` the job's demand and `L` the sum of the others' and the background's:

        slowdown = 1 + (d min(L, 1)) ** 2 + max(L - 1, 0) min(1, d / the others' mean)

    A host that runs ahead hides short waits, so two jobs hurt each other only as both near full load, and
    then each takes twice as long. Load beyond a full card queues; a job lighter than the rest feels less of
    it, because turns go round equally and it needs few of them.
    """
    others = demand.sum(axis=1, keepdims=True) + background - demand
    felt = np.minimum(others, 1)
    slowdown: Floats = 1 + (demand * felt) ** 2
    if demand.shape[1] > 2 or background.any():
        neighbours = demand.shape[1] - 1 + (background > 0)
        slowdown += (others - felt) * np.minimum(1, demand * neighbours / np.maximum(others, 1))
    return slowdown


def idle_share(utilization: Floats, background: Floats) -> Floats:
    """The card is idle when all are, and their busy periods are taken to be independent."""
    idle: Floats = (1 - utilization).prod(axis=1, keepdims=True) * (1 - background)
    return idle
