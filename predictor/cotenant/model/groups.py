"""The job level: solo profiles in, every figure of the shared GPU out, for many groups at once."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.model import profile
from cotenant.model.networks import Network
from cotenant.model.sharing import corrected_idle_share, idle_share, shared_slowdown
from cotenant.model.topology import Features, Indexes

# The network is quickest, and its memory bounded, on about this many edges at a time.
EDGES_PER_RUN = 1024
# Even measured solo values do not add exactly: cuDNN picks other workspaces on a fuller card. A judgement.
SHARED_MEMORY_MARGIN = 0.05
_OUTWARDS = np.array([-1.0, 1.0])[:, None, None]
_ENDS_SWAPPED = np.array([0, 2, 1])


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
    stride = max(1, EDGES_PER_RUN // jobs**2)
    if groups > stride:
        return np.concatenate(
            [corrections(network, profiles[at : at + stride]) for at in range(0, groups, stride)]
        )
    features = profiles[:, :, profile.FEATURES].astype(np.float32).reshape(groups * jobs, -1)
    return network(features, complete_graphs(groups, jobs))[0].reshape(groups, jobs, 2)


def formula_slowdowns(profiles: Floats, load: Floats) -> Floats:
    """[groups, jobs], before the network's correction. `load` is the background's share, [groups, 1]."""
    busy, filled, priority = (profiles[:, :, at] for at in (profile.BUSY, profile.FILLED, profile.PRIORITY))
    return shared_slowdown(busy, filled, priority, load)


def predict_groups(network: Network, profiles: Floats, background: Floats | None = None) -> Groups:
    """`profiles` is [groups, jobs, PROFILE_WIDTH]; `background` is [groups, 2], in MiB and percent."""
    groups, jobs = profiles.shape[:2]
    # From here on a column, or an end of an interval, comes first: [..., groups, jobs]. NumPy is quicker
    # on such contiguous planes, for one group as for thousands.
    columns = profiles[:, :, : profile.FEATURES.start].transpose(2, 0, 1).copy()
    solo, memory, utilization = (
        columns[profile.STEP_MS],
        columns[profile.MEMORY_MIB],
        columns[profile.UTILIZATION],
    )
    load = np.zeros((groups, 1)) if background is None else background[:, 1:] / 100
    idle = idle_share(utilization[0], load)

    slowdown = np.ones((3, groups, jobs))
    if jobs == 1 and background is None:
        reach = np.zeros((2, groups, 1))
    else:
        slowdown[0] = formula = formula_slowdowns(profiles, load)
        if jobs > 1:
            factors = np.exp(corrections(network, profiles).astype(np.float64))
            np.maximum(formula * factors[:, :, 0], 1.0, out=slowdown[0])
            idle = np.maximum(corrected_idle_share(idle, _total(factors[:, :, 1]) / jobs), 0.0)
        reach = _slowdown_reach(columns, formula, None if background is None else load)
        np.maximum(slowdown[0] * np.exp(reach * _OUTWARDS), 1.0, out=slowdown[1:])

    step = solo * slowdown
    # The errors of the solo time and of the slowdown are taken to be independent.
    step[1:] = step[0] * np.exp(np.hypot(columns[profile.STEP_REACH], reach) * _OUTWARDS)
    np.minimum(np.maximum(step[1], solo[1]), step[0], out=step[1])
    samples_per_s = 1000 * columns[profile.SAMPLES_PER_STEP] / step.take(_ENDS_SWAPPED, axis=0)

    # One site's jobs err in the same direction, so their memory intervals are summed in full.
    device_memory = _total(memory) if background is None else _total(memory) + background[:, :1]
    if jobs > 1:
        np.minimum(device_memory[1], (1 - SHARED_MEMORY_MARGIN) * device_memory[0], out=device_memory[1])
        np.maximum(device_memory[2], (1 + SHARED_MEMORY_MARGIN) * device_memory[0], out=device_memory[2])
    device_utilization = _device_utilization(columns, 1.0 - idle, load)
    shares = _shares(utilization[0] / slowdown[0] + 1e-12, device_utilization - load, reach)
    return Groups(
        step_time_ms=step.transpose(1, 2, 0),
        solo_step_time_ms=solo.transpose(1, 2, 0),
        slowdown=slowdown.transpose(1, 2, 0),
        samples_per_s=samples_per_s.transpose(1, 2, 0),
        memory_mib=memory.transpose(1, 2, 0),
        utilization_pct=shares.transpose(1, 2, 0),
        device_memory_mib=device_memory[:, :, 0].T,
        device_utilization_pct=100 * device_utilization[:, :, 0].T,
        fits=device_memory[2, :, 0] <= columns[profile.CAPACITY_MIB, :, 0],
    )


def _total(values: Floats) -> Floats:
    """Over each group's jobs."""
    total: Floats = np.add.reduce(values, axis=-1, keepdims=True)
    return total


def _slowdown_reach(columns: Floats, formula: Floats, load: Floats | None) -> Floats:
    """How far down and up the slowdown's interval goes, as logarithms."""
    reach: Floats = columns[profile.SLOWDOWN_SLOPE] * np.log(np.minimum(formula, 2.0))
    reach += columns[profile.SLOWDOWN_CONSTANT]
    # Wider for a group larger than any measured, and nothing for a job that is alone. A pair is neither.
    if load is not None or formula.shape[1] != 2:
        tenants = formula.shape[1] + (0 if load is None else load > 0)
        reach *= np.where(tenants > columns[profile.LARGEST_GROUP], profile.DOUBT, tenants > 1)
    return reach


def _device_utilization(columns: Floats, value: Floats, load: Floats) -> Floats:
    """It lies between that of the busiest alone and that of all in turn, and within any calibrated reach."""
    _, lows, highs = columns[profile.UTILIZATION]
    value = np.maximum(value, load)
    if lows.shape[1] == 1:
        low, high = lows, highs + load
    else:
        down, up = columns[profile.DEVICE_UTILIZATION_REACH, :, :1]
        calibrated = down < 1.0
        low = np.where(calibrated, value - down, np.maximum.reduce(lows, axis=1, keepdims=True))
        high = np.where(calibrated, value + up, _total(highs) + load)
    return np.array(
        (value, np.minimum(np.maximum(low, load), value), np.maximum(np.minimum(high, 1.0), value))
    )


def _shares(busy: Floats, together: Floats, reach: Floats) -> Floats:
    """The jobs divide the device's utilization in proportion to the time that each keeps it busy."""
    shares: Floats = busy / _total(busy) * together
    if busy.shape[1] > 1:  # a job that is slowed more than predicted gets less of the card
        shares[1:] *= np.exp(reach[::-1] * _OUTWARDS)
    percent: Floats = 100 * np.minimum(shares, together[2])
    return percent
