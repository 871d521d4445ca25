"""The solo formulas over a batch, and their error against whichever labels each example has."""

import torch
from torch import Tensor

from cotenant.model.parameters import SOLO_PARAMETERS
from cotenant.model.roofline import TERMS
from cotenant.model.solo import Alone, Sums, alone, node_sums
from cotenant_models.training.examples import Batch

# Errors are absolute, as they are reported, and rounded off below this.
SMOOTHING = 0.01


def predict_alone(batch: Batch, corrections: Tensor, sites: Tensor) -> Alone:
    """`corrections` has a row for each of the batch's nodes; `sites` has each example's parameters."""
    log_factors, sensitivities = corrections.tensor_split([TERMS], dim=1)
    site_design = torch.cat([batch.site_design, sensitivities], dim=1)
    per_node = sites[:, : site_design.shape[1]].index_select(0, batch.example_of)
    kernel_factor = (site_design * per_node).sum(dim=1).exp()
    nodes = torch.stack(node_sums(batch.terms * log_factors.exp(), kernel_factor, batch.is_optimizer))
    sums = torch.zeros(len(nodes), batch.size).index_add(1, batch.example_of, nodes)
    return alone(Sums(*sums), batch.footprint, dict(zip(SOLO_PARAMETERS, sites.T, strict=True)))


def solo_errors(batch: Batch, predicted: Alone) -> Tensor:
    """[examples, 3]: log(predicted / measured) of time and of memory, and the utilization's difference.

    NaN where there is no label.
    """
    step_ms, memory_mib, utilization, kind, is_lower_bound, least_step_ms = batch.labels
    step = torch.maximum(predicted.step_ms, least_step_ms)
    by_kind = torch.stack([predicted.device_mib, predicted.reserved_mib, predicted.allocated_mib])
    memory = by_kind.gather(0, kind.long()[None])[0].log() - memory_mib.log()
    memory = torch.where((is_lower_bound > 0) & (memory > 0), 0, memory)
    busy = predicted.load_while_busy * predicted.busy_ms / step
    return torch.stack([step.log() - step_ms.log(), memory, busy - utilization], dim=1)


def absolute(errors: Tensor) -> Tensor:
    """Smooth at zero, and zero where there is no label."""
    return (errors.nan_to_num(0) ** 2 + SMOOTHING**2).sqrt() - SMOOTHING
