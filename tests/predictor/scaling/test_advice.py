import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cotenant import InputError, Predictor
from cotenant.scaling.goodput import Limits

JOB = {"model": "resnet18-cifar", "batch_size": 64}
DEVICE = {"gpu": "t4", "interconnect": {"intra_node": "pcie3", "inter_node": "aws_g4dn"}}
GOODPUT = {"gradient_noise_scale": 2000, "initial_batch_size": 128}


@pytest.fixture(scope="module")
def predictor():
    return Predictor()


@pytest.fixture(scope="module")
def scale(predictor):
    def ask(*placements, job=None, **fields):
        return predictor.scale({**DEVICE, "job": JOB | (job or {}), "placements": placements, **fields})

    return ask


@pytest.fixture(scope="module")
def predict(predictor):
    def ask(placement, batch_size, accumulation_steps=1, *, job=None, **device):
        setting = {"placement": placement, "batch_size": batch_size, "accumulation_steps": accumulation_steps}
        return predictor.predict({**DEVICE, **device, "jobs": [JOB | setting | (job or {})]})

    return ask


def at_batch(batch_size):
    return {"min_batch_size": batch_size, "max_batch_size": batch_size}


@pytest.mark.parametrize("device", [{}, {"background": {"memory_mib": 9000, "utilization_pct": 60}}])
def test_the_choice_fits_and_has_the_figures_that_predict_gives(scale, predict, device):
    for option in scale([1], [4], [4, 4], **GOODPUT, **device).placements:
        prediction = predict(option.placement, option.batch_size, option.accumulation_steps, **device)
        assert prediction.fits and option.fits and option.feasible
        for name in ("step_time_ms", "sync_time_ms", "scaling_efficiency", "samples_per_s", "memory_mib"):
            assert dict(getattr(option, name)) == pytest.approx(dict(getattr(prediction.jobs[0], name)))


def test_throughput_takes_the_largest_batch_that_fits(scale, predict):
    reply = scale([2, 2])
    (option,) = reply.placements
    assert (option.accumulation_steps, option.goodput_samples_per_s, reply.refit) == (1, None, None)
    assert predict([2, 2], option.batch_size).fits
    assert not predict([2, 2], option.batch_size + 1).fits


def test_no_other_setting_has_more_goodput(scale, predict):
    reply = scale([1], [2, 2], max_batch_size=48, **GOODPUT)
    option = reply.placements[1]

    def goodput(batch_size, passes):
        throughput = predict([2, 2], batch_size, passes).jobs[0].samples_per_s.value
        return throughput * (2000 + 128) / (2000 + 4 * batch_size * passes)

    best = max(goodput(size, passes) for size in range(32, 49, 4) for passes in range(1, 12))
    chosen = option.goodput_samples_per_s.value
    assert option.accumulation_steps > 1
    assert chosen == pytest.approx(goodput(option.batch_size, option.accumulation_steps))
    assert chosen >= 0.999 * best
    assert reply.best == np.argmax([each.goodput_samples_per_s.value for each in reply.placements])


def test_more_gradient_noise_calls_for_a_larger_batch(scale):
    options = [scale([4], **GOODPUT | {"gradient_noise_scale": n}).placements[0] for n in (0, 2000, 1e6)]
    assert 128 == options[0].global_batch_size < options[1].global_batch_size < options[2].global_batch_size
    assert options[0].statistical_efficiency == 1


def test_a_fixed_global_batch_is_met_exactly_or_refused(scale):
    limits = {"initial_batch_size": 1024, "max_global_batch_size": 1024, "max_batch_size": 100}
    reply = scale([2], [3], [1024, 1], **limits)
    met, indivisible, too_many = reply.placements
    assert (met.batch_size, met.accumulation_steps, reply.best) == (64, 8, 0)
    assert not indivisible.feasible and "within the limits" in indivisible.reason
    assert not too_many.feasible and "max_global_batch_size" in too_many.reason


def test_a_job_that_fits_nowhere_is_still_answered(scale):
    reply = scale([1], [2], background={"memory_mib": 1e6})
    assert reply.best is None
    assert all(not each.fits and "memory" in each.reason for each in reply.placements)


def test_solo_values_hold_at_the_jobs_own_batch_and_shift_the_others(scale, predict):
    job = {"solo": {"step_time_ms": 900, "memory_mib": 9000}}
    (own,) = scale([2], job=job, **at_batch(64)).placements
    expected = predict([2], 64, job=job).jobs[0]
    assert dict(own.step_time_ms) == pytest.approx(dict(expected.step_time_ms), rel=1e-3)
    assert dict(own.memory_mib) == pytest.approx(dict(expected.memory_mib))
    (best,) = scale([2], job=job).placements
    assert 64 < best.batch_size < scale([2]).placements[0].batch_size
    assert best.step_time_ms.value > own.step_time_ms.value


