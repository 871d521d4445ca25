import subprocess
import sys

import numpy as np
import onnx
import pytest

from cotenant import InputError
from cotenant.costs.summary import operators_without_rule, summarize
from cotenant.graphs.file import encode_graph
from cotenant.graphs.graph import SizeRange, concrete
from cotenant.graphs.loading import graph_from_bytes, load_graph, parse_dims


def ops(graph):
    return [node.op for node in graph.nodes if node.op != "view"]


def output_shape(graph, batch_size=5, **sizes):
    return concrete(graph.tensors[graph.outputs[0]].shape, batch_size, graph.default_sizes | sizes)


def flops(graph, batch_size=1, **sizes):
    return summarize(graph, batch_size=batch_size, sizes=graph.default_sizes | sizes).forward_flops


def test_a_convolutional_network(convnet):
    graph = graph_from_bytes(convnet.SerializeToString())
    assert ops(graph) == ["conv", "batch_norm", "relu", "adaptive_avg_pool", "linear"]
    assert graph.parameter_count == 64 * 27 + 2 * 64 + 650
    assert [tensor.role for tensor in graph.tensors].count("buffer") == 2
    assert graph.default_sizes == {"image_size": 224}
    assert flops(graph, 3, image_size=33) == 3 * 2 * (64 * 27 * 17**2 + 640)
    assert not graph.inference_export


def test_half_precision_weights_give_the_same_graph(convnet):
    expected = encode_graph(graph_from_bytes(convnet.SerializeToString()))
    for tensor in convnet.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor).astype("f2"), tensor.name)
            )
    convnet.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    assert encode_graph(graph_from_bytes(convnet.SerializeToString())) == expected


def test_nodes_out_of_order_give_the_same_graph(convnet):
    expected = encode_graph(graph_from_bytes(convnet.SerializeToString()))
    convnet.graph.node.reverse()
    assert encode_graph(graph_from_bytes(convnet.SerializeToString())) == expected


def test_needs_no_torch_and_opens_no_file_that_the_model_names(convnet, tmp_path):
    path = tmp_path / "model.onnx"
    expected = repr(graph_from_bytes(convnet.SerializeToString()))
    onnx.save(convnet, path, save_as_external_data=True, location="weights.bin", size_threshold=64)
    (tmp_path / "weights.bin").unlink()
    script = """if True:
        import pathlib, sys
        sys.modules["torch"] = None
        opened = []
        sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
        from cotenant.graphs.loading import load_graph
        print(load_graph(pathlib.Path(sys.argv[1])), any("weights.bin" in name for name in opened))"""
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert result.stdout == f"{expected} False\n"


def test_a_large_file_is_read_through_a_mapping(onnx_model, tmp_path):
    weight = np.ones((4200, 4200), np.float32)
    model = onnx_model("(float[N, 4200] x) => (float[N, 4200] y)", "y = MatMul (x, w)", w=weight)
    onnx.save(model, tmp_path / "large.onnx")
    assert load_graph(tmp_path / "large.onnx").parameter_count == weight.size


def test_a_missing_shape_constant_is_taken_from_the_declared_shapes(convnet):
    flat = next(tensor for tensor in convnet.graph.initializer if tensor.name == "flat")
    onnx.external_data_helper.set_external_data(flat, "absent.bin")
    flat.ClearField("raw_data")
    with pytest.raises(InputError, match="constant 'flat', whose values are not in the file"):
        graph_from_bytes(convnet.SerializeToString())
    convnet.graph.value_info.append(onnx.helper.make_tensor_value_info("e", 1, ["(2*N)//2", 64]))
    assert output_shape(graph_from_bytes(convnet.SerializeToString())) == (5, 10)


@pytest.mark.parametrize("shape", ["unk__1, unk__2, unk__3, 3", "?, 64, 64, 3", "1, 64, 64, 3"])
def test_channels_last(imported, shape):
    body = "a = Transpose <perm = [0, 3, 1, 2]> (x) b = Conv (a, w) y = Transpose <perm = [0, 2, 3, 1]> (b)"
    graph = imported(f"(float[{shape}] x) => (float y)", body, w=(8, 3, 3, 3))
    assert ops(graph) == ["conv"]
    assert output_shape(graph, image_size=100) == (5, 98, 98, 8)


