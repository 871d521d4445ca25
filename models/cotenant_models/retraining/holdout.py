"""Which runs are held out, in turn."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from cotenant.table.runs import Run
from cotenant_models.reports.measured import is_parallel
from cotenant_models.splits import FOLDS, digest, group_name
from cotenant_models.training.groups import is_shared

# Intervals are set for each site and kind of run. Beyond this many groups, another fit changes them little.
ENOUGH_GROUPS = 100


class Split(NamedTuple):
    training: list[Run]
    held_out: list[Run]


def group_of(run: Run) -> str:
    return group_name([row.job for row in run.rows])


def splits(runs: Sequence[Run], *, seed: int, most: int = FOLDS) -> list[Split]:
    """A fifth of each site's runs of each kind at a time, until enough or all of them were held out once.

    Every run of one group of jobs is on one side, in whatever order and on whatever GPU it was repeated.
    """
    groups = [group_of(run) for run in runs]
    strata: defaultdict[tuple[str, bool, bool], set[str]] = defaultdict(set)
    for run, group in zip(runs, groups, strict=True):
        strata[run.site or "", is_parallel(run), is_shared(run)].add(group)
    folds: list[set[str]] = [set() for _ in range(FOLDS)]
    dealt: set[str] = set()
    # The smallest first, so that the groups which a small site shares with a large one are spread evenly.
    for _, members in sorted(strata.items(), key=lambda item: (len(item[1]), item[0])):
        turns = min(most, -(-FOLDS * ENOUGH_GROUPS // len(members)))
        shuffled = sorted(members - dealt, key=lambda group: digest(f"{seed}:{group}"))
        for position, group in enumerate(shuffled, len(dealt) if turns == FOLDS else 0):
            if position % FOLDS < turns:
                folds[position % FOLDS].add(group)
        dealt |= members
    result = []
    for fold in folds:
        split = Split([], [])
        for run, group in zip(runs, groups, strict=True):
            (split.held_out if group in fold else split.training).append(run)
        if split.training and split.held_out:
            result.append(split)
    return result
