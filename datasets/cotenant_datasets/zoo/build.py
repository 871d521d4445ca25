"""Write the zoo's graphs and their index."""

import json
from collections.abc import Iterable
from pathlib import Path

from cotenant.files import write_atomically
from cotenant_datasets.zoo import ZOO


def build_zoo(folder: Path, names: Iterable[str]) -> None:
    """Capture these models. The index keeps the entries that it has for the others."""
    folder.mkdir(parents=True, exist_ok=True)
    index = folder / "index.json"
    entries = {entry["name"]: entry for entry in json.loads(index.read_bytes())} if index.exists() else {}
    for name in names:
        graph = ZOO[name].capture()
        graph.save(folder / f"{name}.json.gz")
        entries[name] = {
            "name": name,
            "description": ZOO[name].description,
            "parameter_count": graph.parameter_count,
            "sizes": {axis: allowed._asdict() for axis, allowed in graph.sizes.items()},
        }
        lines = ",\n".join(json.dumps(entries[known]) for known in sorted(entries.keys() & ZOO.keys()))
        write_atomically(index, f"[\n{lines}\n]\n".encode())
