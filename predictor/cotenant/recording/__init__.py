"""Measuring a real job. This file imports torch only when `record` is called."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from cotenant.extras import needs_extra

if TYPE_CHECKING:
    from torch.nn import Module
    from torch.optim import Optimizer


def record(
    model: "Module",
    optimizer: "Optimizer | None" = None,
    *,
    table: str | os.PathLike[str] = "runs.csv",
    name: str | None = None,
    site: str | None = None,
    warmup_steps: int = 10,
    measure_s: float = 20,
) -> AbstractContextManager[None]:
    """Measure the loop in a `with` block, add one row to `table`, and save the model's graph beside it.

        with cotenant.record(model, optimizer, table="runs.csv"):
            train(model, optimizer, loader)

    A step ends with `optimizer.step()`; with no optimizer, each call of the model is a step of inference.
    After `warmup_steps`, steps are timed for `measure_s` or to the end of the block. Then the row is written
    and the loop goes on unwatched. Bad arguments raise at once; later trouble is only a warning.
    """
    with needs_extra("train", "Recording a training loop"):
        from cotenant.recording.recorder import Recorder

    return Recorder(
        model,
        optimizer,
        table=Path(table),
        name=name,
        site=site,
        warmup_steps=warmup_steps,
        measure_s=measure_s,
    )
