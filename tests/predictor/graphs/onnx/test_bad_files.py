import contextlib
import json
import random
import subprocess
import sys

import onnx
import pytest
from onnx import helper

from cotenant import InputError, Predictor
from cotenant.graphs import limits
from cotenant.graphs.loading import graph_from_bytes
from cotenant.graphs.onnx import layer_shapes, move_shapes

SIGNATURE = "(float[n, 8] x) => (float y)"


def length_prefixed(number, payload):
    length, groups = len(payload), []
    while length > 127:
        groups.append(length & 127 | 128)
        length >>= 7
    return bytes([number << 3 | 2, *groups, length]) + payload


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Add (x, y) y = Relu (a)", "has a cycle"),
        ("y = Add (x, y)", "has a cycle"),
        ("y = Relu (x) y = Tanh (x)", "'y' is made twice"),
        ("y = Add (x, ghost)", "makes the tensor 'ghost'"),
        ("", "empty"),
        ("y = Identity (x)", "computes nothing"),
        ("y = Relu (w)", "depend on no input"),
        ("y = MatMul (x, w)", "'MatMul_y'.*given 8 features, but takes 9"),
        ("y = Conv (x)", "'Conv_y'"),
        ("y = Transpose <perm = [0, 0]> (x)", "not an order"),
        ("y = Loop (x)", "has a loop"),
    ],
)
def test_a_faulty_model_is_refused(imported, body, message):
    with pytest.raises(InputError, match=message):
        imported(SIGNATURE, body, w=(9, 2))


def test_a_setting_that_is_both_an_attribute_and_unknown(imported):
    with pytest.raises(InputError, match="'Reshape_y'"):
        imported(SIGNATURE, "y = Reshape <shape = [3]> (x, x)")


def test_every_truncation_is_refused(onnx_model):
    content = onnx_model(SIGNATURE, "y = MatMul (x, w)", w=(8, 2)).SerializeToString()
    # Losing only the last opset, which this model does not use, leaves a whole file.
    for length in range(content.rindex(b"local") - 4):
        with pytest.raises(InputError):
            graph_from_bytes(content[:length])


def test_deep_subgraphs_are_refused():
    graph = b""
    for _ in range(2000):
        graph = length_prefixed(1, length_prefixed(5, length_prefixed(6, graph)))
    with pytest.raises(InputError, match="nested too deeply"):
        graph_from_bytes(b"\x08\x08" + length_prefixed(7, graph))


def test_too_many_nodes_are_refused():
    with pytest.raises(InputError, match="more than 250,000 ONNX nodes"):
        graph_from_bytes(b"\x08\x08" + length_prefixed(7, b"\x0a\x00" * (limits.MAX_ONNX_NODES + 1)))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps memory")
def test_a_file_that_outgrows_the_memory_cap_is_refused_and_the_cap_is_lifted():
    script = """if True:
        import sys, onnx
        from cotenant import InputError
        from cotenant.graphs import limits, loading
        content = sys.stdin.buffer.read()
        def refusal():
            try:
                loading.graph_from_bytes(content)
            except InputError as error:
                return error.detail[0]["type"], str(error)
        limits.READING_BYTES = 2**25
        with limits.memory_capped(len(content)):
            print(*refusal())
        print(*refusal())"""
    content = b"\x08\x08" + length_prefixed(7, b"\x0a\x00" * 1_000_000)
    result = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True, check=True)
    capped, lifted = result.stdout.decode().splitlines()
    assert capped.startswith("too_large The model is too large: reading it ran out of memory.")
    assert "more than 250,000 ONNX nodes" in lifted


def test_functions_that_explode_or_recurse_are_refused(imported):
    def function(name, callee):
        calls = " ".join(f"t{at + 1} = {callee} (t{at})" for at in range(10))
        return f'<domain: "local", opset_import: ["" : 18]> {name} (t0) => (t10) {{ {calls} }}'

    tower = function("F0", "Relu") + "".join(function(f"F{at + 1}", f"local.F{at}") for at in range(12))
    with pytest.raises(InputError, match="too large"):
        imported(SIGNATURE, "y = local.F12 (x)", functions=tower)
    with pytest.raises(InputError, match="call themselves"):
        imported(SIGNATURE, "y = local.F (x)", functions=function("F", "local.F"))


