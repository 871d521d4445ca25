"""The job level: solo profiles in, every figure of the shared GPU out, for many groups at once."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.inference import profile
from cotenant.inference.networks import Network
from cotenant.inference.sharing import idle_share, shared_slowdown
from cotenant.inference.topology import Features, Indexes

# The network is quickest, and its memory bounded, on about this many edges at a time.
EDGES_PER_RUN = 1024
_OUTWARDS = np.array([-1.0, 1.0])


class Groups(NamedTuple):
    """A last axis of three is the value, its low end and its high end."""

    step_time_ms: Floats
    """[groups, jobs, 3], as are the next five."""
    solo_step_time_ms: Floats
    slowdown: Floats
    samples_per_s: Floats
    memory_mib: Floats
    utilization_pct: Floats
    device_memory_mib: Floats
    """[groups, 3], as is the next."""
    device_utilization_pct: Floats
    fits: np.typing.NDArray[np.bool_]


@lru_cache(maxsize=256)
def complete_graphs(groups: int, jobs: int) -> Indexes:
    """The edges that join every job to itself and to every other job of its group."""
    pairs = np.indices((jobs, jobs)).reshape(2, 1, -1)
    edge_index: Indexes = (pairs + jobs * np.arange(groups)[:, None]).reshape(2, -1)
    return edge_index


def corrections(network: Network, profiles: Floats) -> Features:
    """[groups, jobs, 2]: the logarithms of the factors on each slowdown and on the idle share's exponent."""
    groups, jobs = profiles.shape[:2]
    features = profiles[:, :, profile.FEATURES].astype(np.float32)
    stride = max(1, EDGES_PER_RUN // jobs**2)
    parts = [
        network(part.reshape(-1, profile.JOB_FEATURES), complete_graphs(len(part), jobs))[0]
        for part in (features[start : start + stride] for start in range(0, groups, stride))
    ]
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(groups, jobs, 2)


def predict_groups(network: Network, profiles: Floats, background: Floats | None = None) -> Groups:
    """`profiles` is [groups, jobs, PROFILE_WIDTH]; `background` is [groups, 2], in MiB and percent."""
    groups, jobs = profiles.shape[:2]
    background = np.zeros((groups, 2)) if background is None else background
    load = background[:, 1:] / 100
    formula = shared_slowdown(profiles[:, :, profile.DEMAND], load)
    utilization = profiles[:, :, profile.UTILIZATION]
    idle = idle_share(utilization[:, :, 0], load)

    slowdown = np.empty((groups, jobs, 3))
    slowdown[:, :, 0] = formula
    if jobs > 1:
        factors = np.exp(corrections(network, profiles), dtype=np.float64)
        slowdown[:, :, 0] = np.maximum(formula * factors[:, :, 0], 1)
        idle = idle ** (factors[:, :, 1].sum(axis=1, keepdims=True) / jobs)
    reach = _slowdown_reach(profiles, formula, load)
    slowdown[:, :, 1:] = np.maximum(slowdown[:, :, :1] * np.exp(reach * _OUTWARDS), 1)

    solo = profiles[:, :, profile.STEP_MS]
    step = solo * slowdown
    # The errors of the solo time and of the slowdown are taken to be independent.
    together = np.hypot(profiles[:, :, profile.STEP_REACH], reach)
    step[:, :, 1:] = step[:, :, :1] * np.exp(together * _OUTWARDS)
    step[:, :, 1] = np.minimum(np.maximum(step[:, :, 1], solo[:, :, 1]), step[:, :, 0])

    # One site's jobs err in the same direction, so their memory intervals are summed in full.
    memory = profiles[:, :, profile.MEMORY_MIB]
    device_memory = memory.sum(axis=1) + background[:, :1]
    device_utilization = _device_utilization(profiles, 1 - idle, load)
    busy = utilization[:, :, :1] / slowdown[:, :, :1] + 1e-12
    return Groups(
        step_time_ms=step,
        solo_step_time_ms=solo,
        slowdown=slowdown,
        samples_per_s=1000 * profiles[:, :, profile.SAMPLES_PER_STEP, None] / step[:, :, (0, 2, 1)],
        memory_mib=memory,
        utilization_pct=_shares(busy, device_utilization - load, reach),
        device_memory_mib=device_memory,
        device_utilization_pct=100 * device_utilization,
        fits=device_memory[:, 2] <= profiles[:, 0, profile.CAPACITY_MIB],
    )


def _slowdown_reach(profiles: Floats, formula: Floats, load: Floats) -> Floats:
    """How far down and up the slowdown's interval goes, as logarithms."""
    tenants = profiles.shape[1] + (load > 0)[:, :, None]
    reach = profiles[:, :, profile.SLOWDOWN_SLOPE] * np.log(np.minimum(formula, 2))[:, :, None]
    reach += profiles[:, :, profile.SLOWDOWN_CONSTANT]
    # Wider for a group larger than any measured, and nothing for a job that is alone.
    unmeasured = tenants > profiles[:, :, profile.LARGEST_GROUP, None]
    widened: Floats = reach * np.where(unmeasured, profile.DOUBT, tenants > 1)
    return widened


def _device_utilization(profiles: Floats, value: Floats, load: Floats) -> Floats:
    """It lies between that of the busiest alone and that of all in turn, and within any calibrated reach."""
    utilization = profiles[:, :, profile.UTILIZATION]
    value = np.maximum(value, load)
    reach = profiles[:, 0, profile.DEVICE_UTILIZATION_REACH]
    low = np.maximum(utilization[:, :, 1].max(axis=1, keepdims=True), load)
    high = np.minimum(utilization[:, :, 2].sum(axis=1, keepdims=True) + load, 1)
    if profiles.shape[1] > 1:
        calibrated = reach[:, :1] < 1
        low = np.where(calibrated, np.maximum(value - reach[:, :1], load), low)
        high = np.where(calibrated, np.minimum(value + reach[:, 1:], 1), high)
    return np.concatenate([value, np.minimum(low, value), np.maximum(high, value)], axis=1)


def _shares(busy: Floats, together: Floats, reach: Floats) -> Floats:
    """The jobs divide the device's utilization in proportion to the time that each keeps it busy."""
    shares: Floats = busy / busy.sum(axis=1, keepdims=True) * together[:, None, :]
    if busy.shape[1] > 1:  # a job that is slowed more than predicted gets less of the card
        shares[:, :, 1:] *= np.exp(reach[:, :, ::-1] * _OUTWARDS)
    return 100 * np.minimum(shares, together[:, None, 2:])
