"""The ready graphs that come with the package."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from cotenant.graphs.file import read_graph
from cotenant.graphs.graph import Graph

ZOO = Path(__file__).parent.parent / "data" / "zoo"


@cache
def zoo_index() -> dict[str, dict[str, Any]]:
    """Each name's description, parameter count and sizes."""
    return {entry["name"]: entry for entry in json.loads((ZOO / "index.json").read_bytes())}


def zoo_graph(name: str) -> Graph:
    return read_graph(ZOO / f"{name}.json.gz")
