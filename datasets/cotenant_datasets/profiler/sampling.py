"""Choosing which groups to run when there is no time for all."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

# Beyond this many possible groups of one size, the choice is made among a random sample of them.
MOST_CANDIDATES = 20_000


def group_count(job_count: int, size: int) -> int:
    """A job may be grouped with a copy of itself."""
    return math.comb(job_count + size - 1, size)


def even_groups(models: Sequence[str], sizes: Sequence[int], *, seed: int) -> Iterator[tuple[int, ...]]:
    """Every group of the jobs, whose models are given, in an order of which each beginning is balanced.

    The sizes take turns. A larger budget therefore continues a smaller one.
    """
    streams = [_of_one_size(models, size, seed) for size in sizes]
    return (group for turn in itertools.zip_longest(*streams) for group in turn if group)


def _of_one_size(models: Sequence[str], size: int, seed: int) -> Iterator[tuple[int, ...]]:
    if not models:
        return
    groups = _candidates(len(models), size, np.random.default_rng([seed, size]))
    model_of = np.unique(models, return_inverse=True)[1]
    mix_of = np.unique(np.sort(model_of[groups], axis=1), axis=0, return_inverse=True)[1].ravel()
    repeats = (groups[:, :, None] == groups[:, None, :]).sum(axis=(1, 2)) - size
    runs_of_job, runs_of_mix = np.zeros(len(models)), np.zeros(mix_of.max() + 1)
    taken = np.zeros(len(groups))
    for _ in range(len(groups)):
        # First the growth in the sum of squares of each job's runs, then how often these models have met.
        cost = 2 * runs_of_job[groups].sum(axis=1) + repeats + runs_of_mix[mix_of] / (len(groups) + 1) + taken
        best = int(cost.argmin())
        taken[best] = np.inf
        np.add.at(runs_of_job, groups[best], 1)
        runs_of_mix[mix_of[best]] += 1
        yield tuple(groups[best].tolist())


def _candidates(job_count: int, size: int, random: np.random.Generator) -> NDArray[np.int64]:
    if group_count(job_count, size) <= MOST_CANDIDATES:
        groups = np.array(list(itertools.combinations_with_replacement(range(job_count), size)))
    else:
        groups = np.unique(np.sort(random.integers(job_count, size=(MOST_CANDIDATES, size)), axis=1), axis=0)
    return random.permutation(groups)
