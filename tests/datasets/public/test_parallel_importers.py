from collections import Counter

import pytest

from cotenant_datasets.public import load
from cotenant_datasets.public.importers import elasticflow, pollux
from cotenant_datasets.public.parallel import spread


def settings(runs):
    rows = [run.rows[0] for run in runs]
    return [
        (r.job.placement, r.job.batch_size, r.step_time_ms, r.job.solo and r.job.solo.step_time_ms)
        for r in rows
    ]


def test_gpus_are_spread_evenly():
    assert (spread(7, 6), spread(8, 2), spread(3, 1)) == ([2, 1, 1, 1, 1, 1], [4, 4], [3])


def test_pollux_placements_are_digits_and_times_are_seconds(tmp_path):
    for name in pollux.WORKLOADS:
        (tmp_path / name).mkdir()
        listed = "placement,local_bsz,step_time,sync_time\n1,4,0.25,0\n124,4,0.5,0.1\n11,8,1,0.1\n"
        (tmp_path / name / "placements.csv").write_text(listed)
        counted = "num_nodes,num_replicas,local_bsz,step_time,sync_time\n3,10,4,2,1\n"
        (tmp_path / name / "scalability.csv").write_text(counted)
    (tmp_path / "bert" / "validation-12.csv").write_text("grad_sqr,grad_var\n2,5\n0,5\n")
    assert settings(pollux.read(tmp_path, Counter()))[:4] == [
        ([1], 4, 250, None),
        ([1, 2, 4], 4, 500, 250),
        ([1, 1], 8, 1000, None),
        ([4, 3, 3], 4, 2000, 250),
    ]
    assert pollux.gradient_noise_scales(tmp_path, "bert") == [30]


def test_elasticflow_batches_are_global_and_zeros_are_not_measurements(tmp_path):
    for name in elasticflow.MODELS:
        (tmp_path / f"{name}.csv").write_text("global_batch_size,1,2,16\n32,10,,20\n64,5,8,0\n")
    left_out = Counter()
    assert settings(elasticflow.read(tmp_path, left_out))[:4] == [
        ([1], 32, 100, None),
        ([8, 8], 2, 50, None),
        ([1], 64, 200, None),
        ([2], 32, 125, 100),
    ]
    assert left_out == {"not measured": 2 * len(elasticflow.MODELS)}


@pytest.mark.parametrize(("source", "count"), [("pollux", 5542 + 1561), ("elasticflow", 109), ("gavel", 333)])
def test_every_published_value_is_a_row(measurements, source, count):
    rows = [run.rows[0] for run in load(source, measurements)]
    assert sum(bool(row.job.placement and row.step_time_ms) for row in rows) == count


def test_gavels_speeds_are_summed_over_workers(measurements):
    jobs = [run.rows[0] for run in load("gavel", measurements) if run.gpu == "k80" and run.status == "ok"]
    bound_by_compute = [row for row in jobs if row.job.placement and "resnet50" in row.job.model]
    assert len(bound_by_compute) == 15
    assert all(0.9 < row.step_time_ms / row.job.solo.step_time_ms < 1.3 for row in bound_by_compute)
