"""`cotenant profile`: measure jobs alone and in groups on this machine."""

import functools
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cotenant.errors import CotenantError, InputError
from cotenant.schemas.request import MAX_JOBS, Sharing
from cotenant_service.cli.options import EncodingOption

if TYPE_CHECKING:
    from cotenant_datasets.profiler.campaign import Outcome

app = typer.Typer()


@app.command("profile")
def profile(
    plan: Annotated[
        Path, typer.Argument(metavar="PLAN", help="A table of jobs. Rows with one run_id run together.")
    ],
    out: Annotated[Path, typer.Option(help="The table to add rows to. Runs that it has are not repeated.")],
    device: Annotated[str, typer.Option(help="cuda:N, or cpu for a trial without a GPU.")] = "cuda:0",
    group_size: Annotated[
        list[int] | None,
        typer.Option(
            min=1,
            max=MAX_JOBS,
            help="Form groups of this size; may be repeated. By default 2, unless the plan names groups.",
        ),
    ] = None,
    budget: Annotated[
        int | None, typer.Option(min=1, help="The most runs in all. Groups are sampled evenly.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the sampling.")] = 0,
    site: Annotated[str | None, typer.Option(help="A name for this cluster and its software.")] = None,
    sharing: Annotated[Sharing, typer.Option(help="mps needs a running MPS daemon.")] = "time_slice",
    warmup_s: Annotated[float, typer.Option(min=0, help="How long a group runs before it is timed.")] = 5,
    measure_s: Annotated[float, typer.Option(min=0, help="How long it is timed.")] = 15,
    timeout_s: Annotated[float, typer.Option(min=0, help="How much longer than those a run may take.")] = 900,
    allow_busy: Annotated[
        bool, typer.Option("--allow-busy", help="Run beside other processes, and record them as background.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the plan's runs, and make none.")] = False,
    encoding: EncodingOption = None,
) -> None:
    """Run jobs alone and in groups as real processes, and add what was measured to a table."""
    from cotenant.table.io.saving import format_of
    from cotenant_datasets.profiler.campaign import Campaign, Selection
    from cotenant_datasets.profiler.device import open_device
    from cotenant_datasets.profiler.plan import read_plan
    from cotenant_datasets.profiler.runner import Timing, measure

    if not math.isfinite(warmup_s + measure_s + timeout_s) or warmup_s + measure_s + timeout_s > 1e6:
        raise InputError(
            "--warmup-s, --measure-s and --timeout-s should add up to at most 1,000,000 seconds."
        )
    format_of(out)
    jobs = read_plan(plan, encoding)
    if out.exists() and out.samefile(plan):
        raise InputError(f"{out} is the plan. Choose another --out.")
    sizes = sorted(set(group_size or ([] if jobs.groups else [2])) - {1})
    selection = Selection(tuple(sizes), budget, seed)
    selection.check(jobs)
    notices = list(jobs.notices)
    profiled = None if dry_run else open_device(device, sharing, allow_busy=allow_busy, notices=notices)
    for notice in notices:
        print(notice if "warning:" in notice else f"warning: {notice}", file=sys.stderr)
    if profiled is None:
        everyone = list(range(len(jobs.jobs)))
        for group in [*zip(everyone, strict=True), *selection.groups(jobs, everyone)]:
            print(" + ".join(str(jobs.jobs[member]) for member in group))
        return
    if profiled.gpu == "cpu":
        print(
            "This is a trial on the CPU. Its rows have the gpu `cpu`, and cannot be trained on.",
            file=sys.stderr,
        )
    run = functools.partial(
        measure, profiled=profiled, timing=Timing(warmup_s, measure_s, timeout_s), table=out
    )
    outcomes = []
    try:
        for outcome in Campaign(
            jobs, selection, out, profiled.gpu, sharing, (site or "").strip() or None, run
        ).outcomes():
            outcomes.append(outcome)
            if not outcome.was_recorded:
                print(_line(outcome), flush=True)
    except KeyboardInterrupt:
        print(f"Stopped. The finished runs are in {out}; run the same command to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    earlier = sum(outcome.was_recorded for outcome in outcomes)
    failed = sum(outcome.run is None for outcome in outcomes)
    print(f"Runs added to {out}: {len(outcomes) - earlier - failed}. Already there: {earlier}.")
    if failed:
        raise CotenantError(
            f"Runs that failed: {failed}. They are not recorded, so the same command retries them."
        )


def _line(outcome: "Outcome") -> str:
    if outcome.run is None:
        result = f"failed: {outcome.failure}"
    elif outcome.run.status == "oom":
        result = "out of memory" + (", so it is in no group" if len(outcome.jobs) == 1 else "")
    else:
        result = " and ".join(f"{row.step_time_ms:.1f} ms" for row in outcome.run.rows) + " a step"
    return f"[{outcome.number}/{outcome.total}] {' + '.join(map(str, outcome.jobs))}: {result}"
