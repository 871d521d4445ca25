"""What a trial leaves out. Folds are fixed by a hash of a name, so they hold across machines and releases."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from cotenant.table.runs import Run

FOLDS = 5
VALIDATION_FOLD = 0
"""Every choice of method was made by the errors on this fold. The others are the test folds."""
TEST_FOLDS = tuple(fold for fold in range(FOLDS) if fold != VALIDATION_FOLD)


def _nothing(run: Run) -> bool:
    return False


@dataclass(frozen=True)
class Holdout:
    name: str
    hides: Callable[[Run], bool] = _nothing
    """The runs that are predicted at their own site, which is known from its other runs."""
    sites: frozenset[str] = frozenset()
    """The sites whose runs are predicted as a caller with no site would get them."""

    def trains_on(self, run: Run) -> bool:
        return not self.hides(run) and run.site not in self.sites


def digest(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])


def fold_of(name: str) -> int:
    return digest(name) % FOLDS


def group_name(run: Run) -> str:
    """The same for the same jobs in any order, on any GPU and at any site.

    It is coarser than a job's identity on purpose: near copies stay on one side of a split, and a new field
    of `Job` moves no fold.
    """
    jobs = (row.job for row in run.rows)
    return "+".join(sorted(f"{job.model}:{job.batch_size}:{job.precision}:{job.phase}" for job in jobs))
