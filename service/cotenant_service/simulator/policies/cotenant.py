"""The first device of `/place`'s ranking, unless it costs less to wait until some card is empty."""

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.placement.stages import unfold
from cotenant_service.simulator.offers import Offers
from cotenant_service.simulator.policies import multi_stage

# On the best idle card the two costs are equal but for rounding, and the job must start.
_ROUNDING = 1 + 1e-9


def choose(offers: Offers) -> int | None:
    cluster, shared = offers.cluster, offers.shared
    empty_s = unfold(cluster.tenants, cluster.work_s, offers.speeds.slowdowns).finish_s.max(axis=1)
    later_s = (empty_s + offers.alone_s).min(axis=1)[offers.job]
    if not shared.all():
        # Otherwise a whole queue would wait for the one fast card while the slow ones stand idle.
        later_s = np.where(shared, later_s, _in_turn_s(empty_s, offers.alone_s)[offers.job])
    now_s = multi_stage.costs_s(offers)
    return offers.lowest(np.where(now_s <= later_s * _ROUNDING, now_s, np.inf))


def _in_turn_s(empty_s: Floats, alone_s: Floats) -> Floats:
    """When each waiting job would end if all ran alone, oldest first, each where it ends soonest."""
    free_s, ends_s = empty_s.copy(), np.empty(len(alone_s))
    for job, own_s in enumerate(alone_s):
        gpu = (free_s + own_s).argmin()
        ends_s[job] = free_s[gpu] = free_s[gpu] + own_s[gpu]
    return ends_s
