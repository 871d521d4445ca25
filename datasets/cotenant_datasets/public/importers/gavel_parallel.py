"""Gavel's 2020 jobs on 2, 4 and 8 GPUs, which the `gavel` source reads after those on one."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from cotenant.table.runs import Row, Run
from cotenant_datasets.public.parallel import placed_row, spread


def read_parallel(
    document: dict[str, Any], card: str, campaign: Run, solo_row: Callable[[str, float, Run], Row]
) -> Iterator[Run]:
    """`solo_row` makes a workload's row on one GPU from its name and its steps per second."""
    for block in (card, f"{card}_unconsolidated"):
        for key, partners in document[block].items():
            name, gpus = ast.literal_eval(key)
            if gpus == 1:
                continue
            single = solo_row(name, document[card][str((name, 1))]["null"], campaign)
            # The source says neither how many servers an unconsolidated job had nor what joined them.
            placement = spread(gpus, 1 if block == card else gpus)
            summed_steps_per_s = partners["null"]
            row = placed_row(
                single.job.model_copy(update={"placement": placement}),
                1000 * gpus / summed_steps_per_s if summed_steps_per_s else None,
                single.step_time_ms,
                **single.other,
                workload=name.partition(" ")[0],
                assumed_placement=True,
            )
            rows = (replace(row, timed_loader=single.timed_loader),)
            yield replace(campaign, rows=rows, status="ok" if summed_steps_per_s else "failed")
