"""The shape rules, against what onnxruntime computes."""

import os

import numpy as np
import pytest

from cotenant.graphs.graph import concrete
from cotenant.graphs.loading import graph_from_bytes

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

CASES = [
    ('y = Conv <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, w)', {"w": (6, 4, 4, 4)}),
    ("y = Conv <dilations = [2, 2], pads = [0, 0, 1, 1], group = 2> (x, w)", {"w": (6, 2, 3, 3)}),
    ("y = ConvTranspose <strides = [2, 2], output_padding = [1, 1], group = 2> (x, w)", {"w": (4, 3, 3, 3)}),
    ("y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)", {}),
    ("y = AveragePool <kernel_shape = [2, 2], strides = [3, 3], pads = [1, 1, 1, 1]> (x)", {}),
    ("y = Pad (x, pads)", {"pads": [0, 0, 1, 2, 0, 1, 3, -1]}),
    ('y = Resize (x, "", scales)', {"scales": np.float32([1, 1, 0.5, 0.5])}),
    (
        "y = Slice (x, a, b, axes, steps)",
        {"a": [-1, 1], "b": [-(2**63), 99], "axes": [3, 1], "steps": [-2, 2]},
    ),
    ("a, b, y = Split <axis = 1> (x, parts)", {"parts": [1, 1, 2]}),
    ("s = SplitToSequence <axis = 1> (x, three) y = SequenceAt (s, last)", {"three": 3, "last": -1}),
    ("y = Gather <axis = 1> (x, rows)", {"rows": [[0, 1, 2], [1, 1, 1]]}),
    ("y = Tile (x, times)", {"times": [1, 2, 1, 3]}),
    ("y = DepthToSpace <blocksize = 2> (x)", {}),
    ("y = SpaceToDepth <blocksize = 2> (x)", {}),
    ("y = Flatten <axis = -2> (x)", {}),
    ("a = Unsqueeze (x, axes) y = Squeeze (a, last)", {"axes": [-1, 1], "last": [5]}),
    ("y = ReduceMax <keepdims = 0> (x, axes)", {"axes": [1, -1]}),
    ('y = Einsum <equation = "bc...,dc->bd..."> (x, w)', {"w": (7, 4)}),
    ("a = Transpose <perm = [0, 2, 3, 1]> (x) y = MatMul (a, w)", {"w": (4,)}),
    ("y = MatMul (x, x)", {}),
]


@pytest.mark.parametrize(("body", "weights"), CASES)
def test_output_shape(onnx_model, body, weights):
    import onnxruntime

    model = onnx_model("(float[n, 4, h, h] x) => (float y)", body, **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    content = model.SerializeToString()
    graph = graph_from_bytes(content)
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    for side in (14, 36):
        [y] = session.run(None, {"x": np.zeros((3, 4, side, side), np.float32)})
        assert concrete(graph.tensors[graph.outputs[0]].shape, 3, {"image_size": side}) == y.shape
