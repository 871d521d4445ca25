"""The interference heat map: each job's slowdown beside each other job."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure
from numpy.typing import NDArray

from cotenant.errors import InputError
from cotenant.files import atomic_path
from cotenant.scoring.pairs import Pairs
from cotenant.table.io.opening import open_table

_FORMATS = (".png", ".svg", ".pdf")
_MOST_WITH_FIGURES = 20
_MOST_WITH_NAMES = 100
_NAME_CHARACTERS = 36


def check_picture(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell how to draw {path}. End its name in {', '.join(_FORMATS)}.")
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise InputError(f"Cannot write {path}: name a file in a folder that exists.")


def read_slowdowns(pairs: Pairs, scores: Path) -> NDArray[np.float32]:
    """[job, partner] from the scored table; NaN for pairs that failed or were not made."""
    columns = [
        batch.cells["predicted_slowdown"].cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
        for part in open_table(scores).parts
        for batch in part.batches(["predicted_slowdown"])
    ]
    slowdowns = np.full((len(pairs.names),) * 2, np.nan, dtype=np.float32)
    slowdowns[pairs.pairs.ravel(), pairs.pairs[:, ::-1].ravel()] = np.concatenate(columns)
    return slowdowns


def draw_heat_map(slowdowns: NDArray[np.float32], names: list[str], path: Path) -> None:
    side = min(3 + 0.45 * len(names), 16)
    figure = Figure(figsize=(side + 2.5, side + 1), layout="constrained")
    axes = figure.subplots()
    axes.set_facecolor("0.85")
    worst = float(np.nanmax(slowdowns, initial=1.1))
    image = axes.imshow(slowdowns, cmap="YlOrRd", vmin=1, vmax=worst, interpolation="nearest")
    figure.colorbar(image, label="step time shared / step time alone", shrink=0.8)
    axes.set(title="Predicted slowdown of each job beside each partner", xlabel="partner", ylabel="job")
    ticks = range(0, len(names), -(-len(names) // _MOST_WITH_NAMES))
    style: dict[str, Any] = {"parse_math": False, "fontsize": 9 if len(names) <= 50 else 7}
    labels = [_label(names[tick]) for tick in ticks]
    axes.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor", **style)
    axes.set_yticks(ticks, labels, **style)
    if len(names) <= _MOST_WITH_FIGURES:
        for job, partner in np.argwhere(~np.isnan(slowdowns)):
            slowdown = slowdowns[job, partner]
            color = "white" if slowdown - 1 > 0.6 * (worst - 1) else "black"
            axes.text(partner, job, f"{slowdown:.2f}", ha="center", va="center", color=color, fontsize=8)
    with atomic_path(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=120)


def _label(name: str) -> str:
    """Shortened in the middle, since names often differ only at their end."""
    name = "".join(character if character.isprintable() else " " for character in name)
    half = _NAME_CHARACTERS // 2
    return name if len(name) <= _NAME_CHARACTERS else f"{name[:half]}\u2026{name[1 - half :]}"
