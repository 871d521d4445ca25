"""How jobs on one GPU slow each other, by physics alone."""

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.model.arrays import Values
from cotenant.model.constants import SharingConstants


def shared_slowdown(
    busy: Floats, filled: Floats, priority: Floats, background: Floats, constants: SharingConstants
) -> Floats:
    """Each job's slowdown. The first three are [groups, jobs], of each job alone.

    `busy` is the share of the time in which it has a kernel running, `filled` the share in which that kernel
    fills the card, and `priority` is kernel_length_power x log(its mean kernel's length). With `u` the job's
    busy share, `L` the sum of the others' and the background's, `c` the partial_load_cost and `p` the
    full_load_power:

        slowdown = 1 + u^2 L (c + (1 - c) (u min(L, 1))^p) exp(the others' mean priority - its own)

    A host that runs ahead hides short waits, so light jobs barely notice each other, while n equal jobs at
    full load each take n times as long. If the jobs would then still fill the card for more than all of the
    time, all are slowed further until they do not.
    """
    own = busy * priority
    others = np.add.reduce(busy, axis=1, keepdims=True) + background - busy
    # Nothing is known of the background's kernels, so they count as equal to the job's.
    lead = np.add.reduce(own, axis=1, keepdims=True) - own - (others - background) * priority
    near_full = (busy * np.minimum(others, 1.0)) ** constants.full_load_power
    cost = constants.partial_load_cost
    waiting = busy * busy * others * (cost + (1 - cost) * near_full)
    slowdown: Floats = 1.0 + waiting * np.exp(lead / (others + 1e-9))
    if busy.shape[1] > 1:
        slowdown *= np.maximum(np.add.reduce(filled / slowdown, axis=1, keepdims=True), 1.0)
    return slowdown


def idle_share(utilization: Floats, background: Floats) -> Floats:
    """The card is idle when all are, and their busy periods are taken to be independent."""
    idle: Floats = np.multiply.reduce(1 - utilization, axis=1, keepdims=True) * (1 - background)
    return idle


def corrected_idle_share(idle: Values, exponent: Values) -> Values:
    """An exponent of 1 changes nothing. The offset lets another one move even a share of zero."""
    return (idle + 0.01) ** exponent - 0.01
