import gzip
import sys

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from cotenant import Predictor
from cotenant.graphs.zoo import ZOO

RESNET = (ZOO / "resnet18.json.gz").read_bytes()


def request(model):
    return {"gpu": "t4", "jobs": [{"model": model, "batch_size": 8}]}


def onnx_file(shape):
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.zeros((1024, 640), np.float32), "w")],
    )
    return helper.make_model(graph).SerializeToString()


def test_a_graph_outlives_its_server_and_answers_as_its_file_does(http_with, tmp_path):
    first = http_with()
    graph_id = first.post("/graphs", content=RESNET).json()["id"]
    assert first.post("/graphs", content=gzip.decompress(RESNET)).json()["id"] == graph_id
    served = http_with().post("/predict", json=request(graph_id)).json()
    assert served == first.post("/predict", json=request("resnet18")).json()
    assert served == Predictor(graph_store=tmp_path / "graphs").predict(request(graph_id)).model_dump()


def test_an_onnx_file_has_its_axes_bound_in_the_query(http):
    content = onnx_file(["n", "tokens", 1024])
    reply = http.post("/graphs?dim=tokens=seq_len&dim=seq_len=77", content=content).json()
    assert reply["parameter_count"] == 1024 * 640
    assert reply["sizes"]["seq_len"]["default"] == 77
    assert http.post("/predict", json=request(reply["id"])).status_code == 200


@pytest.mark.parametrize(
    ("query", "content", "loc"),
    [
        ("", b"", ["body"]),
        ("", RESNET[:200], ["body"]),
        ("", b"\x80\x04pickle", ["body"]),
        ("?dim=tokens", RESNET, ["query", "dim"]),
        ("?dim=tokens=3", RESNET, ["query", "dim"]),
        ("?dims=tokens=3", RESNET, ["query", "dims"]),
    ],
    ids=["empty", "truncated", "pickle", "no value", "no axes", "misspelt"],
)
def test_a_bad_upload_is_refused(http, query, content, loc):
    reply = http.post(f"/graphs{query}", content=content)
    assert (reply.status_code, reply.json()["detail"][0]["loc"][: len(loc)]) == (422, loc)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps memory")
def test_an_upload_that_outgrows_its_memory_is_refused_and_the_next_is_read(http):
    # One graph of 2**25 bytes, in which each two bytes are a node.
    reply = http.post("/graphs", content=b"\x08\x08\x3a\x80\x80\x80\x10" + b"\x0a\x00" * 2**24)
    assert (reply.status_code, reply.json()["detail"][0]["type"]) == (413, "too_large")
    assert "ran out of memory" in reply.text
    assert http.post("/graphs", content=onnx_file(["n", 1024])).json()["parameter_count"] == 1024 * 640


def test_a_form_is_told_how_to_send_the_file(http):
    assert "--data-binary" in http.post("/graphs", files={"file": RESNET}).text


def test_an_unknown_id_is_told_to_register(http):
    assert "POST /graphs" in http.post("/predict", json=request("0" * 64)).json()["detail"][0]["msg"]


def test_a_full_or_unwritable_store_says_so(http_with, tmp_path):
    full = http_with(graph_store_mib=0.001).post("/graphs", content=RESNET)
    assert (full.status_code, full.json()["detail"][0]["type"]) == (413, "store_full")
    (tmp_path / "file").touch()
    broken = http_with(graph_store=tmp_path / "file").post("/graphs", content=RESNET)
    assert (broken.status_code, broken.json()["detail"][0]["type"]) == (503, "store_unavailable")
    assert str(tmp_path) not in broken.text
