"""The pictures of the accuracy page. Every point in them was held out."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from cotenant.files import atomic_path
from cotenant_models.data.folds import FOLDS
from cotenant_models.recipes.pipeline import Trial
from cotenant_models.recipes.shipped.tasks import GAVEL_CARDS, Task, at_gavel, of_folds, pooled, select

# The start of the names of the tasks that each panel shows, its title and its unit.
PANELS = (
    ("step time, unseen model (timm training", "Step time, unseen model (timm)", "ms"),
    ("step time, no site given", "Step time, no site given (left-out campaigns)", "ms"),
    ("step time, never trained on", "Step time, never trained on (neusight)", "ms"),
    ("device memory, unseen model", "Memory, unseen model (milabench, gpumemnet)", "MiB"),
    ("slowdown, unseen pair (Gavel", "Slowdown, unseen pair (Gavel 2020)", "times"),
    ("slowdown, given solo profiles", "Slowdown, never trained on (lucid, kace)", "times"),
)


def predicted_against_measured(tasks: Sequence[Task], path: Path) -> None:
    figure = Figure(figsize=(12, 8), layout="constrained")
    for axes, (prefix, title, unit) in zip(figure.subplots(2, 3).flat, PANELS, strict=True):
        shown = pooled(tasks, prefix).comparisons
        measured, predicted = np.array([(each.measured, each.value) for each in shown]).T
        ends = np.array(
            [min(measured.min(), predicted.min()) / 1.1, max(measured.max(), predicted.max()) * 1.1]
        )
        axes.fill_between(ends, ends / 1.1, ends * 1.1, color="0.87", label="within 10%")
        axes.scatter(measured, predicted, s=8, alpha=0.35 if len(shown) > 200 else 0.9, linewidths=0)
        axes.set(xlim=ends, ylim=ends, xlabel=f"measured, {unit}", ylabel=f"predicted, {unit}")
        if unit != "times":
            axes.set(xscale="log", yscale="log")
        axes.set_title(title, fontsize=11)
        axes.legend(loc="upper left", frameon=False)
    _save(figure, path)


def slowdown_heat_maps(trials: Mapping[str, Trial], path: Path) -> None:
    """Each pair is predicted by the fold that left it out. Pairs that failed to run are blank."""
    pairs = of_folds(trials, "job/pair", range(FOLDS))
    figure = Figure(figsize=(12, 7.6), layout="constrained")
    grid = figure.subplots(2, len(GAVEL_CARDS), sharex=True, sharey=True)
    cells = {card: select(pairs, "slowdown", at_gavel(card), given_solo=True) for card in GAVEL_CARDS}
    jobs = sorted({(r.job.model, r.job.batch_size) for cs in cells.values() for c in cs for r in c.run.rows})
    names = [f"{model.rpartition('/')[2].partition('@')[0]} {size}" for model, size in jobs]
    for column, (card, comparisons) in enumerate(cells.items()):
        maps = np.full((2, len(jobs), len(jobs)), np.nan)
        for each in comparisons:
            places = [jobs.index((row.job.model, row.job.batch_size)) for row in each.run.rows]
            own = each.row or 0
            maps[:, places[own], places[1 - own]] = each.measured, each.value
        for axes, values, kind in zip(grid[:, column], maps, ("measured", "predicted"), strict=True):
            image = axes.imshow(values, vmin=1, vmax=4, cmap="viridis", aspect="auto")
            axes.set_title(f"{card.upper()}, {kind}", fontsize=11)
            axes.set_xticks(range(len(jobs)), names, rotation=90, fontsize=7)
            axes.set_yticks(range(len(jobs)), names, fontsize=7)
    figure.colorbar(image, ax=grid, extend="max", label="slowdown of the row's job beside the column's")
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    with atomic_path(path) as scratch:
        figure.savefig(scratch, format="png", dpi=90)
