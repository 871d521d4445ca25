"""What is simulated: a cluster and a trace."""

from collections.abc import Sequence
from dataclasses import dataclass

from cotenant.schemas.jobs import NOT_THE_WORK
from cotenant.schemas.request import Job, Sharing

_NOT_THE_WORKLOAD = {*NOT_THE_WORK, "placement"}


@dataclass(frozen=True)
class Pool:
    """Like GPUs."""

    gpu: str
    """The catalog's name."""
    count: int
    sharing: Sharing = "time_slice"
    site: str | None = None


@dataclass(frozen=True)
class Arrival:
    """A job of the trace. Its length is its `remaining_steps`, or else `duration_s`."""

    job: Job
    arrival_s: float
    duration_s: float | None = None
    """How long it runs alone."""
    gpu: str | None = None
    """Where `duration_s` and the job's `solo` were measured; by default the cluster's fastest for it."""
    origin: str = "The trace"


def workload_of(job: Job) -> str:
    """Equal for jobs that run alike."""
    return job.model_dump_json(exclude=_NOT_THE_WORKLOAD)


class Scenario:
    """A tenant is a workload on one pool's card. Its number is `workload * len(pools) + pool`."""

    def __init__(self, pools: Sequence[Pool], workloads: Sequence[Arrival]) -> None:
        self.pools = list(pools)
        self._numbers: dict[object, int] = {}
        self.workloads: list[Arrival] = []
        """The first arrival of each."""
        for arrival in workloads:
            if self._numbers.setdefault(self._key(arrival), len(self.workloads)) == len(self.workloads):
                self.workloads.append(arrival)

    @property
    def tenants(self) -> list[tuple[Arrival, Pool]]:
        return [(arrival, pool) for arrival in self.workloads for pool in self.pools]

    def first_tenant(self, arrival: Arrival) -> int:
        return self._numbers[self._key(arrival)] * len(self.pools)

    @staticmethod
    def _key(arrival: Arrival) -> object:
        solo = arrival.job.solo
        return workload_of(arrival.job), solo and (solo.model_dump_json(), arrival.gpu)