def test_a_huge_constant_is_never_built(imported):
    with pytest.raises(InputError, match="too many elements"):
        imported(SIGNATURE, "c = ConstantOfShape (shape) y = Add (x, c)", shape=[2**40, 2**40, 1, 1])


@pytest.fixture(scope="module")
def predict_or_refuse(tmp_path_factory):
    predictor, folder = Predictor(), tmp_path_factory.mktemp("fuzz")
    paths = (folder / f"{count}.onnx" for count in range(10**6))

    def run(content):
        """Whether it was accepted. Any error but a refusal fails the test, and so does NaN or infinity."""
        with contextlib.suppress(InputError):
            graph_from_bytes(content).save(path := next(paths))
            reply = predictor.predict({"gpu": "t4", "jobs": [{"model": path, "batch_size": 3}]})
            return bool(json.dumps(reply.model_dump(), allow_nan=False))
        return False

    return run


def test_damaged_bytes(onnx_model, predict_or_refuse):
    body = "a = Conv <strides = [2], pads = [1, 1]> (x, w) b = Reshape (a, flat) y = Softmax <axis = 1> (b)"
    content = onnx_model(
        "(float[n, 1, 9] x) => (float y)", body, w=(2, 1, 3), flat=[0, -1]
    ).SerializeToString()
    rng = random.Random(0)
    accepted = 0
    for _ in range(600):
        damaged = bytearray(content)
        for _ in range(rng.randint(1, 2)):
            damaged[rng.randrange(len(damaged))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        accepted += predict_or_refuse(bytes(damaged))
    assert 10 < accepted < 590


NUMBERS = [0, 1, 1, 1, 2, 2, 4, -1, -1, -3, 2**31, 2**63 - 1]
ATTRIBUTES = [
    *(
        "axis",
        "axes",
        "perm",
        "keepdims",
        "strides",
        "pads",
        "kernel_shape",
        "group",
        "to",
        "transA",
        "transB",
    ),
    *("blocksize", "num_groups", "equation", "auto_pad", "layout", "value", "shape", "split", "q_num_heads"),
]


def random_model(rng):
    def numbers():
        return [rng.choice(NUMBERS) for _ in range(rng.randint(1, 4))]

    def shape():
        return [rng.choice([1, 4, 4, 4, 4, 0]) for _ in range(rng.randint(0, 4))]

    weights = [onnx.TensorProto(name=name, dims=shape(), data_type=1) for name in "uvw"]
    for name in "ij":
        values = numbers()
        weights.append(helper.make_tensor(name, 7, [len(values)], values))
    made, nodes = ["x"], []
    for at in range(rng.randint(1, 3)):
        inputs = [made[-1], *rng.choices([*made, *"uvwij", ""], k=rng.randint(0, 3))]
        outputs = [f"t{at}_{each}" for each in range(rng.choice([1, 1, 1, 2]))]
        settings = [rng.choice(NUMBERS), numbers(), rng.choice(NUMBERS), 0.5, "...a,...a->..."]
        attrs = {name: rng.choice(settings) for name in rng.sample(ATTRIBUTES, rng.randint(0, 3))}
        kind = rng.choice([*sorted(layer_shapes.RULES | move_shapes.RULES), "If", "Constant", "Other"])
        nodes.append(helper.make_node(kind, inputs, outputs, **attrs))
        made += outputs
    x = helper.make_tensor_value_info(
        "x", rng.choice([1, 1, 7]), [rng.choice(["n", 1, 4]), *(n or 2 for n in shape())]
    )
    graph = helper.make_graph(nodes, "random", [x], [helper.make_empty_tensor_value_info(made[-1])], weights)
    return helper.make_model(graph, producer_name=rng.choice(["", "pytorch"]))


def test_random_operators(predict_or_refuse):
    rng = random.Random(0)
    assert 50 < sum(predict_or_refuse(random_model(rng).SerializeToString()) for _ in range(500)) < 450
