"""Fitted parameters and the runs behind them, as a bundle's record of a site."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor

from cotenant.bundle.format import Evidence, Site
from cotenant.model.parameters import SHARING_PARAMETERS, SOLO_PARAMETERS
from cotenant.schemas.request import Sharing
from cotenant.table.runs import Run
from cotenant_models.training.examples import Example

FAMILIAR = (1.0, *(0.0 for _ in SHARING_PARAMETERS[1:]))
"""The population's sharing parameters."""


def site_record(solo: Tensor, sharing: Sequence[float], evidence: Evidence) -> Site:
    values = zip((*SOLO_PARAMETERS, *SHARING_PARAMETERS), (*solo.tolist(), *sharing), strict=True)
    return Site(parameters={name: round(value, 6) for name, value in values}, evidence=evidence)


def evidence_of(examples: Sequence[Example], shared: Sequence[Run]) -> Evidence:
    """The runs' GPUs go by their catalog names."""
    columns: dict[Literal["step_time", "memory", "utilization"], list[float]] = {
        "step_time": [example.labels.step_ms for example in examples],
        "memory": [e.labels.memory_mib for e in examples if e.run.rows[0].memory_kind == "device"],
        "utilization": [example.labels.utilization for example in examples],
    }
    modes: set[Sharing] = {run.sharing for run in shared}
    passes = [
        e.labels.step_ms / e.run.rows[0].job.accumulation_steps for e in examples if e.labels.step_ms > 0
    ]
    return Evidence(
        gpus=tuple(sorted({run.gpu for run in (*(example.run for example in examples), *shared)})),
        quantities=tuple(name for name, values in columns.items() if any(value >= 0 for value in values)),
        sharing={mode: tuple(sorted({r.gpu for r in shared if r.sharing == mode})) for mode in sorted(modes)},
        largest_group=max((len(run.rows) for run in shared), default=1),
        largest_weights_mib=round(max((example.weights_mib for example in examples), default=0), 1),
        longest_pass_ms=round(max(passes, default=0), 1),
    )
