"""A solo profile: all that the job level needs to know about one job, as one row of numbers."""

import math
from typing import NamedTuple

import numpy as np

from cotenant.bundle.format import Band
from cotenant.costs.amount import Floats
from cotenant.model.estimator import SoloEstimate
from cotenant.model.networks import EMBEDDING_WIDTH
from cotenant.model.parameters import SHARING_PARAMETERS
from cotenant.model.platform import Platform
from cotenant.model.roofline import GPU_FEATURES, gpu_features
from cotenant.model.sharing import KERNEL_LENGTH_POWER
from cotenant.model.solo import OVERLAP_ORDER
from cotenant.schemas.quantities import Solo
from cotenant.schemas.reply import Bottleneck, Notice
from cotenant.schemas.request import Job

# The row's columns. A slice of three is a value, its low end and its high end.
STEP_MS, MEMORY_MIB, UTILIZATION = slice(0, 3), slice(3, 6), slice(6, 9)
STEP_REACH = slice(9, 11)
"""How far the step time's interval reaches down and up, as logarithms. These and the next are pairs."""
SLOWDOWN_CONSTANT, SLOWDOWN_SLOPE, DEVICE_UTILIZATION_REACH = slice(11, 13), slice(13, 15), slice(15, 17)
SAMPLES_PER_STEP, CAPACITY_MIB, LARGEST_GROUP, BUSY, FILLED, PRIORITY = range(17, 23)
"""The last three are what `shared_slowdown` takes."""
FEATURES = slice(23, None)

CONTENTION_FEATURES = 6
"""The first of the job network's features, from which it makes those of its edges."""
PHYSICAL_FEATURES = CONTENTION_FEATURES + 5
JOB_FEATURES = PHYSICAL_FEATURES + GPU_FEATURES + EMBEDDING_WIDTH + len(SHARING_PARAMETERS)
PROFILE_WIDTH = FEATURES.start + JOB_FEATURES

# Intervals grow by this factor where a job is unlike anything measured. It is a judgement, not a fit.
DOUBT = 1.5
# Of the gap between a measured and a predicted step time, the share put down to the GPU: where the GPU was
# thought to set the pace, and where the host was. Past the limit, a slower job is taken to be waiting.
GPU_SHARES_OF_GAP = (0.85, 0.3)
GPU_GAP_LIMIT = 2.0

_UNMEASURED = Solo()


class SoloProfile(NamedTuple):
    values: Floats
    bottleneck: Bottleneck
    notices: tuple[Notice, ...]
    estimate: SoloEstimate


def make_profile(estimate: SoloEstimate, job: Job, platform: Platform, notices: list[Notice]) -> SoloProfile:
    """Measured solo values replace the predicted ones, and are taken as exact."""
    alone, sums, solo = estimate.alone, estimate.sums, job.solo or _UNMEASURED
    passes = job.accumulation_steps if job.phase == "training" else 1
    samples = job.batch_size * passes
    notices = notices + _doubts(estimate, passes, platform)
    doubt = DOUBT if any(notice.code != "precision_fallback" for notice in notices) else 1.0

    loader_ms = 1000 * samples / job.loader_samples_per_s if job.loader_samples_per_s else 0.0
    predicted_ms = max(alone.step_ms, loader_ms)
    step_ms = solo.step_time_ms or predicted_ms
    gap = step_ms / predicted_ms
    if solo.utilization_pct is None:
        share = float(np.interp(host_share(estimate), (0, 1), GPU_SHARES_OF_GAP))
        busy = min(1.0, alone.busy_ms * min(math.pow(gap, share), GPU_GAP_LIMIT) / step_ms)
        utilization = busy * alone.load_while_busy
    else:
        busy = utilization = solo.utilization_pct / 100
    memory_mib = solo.memory_mib or alone.device_mib

    down, up = _reach(platform.solo_bands["step_time"], host_share(estimate), doubt)
    steps = [step_ms] * 3
    if solo.step_time_ms is None:
        steps[1:] = (max(alone.step_ms * math.exp(reach), loader_ms) for reach in (-down, up))
    less, more = (0, 0) if solo.memory_mib else _reach(platform.solo_bands["memory"], memory_mib, doubt)
    idler, busier = _reach(platform.solo_bands["utilization"], 1 - utilization, doubt)
    if solo.utilization_pct is not None:
        idler = busier = 0
    slowdown = platform.sharing_bands["slowdown_given_solo" if solo.step_time_ms else "slowdown"]
    device_utilization = platform.sharing_bands["device_utilization"]

    filling = sums.work_ms / (sums.work_ms + sums.latency_ms)
    computing = sums.compute_ms / sums.work_ms
    kernel_length = _scaled(busy * step_ms / max(estimate.kernels, 1), 0.1)
    values = [
        *steps,
        *(memory_mib, max(memory_mib - less, memory_mib / 4), memory_mib + more),
        *(utilization, max(utilization - idler, 0), min(utilization + busier, 1)),
        *(math.log(step_ms / steps[1]), math.log(steps[2] / step_ms)),
        *(slowdown.low[0], slowdown.high[0], slowdown.low[1], slowdown.high[1]),
        *(device_utilization.low[0], device_utilization.high[0]),
        *(samples, platform.gpu.memory_mib, max(platform.largest_group, 2)),
        *(busy, busy * filling, KERNEL_LENGTH_POWER[platform.sharing] * 2 * kernel_length),
        busy,
        busy * filling * computing,
        busy * filling * (1 - computing),
        kernel_length,
        _scaled(step_ms / passes, 100),
        _scaled(estimate.work.input_mib / step_ms, 0.02) / 2,
        _scaled(alone.host_ms / step_ms, 0.3),
        _scaled(gap, 1) * 2,
        filling,
        _scaled(estimate.work.weights_mib, 100),
        platform.sharing == "mps",
        *gpu_features(platform.gpu),
        *estimate.embedding.tolist(),
        *platform.sharing_parameters,
    ]
    limits: dict[Bottleneck, float] = {
        "compute" if computing >= 0.5 else "memory_bandwidth": alone.busy_ms,
        "host": alone.host_ms,
        "loader": max(loader_ms, alone.loader_ms),
    }
    return SoloProfile(np.array(values), max(limits, key=limits.__getitem__), tuple(notices), estimate)


def host_share(estimate: SoloEstimate) -> float:
    """From 0 where the GPU sets the pace to 1 where the host does."""
    return 1 - math.pow(estimate.alone.busy_ms / estimate.alone.step_ms, OVERLAP_ORDER / 2)


def _reach(band: Band, covariate: float, doubt: float) -> tuple[float, float]:
    return doubt * (band.low[0] + band.low[1] * covariate), doubt * (band.high[0] + band.high[1] * covariate)


def _scaled(value: float, typical: float) -> float:
    return min(2.0, max(-2.0, math.log(max(value, 1e-12) / typical) / 2))


def _doubts(estimate: SoloEstimate, passes: int, platform: Platform) -> list[Notice]:
    doubts = []
    if estimate.unknown_operators:
        names = ", ".join(estimate.unknown_operators[:20])
        doubts.append(Notice("unknown_operator", f"Costed only by the bytes that they move: {names}."))
    if estimate.work.weights_mib > 2 * platform.largest_weights_mib:
        doubts.append(Notice("extrapolation", "The model is over twice as large as any that was measured."))
    elif estimate.alone.busy_ms / passes > 2 * platform.longest_pass_ms:
        doubts.append(Notice("extrapolation", "One pass is over twice as long as any that was measured."))
    return doubts
