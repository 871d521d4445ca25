"""Each node's time by physics alone, and what the operator network is told about the GPU."""

import math
from collections.abc import Mapping

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.costs.kinds import KINDS, LIBRARIES
from cotenant.costs.precision import is_autocast
from cotenant.graphs.graph import Axis
from cotenant.model.topology import REFERENCE_BATCH, Features
from cotenant.model.workload import BYTES, FLOPS, MIB, Workload
from cotenant.schemas.gpu import GpuSpec

# The columns of the terms, and of the network's corrections to them. They follow `Work.nodes`.
COMPUTE, MEMORY, WAVE, LAUNCH, HOST, RESERVE, LOADER = range(7)
TERMS = 7
CONTEXT_FEATURES = 14
GPU_FEATURES = 5
"""The last of the context features, which describe the card alone."""

# Where the network starts from: typical shares of the peaks, and typical overheads.
COMPUTE_EFFICIENCY = 0.65
BANDWIDTH_EFFICIENCY = 0.8
TILE_ELEMENTS = 1024
KERNEL_LATENCY_MS = 0.003
HOST_CALL_MS = 0.015
RESERVE_SHARE = 0.04
LOADER_MS_PER_MIB = 0.4

_LIBRARY_OF_KIND = np.eye(len(LIBRARIES))[[LIBRARIES.index(library) for library in KINDS.values()]]
_LAYOUT_LIBRARIES = [LIBRARIES.index(name) for name in ("convolution", "grouped_convolution", "norm")]
# PyTorch lets cuDNN use TF32 unless told otherwise; plain products use it only when asked.
_IN_CUDNN = np.array(["conv" in kind or kind == "recurrent" for kind in KINDS])
_FUSED_ATTENTION, _EAGER_ATTENTION = (list(KINDS).index(k) for k in ("fused_attention", "eager_attention"))


class Roofline:
    """A workload on one GPU."""

    def __init__(self, workload: Workload, gpu: GpuSpec, *, channels_last: bool) -> None:
        self._workload, self._gpu, self._channels_last = workload, gpu, channels_last
        self._tflops = _peak_tflops(workload, gpu)
        self.per_unit = np.empty((len(self._tflops), TERMS))
        """What one unit of each column of `Work.nodes` costs, in ms (MiB for the allocator's reserve)."""
        self.per_unit[:] = (
            0,
            1e-6 / (gpu.memory_bandwidth_gb_per_s * BANDWIDTH_EFFICIENCY),
            0,
            KERNEL_LATENCY_MS,
            HOST_CALL_MS,
            RESERVE_SHARE / MIB,
            LOADER_MS_PER_MIB / MIB,
        )
        self.per_unit[:, COMPUTE] = 1e-9 / (self._tflops * COMPUTE_EFFICIENCY)
        # However few outputs a product has, one multiprocessor must walk the whole depth of one tile.
        self.per_unit[:, WAVE] = self.per_unit[:, COMPUTE] * (2 * TILE_ELEMENTS * gpu.sm_count)

        libraries = _LIBRARY_OF_KIND[workload.kinds]
        self.site_design: Floats = np.column_stack(
            [
                np.ones(len(libraries)),
                libraries,
                workload.half & workload.on_matrix_units,
                libraries[:, _LAYOUT_LIBRARIES] * channels_last,
            ]
        )
        """For each node, which of a site's `KERNEL_PARAMETERS` apply to it."""

    def context(self, sizes: Mapping[Axis, int]) -> Features:
        workload, gpu = self._workload, self._gpu
        reference = workload.node_work(REFERENCE_BATCH, sizes) * self.per_unit + 1e-6
        context = np.empty((len(reference), CONTEXT_FEATURES), dtype=np.float32)
        context[:, 0] = workload.half
        context[:, 1] = np.log2(self._tflops / gpu.fp32_tflops) / 2
        context[:, 2] = np.clip(np.log2(reference[:, FLOPS] / reference[:, BYTES]) / 3, -2, 2)
        context[:, 3] = workload.kinds == _EAGER_ATTENTION
        context[:, 4] = self._tflops > gpu.fp32_tflops
        context[:, 5:] = (
            self._channels_last,
            workload.mode.training,
            is_autocast(workload.mode.precision),
            gpu.compute_capability is None,
            *gpu_features(gpu),
        )
        return context


def gpu_features(gpu: GpuSpec) -> list[float]:
    """Clipped to the span of real cards, so that a stranger's is treated like the nearest of them."""
    features = (
        math.log2(gpu.memory_bandwidth_gb_per_s / 1000) / 2,
        math.log2(gpu.sm_count / 80) / 2,
        math.log2(gpu.fp32_tflops * 40 / gpu.memory_bandwidth_gb_per_s) / 2,
        math.log2(max(gpu.l2_cache_mib or 12, 1) / 12) / 3,
        (min(gpu.compute_capability or 8, 9) - 8) / 3,
    )
    return [min(1.5, max(-1.5, feature)) for feature in features]


def _peak_tflops(workload: Workload, gpu: GpuSpec) -> Floats:
    precision = workload.mode.precision
    half = (gpu.bf16_tflops if "bf16" in precision else gpu.fp16_tflops) or gpu.fp32_tflops
    tf32 = gpu.tf32_tflops or gpu.fp32_tflops
    single = np.where(_IN_CUDNN[workload.kinds] | (precision == "tf32"), tf32, gpu.fp32_tflops)
    # Fused attention keeps fp32's accuracy whatever the setting, with three TF32 products for each.
    single[workload.kinds == _FUSED_ATTENTION] = max(gpu.fp32_tflops, tf32 / 3)
    return np.where(workload.on_matrix_units, np.where(workload.half, half, single), gpu.fp32_tflops)