@pytest.mark.parametrize(
    ("shape", "weight", "sizes", "expected"),
    [
        ("a, 2, b", (8, 2, 3), {"seq_len": 50}, (5, 8, 48)),
        ("4, 2, 300", (8, 2, 3), {}, (5, 8, 298)),
        ("?, ?, ?, ?", (8, 2, 3, 3), {"image_size": 10}, (5, 8, 8, 8)),
        ("n, 2, 80, frames", (8, 2, 3, 3), {"seq_len": 10}, (5, 8, 78, 8)),
        ("n, 2, 30, 40", (8, 2, 3, 3), {}, (5, 8, 28, 38)),
        ("n, 2, d, h, w", (8, 2, 3, 3, 3), {"image_size": 10}, (5, 8, 8, 8, 8)),
        ("n, 2, frames, h, w", (8, 2, 3, 3, 3), {"image_size": 10, "seq_len": 4}, (5, 8, 2, 8, 8)),
        ('n, 2, s, "2*s"', (8, 2, 3, 3), {"seq_len": 10}, (5, 8, 8, 18)),
    ],
)
def test_input_axes(imported, shape, weight, sizes, expected):
    graph = imported(f"(float[{shape}] x) => (float y)", "y = Conv (x, w)", w=weight)
    assert output_shape(graph, **sizes) == expected


def test_bound_axes(imported):
    def bound(*bindings):
        signature = "(float[n, 2, h, w] x) => (float y)"
        return imported(signature, "y = Conv (x, w)", w=(8, 2, 3, 3), dims=parse_dims(bindings))

    assert output_shape(bound("h=30", "w = 40")) == (5, 8, 28, 38)
    assert output_shape(bound("x[2]=30", "w=seq_len"), seq_len=7) == (5, 8, 28, 5)
    assert bound("image_size=64").sizes == bound("h=64", "w=64").sizes == {"image_size": SizeRange(64, 3)}
    for wrong, message in [("hh=3", "Did you mean 'h'"), ("h=tall", "to a length"), ("h", "NAME=VALUE")]:
        with pytest.raises(InputError, match=message):
            bound(wrong)


@pytest.mark.parametrize("flatten", [[0, -1], [-1, 7200]])
def test_the_default_size_is_one_that_the_model_takes(imported, flatten):
    body = "a = Conv <pads = [0, 0, 0, 0]> (x, w) b = Reshape (a, flat) y = MatMul (b, head)"
    graph = imported("(float[n, 3, h, w] x) => (float y)", body, w=(8, 3, 3, 3), head=(7200, 4), flat=flatten)
    assert graph.sizes == {"image_size": SizeRange(32, 32, 32)}


@pytest.mark.parametrize("batch", [1, 4])
def test_a_fixed_batch_grows_through_constant_reshapes(imported, batch):
    graph = imported(
        f"(float[{batch}, 10, 16] x) => (float y)",
        """a = Transpose <perm = [1, 0, 2]> (x)
           b = Reshape (a, rows)
           c = MatMul (b, w)
           d = Reshape (c, steps)
           y = Transpose <perm = [1, 0, 2]> (d)""",
        w=(16, 6),
        rows=[10 * batch, 16],
        steps=[10, batch, 6],
    )
    assert ops(graph) == ["copy", "linear"]
    assert output_shape(graph) == (5, 10, 6)
    assert flops(graph, 7) == 7 * 2 * 10 * 16 * 6
    assert graph.sizes == {"seq_len": SizeRange(10, 10, 10)}


def test_a_fixed_size_stays_fixed_if_a_constant_holds_it(imported):
    signature = "(float[1, 3, 32, 32] x) => (float y)"
    scaled = imported(signature, 'y = Resize (x, "", by)', by=np.float32([1, 1, 2, 2]))
    sized = imported(signature, 'y = Resize (x, "", "", to)', to=[1, 3, 64, 64])
    assert output_shape(scaled, image_size=50) == (5, 3, 100, 100)
    assert sized.sizes == {"image_size": SizeRange(32, 32, 32)}


