"""timm's models under today's names, from `data/timm_models.tsv`."""

import csv
from functools import cache
from typing import NamedTuple

from cotenant_datasets.public.sources import DATA

# Published counts are rounded to 10,000, and a few models have since gained a bias or a norm.
ROUNDING, DRIFT = 5_000, 5e-4


class TimmModel(NamedTuple):
    name: str
    architecture: str
    family: str
    parameters: int
    """With 1,000 classes."""
    former_names: list[str]
    built_as: str
    """A model of today's timm, with the options that turn it into this one."""


@cache
def timm_models() -> dict[str, TimmModel]:
    """By today's name and by each former one."""
    with (DATA / "timm_models.tsv").open(encoding="utf-8", newline="") as file:
        _, *lines = csv.reader(file, delimiter="\t")
    models = [
        TimmModel(name, architecture, family, int(count), former.strip("-").split(), built.strip("-") or name)
        for name, architecture, family, count, former, built in lines
    ]
    return {name: model for model in models for name in (model.name, *model.former_names)}


def rebuilt_name(name: str, *, parameters: float) -> str | None:
    """Today's name for a published model, if it still has the published number of parameters."""
    model = timm_models().get(name)
    return (
        model.name if model and abs(model.parameters - parameters) <= ROUNDING + DRIFT * parameters else None
    )
