"""`cotenant import`: monitor logs and a list of jobs, as a table."""

import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from cotenant.errors import InputError
from cotenant_service.cli.options import EncodingOption, GpuCatalogOption

app = typer.Typer()


@app.command("import")
def import_logs(
    jobs: Annotated[Path, typer.Argument(metavar="JOBS", help="A table of what ran, where and when.")],
    out: Annotated[Path, typer.Option(help="The table to write: .csv, .jsonl or .parquet.")],
    logs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[LOG]...", help="Logs and traces. HOST=FILE says which machine one is from."),
    ] = None,
    columns: Annotated[
        str | None, typer.Option(help="The nvidia-smi query of the logs that have no header.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of times that have none, such as Europe/Berlin or +02:00.")
    ] = None,
    skip_s: Annotated[
        float, typer.Option(min=0, help="Seconds to leave out after a job starts or ends on a card.")
    ] = 0,
    site: Annotated[str | None, typer.Option(help="The site of the jobs that name none.")] = None,
    gpu_catalog: GpuCatalogOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Join nvidia-smi, DCGM and PyTorch profiler logs with a list of jobs, into a table to train on."""
    from cotenant.gpus.catalog import Catalog
    from cotenant.recording.graph_files import with_portable_models
    from cotenant.table.io.saving import format_of
    from cotenant.table.writing import write_runs
    from cotenant_datasets.logs.joining import join_logs

    format_of(out)
    if not math.isfinite(skip_s):
        raise InputError("--skip-s should be a number of seconds.")
    inputs = [jobs, *(Path(name) for log in logs or () for name in (log, log.partition("=")[2]))]
    if out.exists() and any(path.is_file() and path.samefile(out) for path in inputs):
        raise InputError(f"{out} is one of the inputs. Choose another --out.")
    joined = join_logs(
        jobs,
        logs or [],
        catalog=Catalog(gpu_catalog),
        columns=columns,
        timezone=timezone,
        skip_s=skip_s,
        encoding=encoding,
    )
    for notice in joined.notices:
        print(f"warning: {notice}", file=sys.stderr)
    if not joined.runs:
        raise InputError(f"No job has a measurement, so {out} was not written.")
    write_runs((with_portable_models(replace(run, site=run.site or site), out) for run in joined.runs), out)
    shared = sum(len(run.rows) > 1 for run in joined.runs)
    print(f"Wrote {out}. Runs of a job alone: {len(joined.runs) - shared}. Runs of jobs together: {shared}.")
