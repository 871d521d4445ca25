"""The named links between GPUs, and which are assumed for a card."""

import tomllib
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

Level = Literal["intra_node", "inter_node"]


class Preset(NamedTuple):
    """`links.toml` describes these."""

    nominal_gb_per_s: float
    like: str | None = None
    two_nodes_differ: bool = False


_FILE = tomllib.loads(Path(__file__).with_name("links.toml").read_text(encoding="utf-8"))
PRESETS = {name: Preset(**entry) for name, entry in _FILE["links"].items()}


@lru_cache(maxsize=1024)
def assumed_preset(gpu: str, level: Level) -> str:
    matching = (e for e in _FILE["assumed"] if any(fnmatchcase(gpu, pattern) for pattern in e["gpus"]))
    return str(next(matching)[level])
