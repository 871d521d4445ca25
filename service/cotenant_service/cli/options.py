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
EncodingOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Of the text files read, such as cp1250. UTF-8, -16, -32 and cp1252 need none.",
    ),
]
