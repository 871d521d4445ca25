"""The job level: solo profiles in, every figure of the shared GPU out, for many groups at once."""

from typing import NamedTuple

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.model.arrays import Features, Indexes
from cotenant.model.constants import Constants, IntervalConstants
from cotenant.model.features import JOB_FEATURES
from cotenant.model.memory import device_memory, fits
from cotenant.model.networks import Network
from cotenant.model.profile import Figures, features_of, figures_of
from cotenant.model.sharing import corrected_idle_share, idle_share, shared_slowdown

# The network is quickest, and its memory bounded, on about this many edges at a time.
EDGES_PER_RUN = 1024
_OUTWARDS = np.array([-1.0, 1.0])[:, None, None]
_ENDS_SWAPPED = np.array([0, 2, 1])
_CORRECTION_SCALE = JOB_FEATURES.index("correction_scale")


class Groups(NamedTuple):
    """A last axis of three is the value, its low end and its high end.

    The names are the reply's, with `device_` before those of the whole card.
    """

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


def complete_graphs(groups: int, jobs: int) -> Indexes:
    """The edges that join every job to itself and to every other job of its group."""
    nodes = np.arange(groups * jobs, dtype=np.int64)
    return np.array((nodes.repeat(jobs), nodes.reshape(groups, jobs).repeat(jobs, axis=0).ravel()))


def corrections(network: Network, profiles: Floats) -> Features:
    """[groups, jobs, 2]: the logarithms of the factors on each slowdown and on the idle share's exponent."""
    groups, jobs = profiles.shape[:2]
    stride = max(1, EDGES_PER_RUN // jobs**2)
    if groups > stride:
        return np.concatenate(
            [corrections(network, profiles[at : at + stride]) for at in range(0, groups, stride)]
        )
    features = features_of(profiles).astype(np.float32).reshape(groups * jobs, -1)
    return network(features, complete_graphs(groups, jobs))[0].reshape(groups, jobs, 2)


def formula_slowdowns(solo: Figures, load: Floats, constants: Constants) -> Floats:
    """[groups, jobs], before the network's correction. `load` is the background's share, [groups, 1]."""
    return shared_slowdown(solo.busy, solo.filled, solo.priority, load, constants.sharing)


def contention(formula: Floats, constants: IntervalConstants) -> Floats:
    """What the width of a slowdown's interval follows."""
    return np.log(np.minimum(formula, constants.largest_slowdown))


def predict_groups(
    network: Network, constants: Constants, profiles: Floats, background: Floats | None = None
) -> Groups:
    """`profiles` is [groups, jobs, PROFILE_WIDTH]; `background` is [groups, 2], in MiB and percent."""
    groups, jobs = profiles.shape[:2]
    solo = figures_of(profiles)  # from here on an interval's ends come first: [3, groups, jobs]
    load = np.zeros((groups, 1)) if background is None else background[:, 1:] / 100
    idle = idle_share(solo.utilization[0], load)

    slowdown = np.ones((3, groups, jobs))
    if jobs == 1 and background is None:
        step, width = solo.step_time_ms, np.zeros((2, groups, 1))
    else:
        slowdown[0] = formula = formula_slowdowns(solo, load, constants)
        if jobs > 1:
            factors = _factors(network, profiles)
            np.maximum(formula * factors[:, :, 0], 1.0, out=slowdown[0])
            idle = np.maximum(corrected_idle_share(idle, _total(factors[:, :, 1]) / jobs), 0.0)
        width = _slowdown_width(solo, formula, None if background is None else load, constants.intervals)
        np.maximum(slowdown[0] * np.exp(width * _OUTWARDS), 1.0, out=slowdown[1:])
        step = _shared_step(solo, slowdown, width)
    samples_per_s = 1000 * solo.samples_per_step / step.take(_ENDS_SWAPPED, axis=0)

    background_mib = 0.0 if background is None else background[:, 0]
    memory = device_memory(np.add.reduce(solo.memory_mib, axis=2), jobs, background_mib, constants.memory)
    utilization = _device_utilization(solo, 1.0 - idle, load)
    shares = _shares(solo.utilization[0] / slowdown[0] + 1e-12, utilization - load, width)
    return Groups(
        step_time_ms=step.transpose(1, 2, 0),
        solo_step_time_ms=solo.step_time_ms.transpose(1, 2, 0),
        slowdown=slowdown.transpose(1, 2, 0),
        samples_per_s=samples_per_s.transpose(1, 2, 0),
        memory_mib=solo.memory_mib.transpose(1, 2, 0),
        utilization_pct=shares.transpose(1, 2, 0),
        device_memory_mib=memory.T,
        device_utilization_pct=100 * utilization[:, :, 0].T,
        fits=fits(memory, solo.capacity_mib[:, 0]),
    )


def _factors(network: Network, profiles: Floats) -> Floats:
    """At a scale of zero the network's correction is exactly none, so it need not run."""
    if not np.count_nonzero(features_of(profiles)[:, :, _CORRECTION_SCALE]):
        return np.ones((*profiles.shape[:2], 2))
    return np.exp(corrections(network, profiles), dtype=np.float64)


def _total(values: Floats) -> Floats:
    """Over each group's jobs."""
    total: Floats = np.add.reduce(values, axis=-1, keepdims=True)
    return total


def _slowdown_width(
    solo: Figures, formula: Floats, load: Floats | None, constants: IntervalConstants
) -> Floats:
    """How far down and up the slowdown's interval goes, as logarithms."""
    width: Floats = solo.slowdown_slope * contention(formula, constants)
    width += solo.slowdown_constant
    # Wider for a group larger than any measured, and nothing for a job that is alone. A pair is neither.
    if load is not None or formula.shape[1] != 2:
        tenants = formula.shape[1] + (0 if load is None else load > 0)
        width *= np.where(tenants > solo.largest_group, constants.widening, tenants > 1)
    return width


def _shared_step(solo: Figures, slowdown: Floats, width: Floats) -> Floats:
    """The errors of the solo time and of the slowdown are taken to be independent."""
    step: Floats = solo.step_time_ms * slowdown
    step[1:] = step[0] * np.exp(np.hypot(solo.step_width, width) * _OUTWARDS)
    np.minimum(np.maximum(step[1], solo.step_time_ms[1]), step[0], out=step[1])
    return step


def _device_utilization(solo: Figures, value: Floats, load: Floats) -> Floats:
    """It lies between that of the busiest alone and that of all in turn, and within any calibrated band."""
    _, lows, highs = solo.utilization
    value = np.maximum(value, load)
    if lows.shape[1] == 1:
        low, high = lows, highs + load
    else:
        down, up = solo.device_utilization_width[:, :, :1]
        calibrated = down < 1.0
        low = np.where(calibrated, value - down, np.maximum.reduce(lows, axis=1, keepdims=True))
        high = np.where(calibrated, value + up, _total(highs) + load)
    return np.array(
        (value, np.minimum(np.maximum(low, load), value), np.maximum(np.minimum(high, 1.0), value))
    )


def _shares(busy: Floats, together: Floats, width: Floats) -> Floats:
    """The jobs divide the device's utilization in proportion to the time that each keeps it busy."""
    shares: Floats = busy / _total(busy) * together
    if busy.shape[1] > 1:  # a job that is slowed more than predicted gets less of the card
        shares[1:] *= np.exp(width[::-1] * _OUTWARDS)
    percent: Floats = 100 * np.minimum(shares, together[2])
    return percent
