import itertools
import random
from collections import Counter

import numpy as np
import pytest

from cotenant import InputError, Predictor
from cotenant.placement.parallel.problem import read_problem
from cotenant.placement.parallel.ranking import price
from cotenant.predictor import engine_of
from cotenant.schemas.placement import PlaceRequest

GPU = "a100-sxm4-80gb"
JOB = {"model": "resnet50", "batch_size": 32, "remaining_steps": 2000}
HEAVY = {"model": "resnet50", "batch_size": 64, "solo": {"utilization_pct": 99}}
FAST = {"intra_node_gb_per_s": 200, "inter_node_gb_per_s": 100}
SLOW = {"intra_node_gb_per_s": 200, "inter_node_gb_per_s": 0.2}


@pytest.fixture(scope="module")
def predictor():
    return Predictor()


def node(name, *cards, interconnect=FAST, gpu=GPU):
    """Each card is its list of residents."""
    return [
        {"id": f"{name}{n}", "node": name, "gpu": gpu, "jobs": jobs, "interconnect": interconnect}
        for n, jobs in enumerate(cards)
    ]


def best(predictor, *nodes, job=JOB, **fields):
    return predictor.place({"job": job, "devices": [*itertools.chain(*nodes)], **fields}).ranking[0]


def test_the_job_goes_at_the_pace_that_predict_gives_its_worst_card(predictor):
    job = JOB | {"placement": [2, 1]}
    entry = best(predictor, node("a", [], [HEAVY]), node("b", []), job=job)
    shared = predictor.predict({"gpu": GPU, "interconnect": FAST, "jobs": [HEAVY, job]}).jobs
    assert (entry.id, entry.devices, entry.placement) == ("a0+a1+b0", ["a0", "a1", "b0"], [2, 1])
    assert entry.finish_s == pytest.approx(2 * shared[1].step_time_ms.value, rel=1e-5)
    assert entry.added_delay_s == pytest.approx(entry.finish_s * (1 - 1 / shared[0].slowdown.value), rel=1e-4)
    assert entry.cost_s == pytest.approx(entry.finish_s + entry.added_delay_s)


def test_the_job_speeds_up_when_its_last_neighbour_ends(predictor):
    cards = [HEAVY | {"id": "x", "remaining_steps": 50}], [HEAVY | {"id": "y", "remaining_steps": 100}]
    entry = best(predictor, node("a", *cards), gpu_count=2)
    assert [job.id for job in entry.jobs] == ["x", "y", None]
    assert [stage.end_s for stage in entry.stages] == pytest.approx([entry.jobs[1].finish_s, entry.finish_s])
    assert entry.stages[0].slowdown[0] > entry.stages[1].slowdown[0] == 1


def test_a_slow_network_makes_sharing_one_node_worth_it(predictor):
    for links, placement in ((FAST, [1, 1]), (SLOW, [2])):
        nodes = node("a", [], [HEAVY], interconnect=links), node("b", [], interconnect=links)
        assert best(predictor, *nodes, gpu_count=2).placement == placement


def test_a_busy_link_is_avoided(predictor):
    busy = node("a", [], [], interconnect=SLOW | {"inter_node_other_jobs": 3})
    quiet = [node(name, [], [], interconnect=SLOW) for name in "bc"]
    assert best(predictor, busy, *quiet, gpu_count=4).id == "b0+b1+c0+c1"


def test_an_empty_node_is_kept_whole_where_that_costs_nothing(predictor):
    nodes = node("a", [], [], [], []), node("b", [HEAVY], [], [HEAVY], [])
    assert best(predictor, *nodes, gpu_count=2).id == "b1+b3"


@pytest.mark.parametrize("wanted", [{"gpu_count": 3}, {"job": JOB | {"placement": [2]}}])
def test_too_few_cards_are_rejected_with_the_reason(predictor, wanted):
    devices = node("a", [], [HEAVY | {"max_slowdown": 1}]) + node("b", [])
    reply = predictor.place({"job": JOB, "devices": devices, **wanted})
    assert reply.ranking == []
    assert [entry.code for entry in reply.rejected] == ["too_few_gpus", "max_slowdown", "too_few_gpus"]


@pytest.mark.parametrize("steps", [None, 0])
def test_endless_and_finished_jobs_are_placed_too(predictor, steps):
    entry = best(predictor, node("a", [], [HEAVY]), job=JOB | {"remaining_steps": steps}, gpu_count=2)
    assert entry.jobs[-1].finish_s == steps
    assert (entry.cost_s > 0) == (steps is None)


def test_a_set_needs_nodes_and_one_size(predictor):
    with pytest.raises(InputError, match=r"devices\.0\.node"):
        predictor.place({"job": JOB, "devices": [{"id": "0", "gpu": GPU}], "gpu_count": 2})
    with pytest.raises(InputError, match="gpu_count"):
        best(predictor, node("a", []), job=JOB | {"placement": [2, 2]}, gpu_count=2)


@pytest.mark.parametrize("seed", range(12))
def test_the_choice_is_within_two_percent_of_exhaustive_search(predictor, seed):
    draw = random.Random(seed)

    def resident():
        solo = {"utilization_pct": draw.choice([10, 40, 70, 99]), "memory_mib": 2000}
        return HEAVY | {"solo": solo, "remaining_steps": draw.choice([None, 100, 1000, 5000])}

    devices = []
    for name in "abcd":
        cards = [[resident() for _ in range(draw.randrange(3))] for _ in range(draw.randint(2, 3))]
        links = {"intra_node_gb_per_s": draw.choice([2, 100]), "inter_node_gb_per_s": draw.choice([1, 10])}
        devices += node(name, *cards, interconnect=links, gpu=draw.choice([GPU, GPU, "v100-sxm2-16gb"]))
    shape, gpus = draw.choice([(None, 2), (None, 4), (None, 5), ([2, 1], 3), ([2, 2], 4)])
    request = PlaceRequest(job=JOB | {"placement": shape}, devices=devices, gpu_count=gpus)
    workers = read_problem(engine_of(predictor), request, gpus)[0].workers
    every = [
        np.array(cards)
        for cards in itertools.combinations(range(len(workers.nodes.of_card)), gpus)
        if not shape or sorted(Counter(workers.nodes.of_card[cards,]).values()) == sorted(shape)
    ]
    least_s = min(priced.cost_s for priced in price(workers, every))
    assert least_s * 0.999 <= predictor.place(request).ranking[0].cost_s <= least_s * 1.02
