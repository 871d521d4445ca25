"""Folds, fixed by a hash of the name, so that they hold across sources, machines and releases."""

import hashlib

from cotenant.schemas.request import Job

FOLDS = 5
VALIDATION_FOLD = 0
"""Every choice of method was made by the errors on this fold. The others are the test folds."""


def digest(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])


def fold_of(name: str) -> int:
    return digest(name) % FOLDS


def group_name(jobs: list[Job]) -> str:
    """The same for the same jobs in any order, on any GPU and at any site."""
    return "+".join(sorted(f"{job.model}:{job.batch_size}:{job.precision}:{job.phase}" for job in jobs))
