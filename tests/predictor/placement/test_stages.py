import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotenant.placement.cost import weigh
from cotenant.placement.stages import ABSENT, unfold, worst_slowdown


def equal_turns(tenants):
    """Each of n jobs is n times slower."""
    return np.ones(tenants.shape) * (tenants != ABSENT).sum(axis=1, keepdims=True)


def one_card(*work_s):
    return np.arange(len(work_s))[None], np.array([work_s], dtype=float), equal_turns


def test_the_rest_speed_up_as_each_job_ends():
    timeline = unfold(*one_card(30, 10, 20))
    assert [stage.end_s[0] for stage in timeline.stages] == [30, 50, 60]
    assert timeline.finish_s.tolist() == [[60, 30, 50]]


def test_jobs_that_end_together_end_one_stage():
    assert len(unfold(*one_card(0.1 + 0.2, 0.3)).stages) == 1


def test_a_job_with_nothing_left_slows_nobody():
    assert unfold(*one_card(0, 10)).finish_s.tolist() == [[0, 10]]


def test_the_cost_is_the_finish_plus_the_residents_delay():
    costs = weigh(*one_card(30, 10))
    assert costs.delay_s.tolist() == [[10, 10]]
    assert (costs.finish_s[0], costs.added_delay_s[0], costs.cost_s[0]) == (20, 10, 30)


def test_endless_residents_are_delayed_like_very_long_ones():
    endless, long = weigh(*one_card(math.inf, math.inf, 5, 10)), weigh(*one_card(1e6, 1e6, 5, 10))
    assert endless.delay_s == pytest.approx(long.delay_s)
    assert endless.timeline.stages[-1].end_s[0] == math.inf


def test_only_stages_with_the_new_job_count_against_a_limit():
    def worse_alone(tenants):
        return 5 - equal_turns(tenants)

    timeline = unfold(np.array([[0, 1]]), np.array([[30.0, 10.0]]), worse_alone)
    assert worst_slowdown(timeline, while_seat=1).tolist() == [[3, 3]]


@given(st.lists(st.lists(st.floats(0.1, 1e4), min_size=1, max_size=4), min_size=1, max_size=6))
def test_cards_in_one_batch_do_not_affect_each_other(cards):
    tenants = np.array([[ABSENT] * (4 - len(card)) + [0] * len(card) for card in cards])
    work_s = np.array([[0] * (4 - len(card)) + card for card in cards])
    together = weigh(tenants, work_s, equal_turns)
    assert together.cost_s == pytest.approx([weigh(*one_card(*card)).cost_s[0] for card in cards])
    # Taking turns wastes nothing, so the card is done when the summed work is.
    assert together.timeline.finish_s.max(axis=1) == pytest.approx(work_s.sum(axis=1))
