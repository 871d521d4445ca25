import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cotenant.table.grouping import group_rows, share_numbers, share_values

CODES = st.integers(-1, 2)


@given(st.lists(st.tuples(CODES, CODES), min_size=1))
def test_rows_are_one_run_when_they_share_a_site_and_an_id(rows):
    expected = {}
    for at, (site, run_id) in enumerate(rows):
        expected.setdefault(at if run_id < 0 else (site, run_id), []).append(at)
    order, begins_run, _ = group_rows(*np.array(rows).T)
    runs = np.split(order, np.flatnonzero(begins_run)[1:])
    assert sorted(run.tolist() for run in runs) == list(expected.values())


@given(st.lists(st.sampled_from([None, 0.0, 1.5, 7.0]), min_size=1))
def test_numbers_are_shared_in_bulk_as_they_are_one_by_one(cells):
    values, disagreements = share_values([{} if cell is None else {"x": cell} for cell in cells], str)
    (shared,), (disagree,) = share_numbers(np.array([cells], float))
    assert disagree == bool(disagreements)
    if not disagree:
        np.testing.assert_equal(shared, values.get("x", np.nan))
