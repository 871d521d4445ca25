"""The README's tables: what a new user gets, then what their own measurements give."""

import math
from collections.abc import Mapping, Sequence

from cotenant.table.runs import Run
from cotenant_models.data.folds import fold_of, group_name
from cotenant_models.evaluation.errors import baseline_mean, errors_of
from cotenant_models.evaluation.reports.markdown import table
from cotenant_models.recipes.shipped.accuracy.outside import FEW_RUNS
from cotenant_models.recipes.shipped.tasks import Task

# Each row's title, and the start of the names of the tasks that it pools.
NEW_USER = {
    "Step time alone, over every public campaign": "step time, no site given (every",
    "Step time alone, on datacenter cards": "step time, no site given (milabench",
    "Step time of large transformers, NVIDIA (neusight)": "step time, never trained on (neusight, NVIDIA",
    "The same on AMD": "step time, never trained on (neusight, AMD",
    "Memory as `nvidia-smi` shows it, on NVIDIA's datacenter cards": "device memory, no site given",
    "Step time on a shared RTX 3090, from graphs alone (Lucid)": "shared step time, from the graphs alone (",
    "Slowdown there, given each job's measured `solo` values": "slowdown, given solo profiles (lucid",
    "Slowdown under MPS, given `solo` values (kace)": "slowdown, given solo profiles, never",
}
KNOWN_SITE = {
    "Step time of an unseen model, on one RTX 3090 host": "step time, unseen model (timm training",
    "The same for an unseen family of models": "step time, unseen family",
    "Step time of an unseen model, on datacenter cards": "step time, unseen model (milabench",
    "Memory of an unseen model, on NVIDIA's datacenter cards": "device memory, the same milabench rows",
    "Slowdown of an unseen pair, given `solo` step times (K80, P100, V100)": "slowdown, unseen pair (",
    "The same when one job's model is unseen": "slowdown, one job's model unseen",
    f"Step time on the shared RTX 3090, after retraining on {FEW_RUNS} runs": (
        f"shared step time, from the graphs alone, retrained on {FEW_RUNS}"
    ),
    "The same after retraining on all of Lucid's other runs": (
        "shared step time, from the graphs alone, retrained on all"
    ),
}


def pooled(tasks: Sequence[Task], start: str) -> Task:
    chosen = [task for task in tasks if task.name.startswith(start)]
    return chosen[0]._replace(comparisons=[each for task in chosen for each in task.comparisons])


def headline_table(tasks: Sequence[Task], titles: Mapping[str, str]) -> str:
    """The lower of the two errors is in bold."""
    rows = []
    for title, start in titles.items():
        task = pooled(tasks, start)
        names = {"plain": task.plain_name, "trees": "boosted trees"}
        means = ((baseline_mean(task.comparisons, key), name) for key, name in names.items())
        best, name = min(each for each in means if not math.isnan(each[0]))
        errors = errors_of(task.comparisons).mean, best
        rows.append((title, *(f"**{e:.1f}%**" if e == min(errors) else f"{e:.1f}%" for e in errors), name))
    return table(["task", "Cotenant", "best baseline", "which is"], rows)


def pairs_of_seen_models(tasks: Sequence[Task], shared: Sequence[Run]) -> str:
    """How little of an unseen pair is unseen."""
    pairs = {id(each.run): each.run for each in pooled(tasks, "slowdown, unseen pair (").comparisons}.values()
    folds = [(fold_of(group_name(run)), run) for run in shared]

    def is_seen(pair: Run) -> bool:
        fold = fold_of(group_name(pair))
        others = (run for own, run in folds if own != fold and run.site == pair.site)
        return {row.job.model for row in pair.rows} <= {row.job.model for run in others for row in run.rows}

    return (
        f"In {sum(map(is_seen, pairs)):,} of the {len(pairs):,} unseen pairs, both models were trained on "
        "at that site, in other pairs."
    )
