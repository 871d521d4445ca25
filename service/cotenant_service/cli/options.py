"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

BundleOption = Annotated[
    Path | None, typer.Option(envvar="COTENANT_BUNDLE", help="A bundle's folder. By default the shipped one.")
]
GpuCatalogOption = Annotated[
    Path | None, typer.Option(envvar="COTENANT_GPU_CATALOG", help="A JSON file of more cards.")
]
