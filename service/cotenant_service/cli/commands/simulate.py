"""`cotenant simulate`: what sharing would gain on a cluster."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from cotenant_service.cli.options import BundleOption, EncodingOption, GpuCatalogOption

app = typer.Typer()


@app.command("simulate")
def simulate(
    trace: Annotated[
        Path, typer.Argument(help="A table of jobs, each with arrival_s, and remaining_steps or duration_s.")
    ],
    gpus: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=COUNT", help="GPUs of the cluster. Repeat for each type."),
    ] = None,
    sharing: Annotated[str | None, typer.Option(help="time_slice (the default) or mps, for --gpus.")] = None,
    site: Annotated[str | None, typer.Option(help="The site of --gpus.")] = None,
    cluster: Annotated[
        Path | None, typer.Option(help="In place of --gpus: a table of gpu, count, sharing and site.")
    ] = None,
    measured: Annotated[
        list[Path] | None,
        typer.Option(help="A table of measured runs, at whose speeds the jobs then advance."),
    ] = None,
    policy: Annotated[
        list[str] | None, typer.Option(help="A policy to run; by default all. Repeatable.")
    ] = None,
    max_jobs_per_gpu: Annotated[int, typer.Option(min=1, max=16, help="The most that share a GPU.")] = 2,
    timeline: Annotated[
        Path | None, typer.Option(help="Draw each GPU's jobs to a .png, .svg or .pdf file.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For random packing.")] = 0,
    bundle: BundleOption = None,
    gpu_catalog: GpuCatalogOption = None,
    encoding: EncodingOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON for programs.")] = False,
) -> None:
    """Replay a trace of jobs on a cluster under each placement policy."""
    from rich.console import Console
    from rich.progress import track

    from cotenant import InputError, Predictor
    from cotenant.predictor import engine_of
    from cotenant_service.simulator import reading
    from cotenant_service.simulator.assembly import assemble
    from cotenant_service.simulator.policies import policy_named, policy_names
    from cotenant_service.simulator.report import print_report, report

    if bool(cluster) == bool(gpus):
        raise InputError("Describe the cluster with either --gpus NAME=COUNT or --cluster FILE.")
    if cluster and (sharing or site):
        raise InputError("With --cluster, give sharing and site as columns of that file.")
    if timeline:
        from cotenant.scoring.heat_map import check_picture

        check_picture(timeline)
    policies = [policy_named(name) for name in dict.fromkeys(policy or policy_names())]
    engine = engine_of(Predictor(bundle, gpu_catalog=gpu_catalog))
    arrivals, warnings = reading.read_trace(trace, engine.catalog, encoding)
    if cluster:
        pools, more = reading.read_cluster(cluster, engine.catalog, encoding)
        warnings += more
    else:
        pools = reading.pools_from_flags(gpus or [], sharing or "time_slice", site, engine.catalog)
    simulator, more = assemble(
        engine, pools, arrivals, measured or [], seats=max_jobs_per_gpu, encoding=encoding
    )
    warnings += more
    for warning in warnings:
        print("".join(c if c.isprintable() else " " for c in warning), file=sys.stderr)

    console = Console(stderr=True)
    progress = track(policies, "Simulating", console=console, transient=True, disable=not console.is_terminal)
    histories = {one.name: simulator.run(one, seed=seed) for one in progress}
    document = report(histories, "measured" if measured else "predicted", warnings, engine.version)
    if as_json:
        print(json.dumps(document, indent=2))
    else:
        print_report(document)
    if timeline:
        from cotenant_service.simulator.timeline import draw_timeline

        ordered = {result["policy"]: histories[result["policy"]] for result in document["policies"]}
        draw_timeline(ordered, pools, f"Jobs advance at {document['speeds']} speeds", timeline)
        print(f"Wrote {timeline}.", file=sys.stderr)
