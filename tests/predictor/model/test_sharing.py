import numpy as np
import pytest

from cotenant.bundle.folder import read_bundle
from cotenant.model.sharing import idle_share, shared_slowdown

CONSTANTS = read_bundle().calibration.constants.sharing


def slowdowns(busy, *, filling=1.0, priority=None, background=0.0):
    busy = np.array([busy], dtype=float)
    priority = np.zeros_like(busy) if priority is None else np.array([priority], dtype=float)
    return shared_slowdown(busy, busy * filling, priority, np.array([[background]]), CONSTANTS)[0]


@pytest.mark.parametrize("jobs", [1, 2, 3, 8])
def test_equal_jobs_at_full_load_take_turns(jobs):
    assert slowdowns([1] * jobs, filling=0.5) == pytest.approx([jobs] * jobs)


def test_light_jobs_barely_notice_each_other():
    assert slowdowns([0.2, 0.2]).max() < 1.01


def test_the_job_with_longer_kernels_suffers_less():
    long, short = slowdowns([1, 1], priority=[0.5, 0])
    assert long < 2 < short


def test_a_busy_background_counts_as_a_neighbour():
    assert slowdowns([1], background=1, priority=[0.7]) == pytest.approx([2])


def test_the_card_is_never_filled_for_more_than_all_of_the_time():
    random = np.random.default_rng(0)
    for jobs in range(2, 20):
        busy = random.random(jobs)
        shared = slowdowns(busy, priority=random.normal(size=jobs))
        assert shared.min() >= 1
        assert (busy / shared).sum() <= 1 + 1e-9


def test_the_card_is_idle_only_when_all_are():
    assert idle_share(np.array([[0.5, 0.5]]), np.array([[0.2]])) == pytest.approx(0.2)