@pytest.mark.parametrize(("kind", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
@pytest.mark.parametrize("shape", ["t, n, 8", "20, 1, 8"])
def test_recurrent_layers_take_time_first(imported, kind, gates, shape):
    weights = {"w": (1, gates * 16, 8), "r": (1, gates * 16, 16), "b": (1, gates * 32)}
    graph = imported(
        f"(float[{shape}] x) => (float y)", f"y = {kind} <hidden_size = 16> (x, w, r, b)", **weights
    )
    assert ops(graph) == [kind.lower()]
    assert graph.parameter_count == gates * 16 * 26
    assert output_shape(graph, seq_len=30) == (30, 1, 5, 16)
    assert flops(graph, seq_len=30) == 30 * 2 * gates * 16 * 24


def test_attention_spelled_out_is_one_eager_node(imported):
    graph = imported(
        "(float[n, t, 16] x) => (float y)",
        """q = MatMul (x, w)
           k = Transpose <perm = [0, 2, 1]> (x)
           scores = MatMul (q, k)
           scaled = Div (scores, root)
           weights = Softmax (scaled)
           y = MatMul (weights, x)""",
        w=(16, 16),
        root=np.float32(4),
    )
    assert ops(graph) == ["linear", "attention"]
    assert graph.nodes[-1].attrs["fused"] is False
    assert flops(graph, seq_len=100) == 2 * 100 * 256 + 4 * 100**2 * 16


def test_the_attention_operator(imported):
    body = "y = Attention <q_num_heads = 4, kv_num_heads = 2, is_causal = 1> (q, k, k)"
    graph = imported("(float[n, t, 32] q, float[n, t, 16] k) => (float y)", body, opset=23)
    assert ops(graph) == ["attention"]
    assert flops(graph, seq_len=10) == 4 * 100 * 32


SPELLED_OUT = {
    "layer_norm": """m = ReduceMean (x, last) c = Sub (x, m) s = Pow (c, k) v = ReduceMean (s, last)
        e = Add (v, k) d = Sqrt (e) n = Div (c, d) g = Mul (n, w) y = Add (g, b)""",
    "rms_norm": """s = Mul (x, x) v = ReduceMean (s, last) e = Add (v, k) d = Sqrt (e) r = Reciprocal (d)
        n = Mul (x, r) y = Mul (w, n)""",
    "gelu": "h = Mul (x, k) s = Div (x, k) e = Erf (s) p = Add (e, k) y = Mul (h, p)",
    "silu": "s = Sigmoid (x) y = Mul (s, x)",
    "hardswish": "s = Add (x, k) c = Clip (s, k, k) m = Mul (x, c) y = Div (m, k)",
    "linear": "m = MatMul (x, square) y = Add (b, m)",
}


@pytest.mark.parametrize("op", SPELLED_OUT)
def test_operators_spelled_out(imported, op):
    weights = {"w": (8,), "b": (8,), "square": (8, 8), "k": np.float32(2), "last": [-1]}
    assert ops(imported("(float[n, t, 8] x) => (float y)", SPELLED_OUT[op], **weights)) == [op]


def test_a_product_that_is_read_twice_is_computed_once(imported):
    body = "m = MatMul (x, w) a = Add (m, b) y = Mul (a, m)"
    assert ops(imported("(float[n, 8] x) => (float y)", body, w=(8, 8), b=(8,))) == ["linear", "add", "mul"]


def test_shape_arithmetic_and_known_branches_leave_no_node(imported):
    graph = imported(
        "(float[n, t, 8] x) => (float y)",
        """shape = Shape (x)
           width = Gather (shape, last)
           wide = Greater (width, four)
           half = Div (width, four)
           target = Concat <axis = 0> (keep, four, half)
           y = If (wide) <
               then_branch = split () => (float z) { r = Reshape (x, target) z = Relu (r) },
               else_branch = whole () => (float z) { z = Tanh (x) }>""",
        last=[-1],
        four=[4],
        keep=[0, 0],
    )
    assert [node.op for node in graph.nodes] == ["view", "relu"]
    assert output_shape(graph, seq_len=9) == (5, 9, 4, 2)


def test_stochastic_depth_is_for_training_only(imported):
    body = """r = RandomUniformLike (x) t = Less (r, p) m = Cast <to = 1> (t) s = Div (m, p)
        d = Mul (x, s) y = Relu (d)"""
    graph = imported("(float[n, 8] x) => (float y)", body, p=np.float32(0.9))
    assert [node.op for node in graph.nodes if node.attrs.get("training_only")] == ["constant", "div", "mul"]


def test_local_functions(imported):
    functions = """
        <domain: "local", opset_import: ["" : 18]>
        Down <step> (a, weight) => (b) { c = Conv <strides: ints = @step> (a, weight) b = Relu (c) }"""
    body = "h = local.Down <step = [2]> (x, w) y = local.Down <step = [3]> (h, w)"
    graph = imported("(float[n, 4, t] x) => (float y)", body, functions=functions, w=(4, 4, 1))
    assert ops(graph) == ["conv", "relu"] * 2
    assert graph.parameter_count == 16
    assert output_shape(graph, seq_len=60) == (5, 4, 10)


@pytest.mark.parametrize(
    ("function", "opset", "length"),
    [
        ("F <step: ints = [3]> (a, k) => (b) { b = Conv <strides: ints = @step> (a, k) }", 18, 20),
        ("F (a, k) => (b) { b = Conv <strides = [2]> (a, k) }", 17, 30),
        ("F (a, k) => (b) { b = Relu (c) c = Conv <strides = [2]> (a, k) }", 18, 30),
        ("F (a, k) => (a) { b = Conv <strides = [2]> (a, k) }", 18, 60),
    ],
    ids=["default attribute", "another opset", "out of order", "returns its input"],
)
def test_unusual_local_functions(imported, function, opset, length):
    functions = f'<domain: "local", opset_import: ["" : {opset}]> {function}'
    body = "h = local.F (x, w) y = Relu (h)"
    graph = imported("(float[n, 4, t] x) => (float y)", body, functions=functions, w=(4, 4, 1))
    assert output_shape(graph, seq_len=60) == (5, 4, length)


def test_a_local_function_belongs_to_the_layer_that_calls_it(onnx_model):
    functions = """<domain: "local", opset_import: ["" : 18]>
        Block (a, k) => (c) { b = MatMul (a, k) c = MatMul (b, k) }"""
    body = "h = local.Block (x, w) y = local.Block (h, w)"
    model = onnx_model("(float[n, 8] x) => (float y)", body, functions=functions, w=(8, 8))
    for number, node in enumerate(model.graph.node):
        node.name = f"/layers.{number}/Block"
    assert [node.block for node in graph_from_bytes(model.SerializeToString()).nodes] == [0, 0, 1, 1]


def test_an_unknown_operator_is_named(imported):
    graph = imported("(float[n, 8] x) => (float y)", "h = local.Mystery (x) y = MatMul (h, w)", w=(8, 2))
    assert operators_without_rule(graph) == ["local::Mystery"]
    assert output_shape(graph) == (5, 2)


@pytest.mark.parametrize(
    ("body", "advice", "dims", "expected"),
    [
        ("i = NonZero (x) y = Cast <to = 1> (i)", "NonZero_i=N", {"NonZero_i": 3}, (2, 15)),
        ("y = Slice (x, zero, k, one)", "Slice_y=N", {"Slice_y": 3}, (5, 3)),
        ("v, y = TopK (x, k)", "TopK_v=N", {"TopK_v": 3}, (5, 3)),
        ("s = Concat <axis = 0> (k, k) y = Expand (x, s)", r"y\[1\]=N", {"y[0]": "batch", "y[1]": 8}, (5, 8)),
    ],
)
def test_a_shape_that_depends_on_data(imported, body, advice, dims, expected):
    arguments = ("(float[n, 8] x, int64[1] k) => (float[?, ?] y)", body)
    with pytest.raises(InputError, match=rf"node '\w+' .* depends on the data.*--dim '{advice}'") as caught:
        imported(*arguments, zero=[0], one=[1])
    assert caught.value.detail[0]["type"] == "unbound_dimension"
    assert output_shape(imported(*arguments, zero=[0], one=[1], dims=dims)) == expected


def test_another_exporters_convolutions_without_norms_count_as_folded(imported):
    body = "a = Conv (x, w, b) c = Conv (a, w, b) y = Conv (c, w, b)"
    assert imported("(float[n, 4, h, w] x) => (float y)", body, w=(4, 4, 3, 3), b=(4,)).inference_export
