"""A retrained site's entry in the calibration."""

from collections.abc import Sequence

from cotenant.bundle.format import Evidence, Site
from cotenant.table.runs import Run


def joined(earlier: Evidence, new: Evidence) -> Evidence:
    modes = sorted({*earlier.sharing, *new.sharing})
    return Evidence(
        gpus=tuple(sorted({*earlier.gpus, *new.gpus})),
        quantities=tuple(dict.fromkeys((*earlier.quantities, *new.quantities))),
        sharing={m: tuple(sorted({*earlier.sharing.get(m, ()), *new.sharing.get(m, ())})) for m in modes},
        largest_group=max(earlier.largest_group, new.largest_group),
        largest_weights_mib=max(earlier.largest_weights_mib, new.largest_weights_mib),
        longest_pass_ms=max(earlier.longest_pass_ms, new.longest_pass_ms),
    )


def always_times_loader(runs: Sequence[Run], earlier: Site | None) -> bool:
    """Whether a site knows its step times only with the input pipeline in them.

    Nothing then tells the pipeline's time from the rest, so the site's answers have to include it.
    """
    rows = (row for run in runs for row in run.rows)
    timings = [row.timed_loader for row in rows if row.step_time_ms and not row.job.loader_samples_per_s]
    if earlier and "step_time" in earlier.evidence.quantities:
        timings.append(earlier.timed_loader)
    return bool(timings) and all(timings)
