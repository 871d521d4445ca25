"""`cotenant sources`: list, download and convert the public measurements."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from cotenant.errors import CotenantError, InputError

app = typer.Typer(
    name="sources", no_args_is_help=True, help="List, download and convert public measurements."
)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of measurements.")]


@app.command("list")
def list_sources(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every pinned file.")] = False,
) -> None:
    """Show each source with its authors, its licence and what it is used for."""
    from cotenant_datasets.public.sources import sources

    if as_json:
        print(json.dumps([asdict(source) for source in sources().values()], indent=2))
        return
    for source in sources().values():
        print(
            f"{source.name}: {source.about}\n  By: {source.credit}\n"
            f"  Licence: {source.licence}. Use: {source.use}."
        )


@app.command("download")
def download_sources(
    folder: Folder,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="By default, all whose licence allows any use."),
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(help="A mirror that serves REPOSITORY/COMMIT/PATH, in place of GitHub.")
    ] = None,
) -> None:
    """Fetch the pinned files from their authors, and check their hashes. Run it again to resume."""
    from rich.console import Console
    from rich.progress import track

    from cotenant_datasets.public.download import ORIGIN, UnreachableError, download, new_client
    from cotenant_datasets.public.sources import source_named, sources

    chosen = [source_named(name) for name in dict.fromkeys(names or ())]
    chosen = chosen or [source for source in sources().values() if not source.restricted]
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.")
    origin, failures = base_url or ORIGIN, 0
    console = Console(stderr=True)
    with new_client(origin) as client:
        for source in chosen:
            print(f"{source.name}, by {source.credit}. Licence: {source.licence}.", flush=True)
            outcomes = []
            for pinned in track(
                source.files, "", console=console, transient=True, disable=not console.is_terminal
            ):
                try:
                    outcomes.append(download(pinned, folder, client, origin=origin))
                except UnreachableError as error:
                    raise CotenantError(f"{error} Run the command again to resume.") from None
                except CotenantError as error:
                    failures += 1
                    print(f"  {error}", file=sys.stderr)
            print(f"  {outcomes.count(True)} files fetched, {outcomes.count(False)} already here.")
    for source in () if names else sources().values():
        if source.restricted:
            print(f"{source.name} is fetched only when you name it. Licence: {source.licence}.")
    if failures:
        raise CotenantError(f"{failures} files could not be fetched. Run the command again to retry them.")


@app.command("convert")
def convert_sources(
    folder: Folder,
    out: Annotated[Path, typer.Option(help="The table to write: .csv, .jsonl or .parquet.")],
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="By default, those in DIR that are meant for training."),
    ] = None,
) -> None:
    """Write downloaded sources as one table, with their models' graphs in a folder beside it."""
    from cotenant_datasets.public import import_source, importable_sources, sources
    from cotenant_datasets.public.convert import write_table

    present = [name for name in importable_sources() if (folder / name).is_dir()]
    names = names or [name for name in present if sources()[name].use == "train"]
    if not names:
        raise InputError(f"{folder} has no source to train on. Run: cotenant sources download {folder}")
    if any(
        out.resolve() == (folder / p.file).resolve() for source in sources().values() for p in source.files
    ):
        raise InputError(f"{out} is one of the downloaded files. Choose another --out.")
    runs = []
    for name in dict.fromkeys(names):
        imported = import_source(name, folder)
        runs += imported.runs
        print(f"{name}: {len(imported.runs):,} runs. Licence: {sources()[name].licence}.")
        for reason, count in imported.left_out.most_common():
            print(f"  {count:,} left out: {reason}")
    failures = write_table(runs, out)
    for reason in failures.values():
        print(f"warning: left out, with its runs: {reason}", file=sys.stderr)
    print(f"Wrote {out}.")
