import numpy as np
import onnx
import pytest


@pytest.fixture(scope="session")
def onnx_model():
    """A model from ONNX's text form. Each keyword is an initializer: an array, or a random one's shape."""

    def build(signature, body, *, opset=18, functions="", producer="", **weights):
        header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1], producer_name: "{producer}">'
        model = onnx.parser.parse_model(f"{header} main {signature} {{ {body} }} {functions}")
        random = np.random.default_rng(0)
        for name, value in weights.items():
            array = (
                random.normal(size=value).astype(np.float32) if isinstance(value, tuple) else np.array(value)
            )
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        for node in model.graph.node:
            node.name = f"{node.op_type}_{node.output[0]}"
        return model

    return build


@pytest.fixture(scope="session")
def imported(onnx_model):
    from cotenant.graphs.loading import graph_from_bytes

    def build(*args, dims=None, **kwargs):
        return graph_from_bytes(onnx_model(*args, **kwargs).SerializeToString(), dims=dims)

    return build


@pytest.fixture
def convnet(onnx_model):
    return onnx_model(
        "(float[N, 3, H, W] x) => (float[N, 10] y)",
        """a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)
           b = BatchNormalization (a, scale, shift, mean, variance)
           c = Relu (b)
           d = GlobalAveragePool (c)
           e = Reshape (d, flat)
           y = Gemm <transB = 1> (e, head, bias)""",
        w=(64, 3, 3, 3),
        head=(10, 64),
        bias=(10,),
        flat=[0, -1],
        **dict.fromkeys(("scale", "shift", "mean", "variance"), (64,)),
    )
