"""`cotenant zoo`: rebuild the ready graphs."""

from pathlib import Path
from typing import Annotated

import typer

from cotenant.errors import InputError, quoted, suggestion
from cotenant.extras import needs_extra

app = typer.Typer(name="zoo", no_args_is_help=True, help="Rebuild the ready graphs.")


@app.command("build")
def build(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, all.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder to write to, in place of the package's.")] = None,
) -> None:
    """Capture the zoo's models from their definitions, and write their graphs and the index."""
    from rich.console import Console
    from rich.progress import track

    from cotenant.graphs import zoo

    folder = out or zoo.ZOO
    with needs_extra("train", "Rebuilding the zoo"):
        from cotenant_datasets.zoo import ZOO
        from cotenant_datasets.zoo.build import build_zoo

        for name in names or ():
            if name not in ZOO:
                raise InputError(f"The zoo has no model {quoted(name)}.{suggestion(name, ZOO)}")
        build_zoo(folder, track(names or list(ZOO), "Capturing", console=Console(stderr=True)))
    print(f"Wrote {len(names or ZOO)} of the zoo's {len(ZOO)} graphs to {folder}")
