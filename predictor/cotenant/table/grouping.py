"""The rules by which rows become runs. `reading` and scoring both apply these, and add none of their own.

What has to be quick for millions of rows works on integer codes, in which -1 is an empty cell.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cotenant.errors import InputError, quoted
from cotenant.gpus.catalog import Catalog
from cotenant.schemas.request import MAX_JOBS
from cotenant.table.header import key

Integers = NDArray[np.int32] | NDArray[np.int64]
TOO_MANY_JOBS = f"The run has more than {MAX_JOBS} jobs. Only jobs that share one GPU share a run_id."

_SEVERITY = ("ok", "failed", "oom").index


class Grouping(NamedTuple):
    order: NDArray[np.int32]
    """The rows by run, and within a run as in the table."""
    begins_run: NDArray[np.bool_]
    """For each of `order`, as is the next."""
    too_many: NDArray[np.bool_]
    """Whether its run has more jobs than the limit."""


def group_rows(site: Integers, run_id: Integers) -> Grouping:
    """Rows with the same site and run_id are one run, wherever they lie. A row with no run_id is alone."""
    run = (site.astype(np.int64) + 1) * (int(run_id.max(initial=0)) + 1) + run_id
    alone = np.flatnonzero(run_id < 0)
    run[alone] = alone - len(run)
    order = np.argsort(run, kind="stable").astype(np.int32)
    run = run[order]
    begins_run = np.append(True, run[1:] != run[:-1])[: len(run)]
    del run
    sizes = np.diff(np.append(np.flatnonzero(begins_run), len(order)))
    return Grouping(order, begins_run, np.repeat(sizes > MAX_JOBS, sizes))


def site_warnings(table: str, sites: Sequence[str], site: Integers, run_id: Integers) -> Iterator[str]:
    """A slip in `site` would silently split a run."""
    spellings: dict[str, str] = {}
    for name in sites:
        if (first := spellings.setdefault(key(name), name)) != name:
            yield f"{table}: warning: {quoted(first)} and {quoted(name)} are read as two sites. Are they one?"
            break
    has_id = run_id >= 0
    if sites and np.isin(run_id[has_id & (site < 0)], run_id[has_id & (site >= 0)], kind="table").any():
        yield f"{table}: warning: rows with one run_id, some with a site and some without, are separate runs."


class Disagreement(NamedTuple):
    """Two rows of a run, by their places in it, that give a column different values."""

    column: str
    first: int
    later: int


def share_values(
    rows: Sequence[Mapping[str, Any]], card: Callable[[str], object]
) -> tuple[dict[str, Any], list[Disagreement]]:
    """A run's own values from its rows' filled cells. One row may give each, and all that do must agree.

    Names of a GPU agree where `card` makes them equal. One job's failure is the run's.
    """
    givers: dict[str, int] = {}
    disagreements = []
    for at, row in enumerate(rows):
        for name, value in row.items():
            given = rows[givers.setdefault(name, at)][name]
            if name == "status":
                givers[name] = at if _SEVERITY(value) > _SEVERITY(given) else givers[name]
            elif value != given and not (name == "gpu" and card(value) == card(given)):
                disagreements.append(Disagreement(name, givers[name], at))
    return {name: rows[at][name] for name, at in givers.items()}, disagreements


def card_name(catalog: Catalog, gpu: str) -> str:
    """The catalog's name for it. A name that the catalog lacks stands for itself."""
    with suppress(InputError):
        return catalog.resolve(gpu).name
    return gpu


def share_numbers(cells: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """`share_values` for many runs at once: [runs, rows, ...] with NaN for empty cells gives [runs, ...]."""
    high, low = np.fmax.reduce(cells, axis=1), np.fmin.reduce(cells, axis=1)
    return high, high > low
