"""What it costs to add a job to each of many GPUs."""

from typing import NamedTuple

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.placement.stages import ABSENT, Ints, Slowdowns, Timeline, unfold

NEWCOMER = -1
"""The new job has the last seat of every group."""


class Costs(NamedTuple):
    timeline: Timeline
    """With the new job."""
    delay_s: Floats
    """[groups, seats]: how much later a resident is than without the new job, and that job than alone."""
    finish_s: Floats
    added_delay_s: Floats
    cost_s: Floats


def weigh(tenants: Ints, work_s: Floats, slowdowns: Slowdowns) -> Costs:
    """cost = the new job's time to finish + the sum of the delays that it adds to the residents

    The arguments are those of `unfold`. The new job's work must be finite.
    """
    residents = tenants.copy()
    residents[:, NEWCOMER] = ABSENT
    before_s = unfold(residents, work_s, slowdowns).finish_s
    before_s[:, NEWCOMER] = work_s[:, NEWCOMER]
    timeline = unfold(tenants, work_s, slowdowns)
    # A neighbour speeds nobody up: where the figures say so, it is their noise.
    delay_s = np.maximum(timeline.finish_s - before_s, 0)
    finish_s, added_delay_s = timeline.finish_s[:, NEWCOMER], delay_s[:, :NEWCOMER].sum(axis=1)
    return Costs(timeline, delay_s, finish_s, added_delay_s, finish_s + added_delay_s)
