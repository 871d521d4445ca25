"""No sharing: the fastest idle card."""

import numpy as np

from cotenant_service.simulator.offers import Offers

SHARES = False


def choose(offers: Offers) -> int | None:
    return offers.lowest(np.zeros(len(offers.job)))
