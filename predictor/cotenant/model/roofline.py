"""Each node's time by physics alone."""

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.costs.kinds import KINDS, LIBRARIES
from cotenant.model.constants import RooflineConstants
from cotenant.model.workload import MIB, Workload
from cotenant.schemas.gpu import GpuSpec

TERMS = ("compute", "memory", "wave", "launch", "host", "reserve", "loader")
"""What each column of `Work.nodes` costs. The operator network gives a factor on each."""
COMPUTE, MEMORY, WAVE, LAUNCH, HOST, RESERVE, LOADER = range(len(TERMS))

_LIBRARY_OF_KIND = np.eye(len(LIBRARIES))[[LIBRARIES.index(library) for library in KINDS.values()]]
_LAYOUT_LIBRARIES = [LIBRARIES.index(name) for name in ("convolution", "grouped_convolution", "norm")]
# PyTorch lets cuDNN use TF32 unless told otherwise; plain products use it only when asked.
_IN_CUDNN = np.array(["conv" in kind or kind == "recurrent" for kind in KINDS])


class Roofline:
    """A workload on one GPU."""

    def __init__(
        self, workload: Workload, gpu: GpuSpec, constants: RooflineConstants, *, channels_last: bool
    ) -> None:
        self.workload, self.gpu, self.channels_last = workload, gpu, channels_last
        self.peak_tflops = _peak_tflops(workload, gpu)
        self.per_unit = np.empty((len(self.peak_tflops), len(TERMS)))
        """What one unit of each column of `Work.nodes` costs, in ms (MiB for the allocator's reserve)."""
        self.per_unit[:] = (
            0,
            1e-6 / (gpu.memory_bandwidth_gb_per_s * constants.bandwidth_efficiency),
            0,
            constants.kernel_latency_ms,
            constants.host_call_ms,
            constants.reserve_share / MIB,
            constants.loader_ms_per_mib / MIB,
        )
        self.per_unit[:, COMPUTE] = 1e-9 / (self.peak_tflops * constants.compute_efficiency)
        # However few outputs a product has, one multiprocessor must walk the whole depth of one tile.
        self.per_unit[:, WAVE] = self.per_unit[:, COMPUTE] * (2 * constants.tile_elements * gpu.sm_count)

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


def _peak_tflops(workload: Workload, gpu: GpuSpec) -> Floats:
    precision = workload.mode.precision
    half = (gpu.bf16_tflops if "bf16" in precision else gpu.fp16_tflops) or gpu.fp32_tflops
    tf32 = gpu.tf32_tflops or gpu.fp32_tflops
    single = np.where(_IN_CUDNN[workload.kinds] | (precision == "tf32"), tf32, gpu.fp32_tflops)
    # Fused attention keeps fp32's accuracy whatever the setting, with three TF32 products for each.
    single[workload.is_kind("fused_attention")] = max(gpu.fp32_tflops, tf32 / 3)
    return np.where(workload.on_matrix_units, np.where(workload.half, half, single), gpu.fp32_tflops)
