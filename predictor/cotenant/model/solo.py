"""A job alone on a GPU: from its operators' terms to step time, utilization and memory.

These formulas use only arithmetic, so that they serve NumPy in prediction and torch in training. Every term
grows with the batch and no factor depends on it, so neither time nor memory can fall as the batch grows.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from cotenant.model.roofline import COMPUTE, HOST, LAUNCH, LOADER, MEMORY, RESERVE, WAVE
from cotenant.model.workload import Work
from cotenant.schemas.gpu import GpuSpec

Values: TypeAlias = Any
"""A float, a NumPy array or a torch tensor."""

# The host runs ahead of the GPU, so the slower of the two sets the pace. They overlap imperfectly where they
# are close, which a norm of this order gives.
OVERLAP_ORDER = 5
STEP_OVERHEAD_MS = 0.4
IDLE_SHARE = 0.01
CONTEXT_MIB, CONTEXT_MIB_PER_SM = 450, 4
LIBRARY_WORKSPACE_MIB = 17
RESERVE_SHARE = 0.04
WORKSPACE_SHARE = 0.5


class Sums(NamedTuple):
    """Corrected terms: for each node, or summed over a job's nodes."""

    work_ms: Values
    """Time in which the card's compute or bandwidth is the limit."""
    compute_ms: Values
    """The part of `work_ms` that is due to compute."""
    latency_ms: Values
    """Time in which a kernel runs without filling the card."""
    host_ms: Values
    optimizer_host_ms: Values
    reserve_mib: Values
    loader_ms: Values
    """Waiting for the input and copying it to the card."""


class Footprint(NamedTuple):
    """What the formulas need beside the operators' terms."""

    allocated_mib: Values
    largest_tensor_mib: Values
    context_mib: Values
    timed_loader: Values
    """1 where loading the input is inside the step's time, and otherwise 0."""

    @classmethod
    def of(cls, work: Work, gpu: GpuSpec, *, timed_loader: bool) -> "Footprint":
        context_mib = CONTEXT_MIB + CONTEXT_MIB_PER_SM * gpu.sm_count
        return cls(work.allocated_mib, work.largest_tensor_mib, context_mib, float(timed_loader))


class Alone(NamedTuple):
    step_ms: Values
    busy_ms: Values
    host_ms: Values
    loader_ms: Values
    load_while_busy: Values
    """What the monitor shows of a job that never waits: a little under 1."""
    allocated_mib: Values
    reserved_mib: Values
    device_mib: Values


def node_sums(terms: Values, kernel_factor: Values, is_optimizer: Values) -> Sums:
    """`terms` are the corrected ones, a row for each node; `kernel_factor` is the site's for each node."""
    compute, memory = terms[:, COMPUTE] ** 2, terms[:, MEMORY] ** 2
    squared = compute + memory + 1e-18
    work = squared**0.5 * kernel_factor
    return Sums(
        work_ms=work,
        compute_ms=work * compute / squared,
        latency_ms=terms[:, WAVE] + terms[:, LAUNCH],
        host_ms=terms[:, HOST] * (1 - is_optimizer),
        optimizer_host_ms=terms[:, HOST] * is_optimizer,
        reserve_mib=terms[:, RESERVE],
        loader_ms=terms[:, LOADER],
    )


def alone(sums: Sums, footprint: Footprint, site: Mapping[str, Values]) -> Alone:
    def factor(name: str) -> Values:
        return math.e ** site[name]

    busy = sums.work_ms + sums.latency_ms * factor("kernel_latency")
    host = (sums.host_ms + sums.optimizer_host_ms * factor("optimizer_host")) * factor("host")
    host = host + STEP_OVERHEAD_MS * factor("step_overhead")
    loader = footprint.timed_loader * sums.loader_ms * factor("loader")
    scale = busy + host  # keeps the powers within floating point's range
    overlapped = ((busy / scale) ** OVERLAP_ORDER + (host / scale) ** OVERLAP_ORDER) ** (1 / OVERLAP_ORDER)
    step = scale * overlapped + loader
    load_while_busy = 1 / (1 + IDLE_SHARE * factor("idle"))

    allocated = footprint.allocated_mib + LIBRARY_WORKSPACE_MIB
    reserve = (RESERVE_SHARE * allocated + sums.reserve_mib) * factor("allocator_reserve")
    reserved = allocated + reserve + WORKSPACE_SHARE * footprint.largest_tensor_mib * factor("workspace")
    device = reserved + footprint.context_mib * factor("context")
    return Alone(step, busy, host, loader, load_while_busy, allocated, reserved, device)
