"""What a policy chooses from."""

from dataclasses import dataclass

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.placement.cost import NEWCOMER
from cotenant.placement.stages import ABSENT, Ints, Mask
from cotenant_service.simulator.speeds import Speeds


@dataclass
class Seats:
    """Arrays are [GPUs or offers, seats]."""

    tenants: Ints
    work_s: Floats
    """How long each would still run alone, by the policy's belief."""
    max_slowdown: Floats


@dataclass
class Offers:
    """Every way to start one waiting job now, the oldest job's first. The job is in the last seat."""

    job: Ints
    """Its place in the queue."""
    gpu: Ints
    seats: Seats
    cluster: Seats
    """Every GPU as it is."""
    alone_s: Floats
    """[queue, GPUs]: each waiting job's run time alone; infinite where it cannot run."""
    speeds: Speeds
    random: np.random.Generator

    @property
    def shared(self) -> Mask:
        taken: Mask = (self.seats.tenants[:, :NEWCOMER] != ABSENT).any(axis=1)
        return taken

    def lowest(self, score: Floats) -> int | None:
        """The oldest job's offer of the lowest finite score, and among equals that of the fastest card."""
        order = np.lexsort((self.seats.work_s[:, NEWCOMER], score, self.job))
        taken = order[np.isfinite(score[order])]
        return int(taken[0]) if len(taken) else None

    def within_limits(self, slowdown: Floats) -> Mask:
        return np.asarray((slowdown <= self.seats.max_slowdown).all(axis=1))
