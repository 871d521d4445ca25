"""From a job's profile on one GPU to its profile at a placement."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.model import profile as columns
from cotenant.model.parallel.constants import Reach
from cotenant.model.parallel.links import Links
from cotenant.model.parallel.step import Shape, Sync, Worker, step_ms
from cotenant.model.profile import SoloProfile
from cotenant.model.solo import Values
from cotenant.schemas.request import Job

# No source measures NCCL's own buffers, so they count only towards the high end. It is a judgement.
COMMUNICATOR_MIB = 300

Triple = tuple[float, float, float]
"""A value, its low end and its high end."""


class Placed(NamedTuple):
    profile: SoloProfile
    sync_time_ms: Triple
    scaling_efficiency: Triple


def loader_ms(job: Job, samples: Values) -> Values:
    return 1000 * samples / job.loader_samples_per_s if job.loader_samples_per_s else 0.0


def interval_ms(worker: Worker, shape: Shape, unshared: Sync, sync: Sync, reach: Reach) -> list[Floats]:
    """The step's low and high end, for an exact time on one GPU. At best the links' other jobs are silent."""
    fast = step_ms(worker, shape, unshared.slower(math.exp(-reach.links))) * math.exp(-reach.down)
    slow = step_ms(worker, shape, sync.slower(math.exp(reach.links))) * math.exp(reach.up)
    return [np.maximum(fast, np.maximum(worker.step_ms, worker.loader_ms)), slow]


class DataParallel:
    """One job on one kind of card and interconnect, at any placement."""

    def __init__(self, job: Job, single: SoloProfile, late_share: float, links: Links) -> None:
        self.single, self.links = single, links
        estimate = single.estimate
        training = job.phase == "training"
        self.bucket_mib = estimate.work.gradients_mib if training else 0.0
        passes = job.accumulation_steps if training else 1
        pass_share = max(0.0, 1 - estimate.optimizer_ms / estimate.alone.busy_ms) / passes
        step, floor = float(single.values[columns.STEP_MS][0]), 0.0
        if job.loader_samples_per_s and not (job.solo and job.solo.step_time_ms):
            # A worker that waits for its input synchronizes in the meantime.
            step, floor = estimate.alone.step_ms, loader_ms(job, job.batch_size * passes)
        self.worker = Worker(step, pass_share, self.bucket_mib, late_share, floor)

    def step_ms(
        self,
        gpus: Values,
        nodes: Values,
        fullest: Values,
        intra_node_other_jobs: Values = None,
        inter_node_other_jobs: Values = None,
    ) -> Floats:
        """With no card shared. Arrays broadcast; a count of other jobs is the interconnect's by default."""
        given = self.links.interconnect
        sync = self.links.unshared.shared(
            given.intra_node_other_jobs if intra_node_other_jobs is None else intra_node_other_jobs,
            given.inter_node_other_jobs if inter_node_other_jobs is None else inter_node_other_jobs,
        )
        return step_ms(self.worker, Shape(gpus, nodes, fullest), sync)

    def synchronizes(self, shape: Shape) -> bool:
        return bool(shape.gpus > 1 and self.bucket_mib > 0)

    def memory_mib(self, shape: Shape) -> Floats:
        """One worker's, with its low and high end."""
        extra = self.bucket_mib + np.array([0, 0, COMMUNICATOR_MIB])
        memory: Floats = self.single.values[columns.MEMORY_MIB] + extra * self.synchronizes(shape)
        return memory

    def placed(self, placement: Sequence[int]) -> Placed:
        shape = Shape.of(placement)
        values = self.single.values.copy()
        values[columns.SAMPLES_PER_STEP] *= shape.gpus
        if not self.synchronizes(shape):
            return Placed(self.single._replace(values=values), (0.0, 0.0, 0.0), (1.0, 1.0, 1.0))

        links, one = self.links, self.single.values[columns.STEP_MS]
        # The step on one GPU errs independently of the links, so their reaches add in quadrature.
        ends = np.where(one > self.worker.loader_ms, one, self.worker.step_ms)
        by_compute = step_ms(self.worker._replace(step_ms=ends), shape, links.sync)
        step = float(by_compute[0])
        by_links = np.array(interval_ms(self.worker, shape, links.unshared, links.sync, links.reach(shape)))
        reach = np.hypot(np.log(by_compute[1:] / step), np.log(by_links / step))
        low, high = max(step * math.exp(-reach[0]), min(one[1], step)), step * math.exp(reach[1])
        values[columns.STEP_MS] = step, low, high
        values[columns.STEP_REACH] = math.log(step / low), math.log(high / step)
        values[columns.MEMORY_MIB] = self.memory_mib(shape)
        # NCCL's kernels spin while they wait, which nvidia-smi counts as busy.
        values[columns.UTILIZATION] = 1 - (1 - values[columns.UTILIZATION]) * one[0] / step
        notices = (*self.single.notices, *links.notices(shape))
        profile = self.single._replace(values=values, notices=notices)
        return Placed(profile, *against_one_gpu(float(one[0]), (step, *by_links.tolist())))


def against_one_gpu(one_gpu_ms: float, steps_ms: Sequence[float]) -> tuple[Triple, Triple]:
    """The exposed synchronization time and the scaling efficiency, from a step and its two ends."""
    value, low, high = (max(step, one_gpu_ms) for step in steps_ms)
    waiting = (value - one_gpu_ms, low - one_gpu_ms, high - one_gpu_ms)
    return waiting, (one_gpu_ms / value, one_gpu_ms / high, one_gpu_ms / low)