def test_observations_find_a_network_that_is_slower_than_described(scale, predict):
    def truth(placement, batch_size):
        links = DEVICE["interconnect"] | {"inter_node_other_jobs": 3}
        return predict(placement, batch_size, interconnect=links).jobs[0].step_time_ms.value

    settings = [([1], 32), ([1], 256), ([2], 64), ([1, 1], 64), ([4, 4, 4], 256), ([2, 2, 2], 32)]
    seen = [{"placement": p, "batch_size": b, "step_time_ms": truth(p, b)} for p, b in settings]
    before, after = (scale([3] * 4, observations=each, **at_batch(128)) for each in ([], seen))
    assert before.placements[0].step_time_ms.value < 0.6 * truth([3] * 4, 128)
    assert after.placements[0].step_time_ms.value == pytest.approx(truth([3] * 4, 128), rel=0.08)
    assert after.refit.mean_error_pct < 8
    assert "inter_node_gb_per_s" not in after.refit.pinned


def test_what_the_observations_cannot_identify_stays_as_predicted(scale, predict):
    seen = [{"placement": [1], "batch_size": b, "step_time_ms": 30 + b} for b in (16, 64, 256)]
    reply = scale([1], [4, 4], observations=seen, **at_batch(128))
    one, eight = (option.step_time_ms.value for option in reply.placements)
    assert one == pytest.approx(158, rel=0.05)
    given_solo = predict([4, 4], 128, job={"solo": {"step_time_ms": one}})
    assert eight == pytest.approx(given_solo.jobs[0].step_time_ms.value)
    assert {"inter_node_gb_per_s", "intra_node_gb_per_s", "straggling"} <= set(reply.refit.pinned)


def test_observations_that_contradict_each_other_get_a_warning(scale):
    seen = [{"placement": [2], "batch_size": 64, "step_time_ms": ms} for ms in (0.08, 80, 85)]
    reply = scale([2], observations=seen, **at_batch(64))
    assert "poor_fit" in [warning.code for warning in reply.warnings]
    assert 60 < reply.placements[0].step_time_ms.value < 90


@pytest.mark.parametrize(
    ("fields", "loc"),
    [
        ({"gradient_noise_scale": 10}, ["initial_batch_size"]),
        ({"job": {"phase": "inference"}, **GOODPUT}, ["gradient_noise_scale"]),
        ({"min_batch_size": 9, "max_batch_size": 8}, ["max_batch_size"]),
        ({"initial_batch_size": 9, "max_global_batch_size": 8}, ["max_global_batch_size"]),
        ({"job": {"model": "resnet5"}}, ["job", "model"]),
        ({"gpu": "nothing"}, ["gpu"]),
        ({"observations": [{"placement": [1], "batch_size": 4}]}, ["observations", 0, "step_time_ms"]),
    ],
)
def test_bad_input_names_its_field(scale, fields, loc):
    with pytest.raises(InputError) as refusal:
        scale([2], **fields)
    assert refusal.value.detail[0]["loc"] == loc


small = st.integers(1, 40)


@given(small, small, st.integers(1, 300), st.integers(0, 300), small, st.integers(1, 9))
def test_the_search_tries_exactly_what_the_limits_allow(least, largest, low, room, most_passes, gpus):
    limits = Limits(least, 2**24, low, low + room, most_passes)
    tried = set(zip(*limits.candidates(gpus, largest, largest - 1), strict=True))
    assert tried == {
        (size, passes)
        for passes in range(1, most_passes + 1)
        for size in range(least, largest + (passes == 1))
        if low <= gpus * size * passes <= low + room
    }


counts = st.sampled_from([1, 3, 64, 2**24])
times = st.sampled_from([1e-6, 0.5, 80, 1e12])
placements = st.lists(st.sampled_from([1, 4, 1024]), min_size=1, max_size=3)
observations = st.fixed_dictionaries(
    {"placement": placements, "batch_size": counts, "accumulation_steps": counts, "step_time_ms": times}
)
solos = st.fixed_dictionaries({}, optional={"step_time_ms": times, "memory_mib": times})
jobs = st.fixed_dictionaries(
    {"batch_size": counts},
    optional={"solo": solos, "loader_samples_per_s": times, "accumulation_steps": counts},
)
options = st.fixed_dictionaries(
    {"job": jobs, "initial_batch_size": counts},
    optional={
        "gradient_noise_scale": times,
        "min_batch_size": counts,
        "max_accumulation_steps": counts,
        "observations": st.lists(observations, max_size=3),
    },
)


@settings(max_examples=30)
@given(placements, options)
def test_extreme_requests_get_finite_ordered_figures(scale, placement, fields):
    (option,) = scale(placement, **fields).placements
    for name in ("step_time_ms", "sync_time_ms", "scaling_efficiency", "samples_per_s", "memory_mib"):
        estimate = getattr(option, name)
        assert 0 <= estimate.low <= estimate.value <= estimate.high < np.inf, name
    assert option.fits or not option.feasible
