"""The future of many GPUs at once: run each group until its first job ends, then the rest, and so on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cotenant.costs.amount import Floats

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

ABSENT = -1
Slowdowns = Callable[[Ints], Floats]
"""From tenants' numbers as [groups, seats], with `ABSENT` in the empty seats, to their slowdowns."""

# Jobs whose ends differ only by rounding end together.
_TOGETHER = 1 + 1e-9


class Stage(NamedTuple):
    """The n-th stage of the groups that have one."""

    groups: Ints
    start_s: Floats
    end_s: Floats
    """Infinite when only endless jobs remain."""
    running: Mask
    """[groups, seats], as is the next."""
    slowdown: Floats


class Timeline(NamedTuple):
    stages: list[Stage]
    finish_s: Floats
    """[groups, seats]. For an endless job it is the lag behind running at its last speed all along, so that
    two futures with the same last stage differ in it by the time that the job loses."""


def unfold(tenants: Ints, work_s: Floats, slowdowns: Slowdowns) -> Timeline:
    """`work_s` is how long each would still run alone, and infinite for an endless job."""
    finish_s = np.zeros(tenants.shape)
    stages = []
    groups = np.arange(len(tenants))
    now_s = np.zeros(len(tenants))
    running = (tenants != ABSENT) & (work_s > 0)
    endless = np.isinf(work_s)
    left_s = np.where(endless, 0, work_s)
    while (live := running.any(axis=1)).any():
        groups, now_s, running, left_s = groups[live], now_s[live], running[live], left_s[live]
        slowdown = slowdowns(np.where(running, tenants[groups], ABSENT))
        needed_s = left_s * slowdown
        finish_s[groups] = np.where(running, now_s[:, None] + needed_s, finish_s[groups])
        needed_s[~running | endless[groups]] = np.inf
        length_s = needed_s.min(axis=1)
        stages.append(Stage(groups, now_s, now_s + length_s, running, slowdown))
        running = running & (needed_s > length_s[:, None] * _TOGETHER)
        now_s, left_s = now_s + length_s, left_s - length_s[:, None] / slowdown
    return Timeline(stages, finish_s)


def worst_slowdown(timeline: Timeline, *, while_seat: int) -> Floats:
    """Each job's largest slowdown in the stages in which the job in that seat runs."""
    worst = np.ones(timeline.finish_s.shape)
    for stage in timeline.stages:
        counted = stage.running & stage.running[:, while_seat, None]
        worst[stage.groups] = np.maximum(worst[stage.groups], np.where(counted, stage.slowdown, 1))
    return worst
