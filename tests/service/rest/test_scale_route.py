from cotenant import Predictor

REQUEST = {
    "gpu": "t4",
    "job": {"model": "resnet18-cifar", "batch_size": 64},
    "placements": [[1], [2, 2]],
    "gradient_noise_scale": 1500,
    "initial_batch_size": 128,
    "observations": [{"placement": [2], "batch_size": 64, "step_time_ms": 70}],
}


def test_the_route_answers_as_the_library_does(http):
    assert http.post("/scale", json=REQUEST).json() == Predictor().scale(REQUEST).model_dump()


def test_a_bad_placement_is_named(http):
    reply = http.post("/scale", json=REQUEST | {"placements": [[1], [4, 0]]})
    assert (reply.status_code, reply.json()["detail"][0]["loc"][-3:]) == (422, ["placements", 1, 1])
