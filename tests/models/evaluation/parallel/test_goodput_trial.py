"""On a synthetic table that follows Pollux's formula exactly."""

import pytest

from cotenant import Job, Predictor
from cotenant.model.parallel.step import Shape
from cotenant.predictor import engine_of
from cotenant.table.runs import Row, Run
from cotenant_models.data.parallel_steps import measured_steps
from cotenant_models.evaluation.parallel import observed
from cotenant_models.evaluation.parallel.goodput import GoodputTrial
from cotenant_models.evaluation.parallel.pollux_formula import Formula
from cotenant_models.fit.parallel.constants import WorkloadFold

TRUTH = Formula(20, 0.6, 10, 1, 300, 2, 1)


@pytest.fixture(scope="module")
def engine():
    return engine_of(Predictor())


@pytest.fixture(scope="module")
def fold(engine):
    runs = []
    for placement in ([1], [2], [4], [1, 1], [4, 4]):
        for batch_size in (32, 64, 128, 256):
            step_ms, pass_ms = (float(TRUTH.step_ms(batch_size, Shape.of(each))) for each in (placement, [1]))
            other = {"workload": "cifar10", "after_last_gradient_ms": step_ms - pass_ms}
            job = Job(model="resnet18-cifar", batch_size=batch_size, placement=placement)
            runs.append(Run(gpu="t4", rows=(Row(job, step_ms, other=other),)))
    return WorkloadFold(measured_steps(engine, runs), engine.constants.parallel)


def test_the_true_curve_reaches_the_best_goodput_and_a_wrong_one_does_not(engine, fold, tmp_path):
    folder = tmp_path / "pollux" / "cifar10"
    folder.mkdir(parents=True)
    for global_batch in (128, 4096):
        (folder / f"validation-{global_batch}.csv").write_text("grad_sqr,grad_var\n1,20\n")
    trial = GoodputTrial(fold, tmp_path)
    assert trial.of_formula(TRUTH) == pytest.approx(1)
    assert trial.of_formula(Formula(0.01, 0.6, 0, 0, 0, 0, 1)) < 0.7
    assert 0.97 < trial.of_cotenant(engine, observations=observed.observations(fold.steps)) <= 1


def test_draws_are_seeded_and_score_only_what_they_did_not_see(engine, fold, monkeypatch):
    monkeypatch.setattr(observed, "DRAWS", 1)
    (first,), (again,), (other,) = (observed.draws(engine, fold, seed) for seed in (0, 0, 1))
    assert (len(first.seen), len(first.others)) == (10, 10)
    assert not set(map(id, first.seen.steps)) & set(map(id, first.others.steps))
    assert list(first.predicted_ms) == list(again.predicted_ms) != list(other.predicted_ms)
