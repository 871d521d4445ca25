"""The first device of `/place`'s ranking, unless it costs less to wait until some card is empty."""

import numpy as np

from cotenant.placement.stages import unfold
from cotenant_service.simulator.offers import Offers
from cotenant_service.simulator.policies import multi_stage

# On an idle card the two costs are equal but for rounding, and the job must start.
_ROUNDING = 1 + 1e-9


def choose(offers: Offers) -> int | None:
    now_s = multi_stage.costs_s(offers)
    empty_s = unfold(offers.cluster.tenants, offers.cluster.work_s, offers.speeds.slowdowns).finish_s.max(
        axis=1
    )
    later_s = (empty_s + offers.alone_s).min(axis=1)
    return offers.lowest(np.where(now_s <= later_s[offers.job] * _ROUNDING, now_s, np.inf))
