"""An export and a capture of one module give the same answers. `benchmarks/` has full-size models."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import cotenant
from cotenant.costs.summary import summarize
from cotenant.graphs.loading import load_graph

pytestmark = pytest.mark.filterwarnings("ignore")


class Residual(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, x):
        return x + self.layers(x)


class Apply(nn.Module):
    def __init__(self, function, *modules):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(modules)

    def forward(self, x):
        return self.function(x, *self.parts)


def conv_norm(channels_in, channels_out, kernel, **options):
    conv = nn.Conv2d(channels_in, channels_out, kernel, padding=kernel // 2, bias=False, **options)
    return nn.Sequential(conv, nn.BatchNorm2d(channels_out))


def classifier(*blocks):
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(32, 10))
    return nn.Sequential(
        conv_norm(3, 32, 3, stride=2), nn.ReLU(inplace=True), nn.MaxPool2d(2), *blocks, *head
    )


def resnet():
    return classifier(*(Residual(conv_norm(32, 32, 3), nn.ReLU(), conv_norm(32, 32, 3)) for _ in range(2)))


def mobilenet():
    depthwise = conv_norm(96, 96, 3, groups=96)
    return classifier(
        Residual(conv_norm(32, 96, 1), nn.Hardswish(), depthwise, nn.ReLU6(), conv_norm(96, 32, 1))
    )


def convnext():
    mlp = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 128), nn.GELU(), nn.Linear(128, 32))
    last = Apply(lambda x, mlp: mlp(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2), mlp)
    return classifier(Residual(nn.Conv2d(32, 32, 7, padding=3, groups=32), last))


def unet():
    down = (nn.Conv2d(16, 32, 3, 2, 1), nn.GroupNorm(4, 32), nn.SiLU(), nn.ConvTranspose2d(32, 16, 2, 2))
    skip = Apply(lambda x, inner: torch.cat([x, inner(x)], 1), nn.Sequential(*down))
    return nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.Mish(), skip, nn.GLU(1), nn.Conv2d(16, 4, 1))


def language_model(*body, width=64):
    return nn.Sequential(nn.Embedding(100, 64), *body, nn.Linear(width, 100, bias=False))


def encoder():
    """Its layers are copies of one, so exporters merge their weights; its head is tied."""
    model = language_model(
        nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 128, 0.0, batch_first=True), 2)
    )
    model[-1].weight = model[0].weight
    return model


def attention(attend):
    def forward(x, project, merge):
        q, k, v = (part.unflatten(2, (4, 16)).transpose(1, 2) for part in project(x).chunk(3, -1))
        return merge(attend(q, k, v).transpose(1, 2).flatten(2))

    return Residual(nn.LayerNorm(64), Apply(forward, nn.Linear(64, 192), nn.Linear(64, 64)))


def shared_decoder():
    block = attention(lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, is_causal=True))
    return language_model(Apply(lambda x, block: block(block(x)), block))


def eager_transformer():
    mlp = Residual(nn.Linear(64, 256), nn.GELU("tanh"), nn.Linear(256, 64))
    return language_model(attention(lambda q, k, v: (q @ k.transpose(2, 3) / 4).softmax(-1) @ v), mlp)


def recurrent(kind, **options):
    layers = Apply(lambda x, layers: layers(x)[0], kind(64, 96, batch_first=True, **options))
    return lambda: language_model(layers, width=192 if "bidirectional" in options else 96)


IMAGE_MODELS = {"resnet": resnet, "mobilenet": mobilenet, "convnext": convnext, "unet": unet}
TOKEN_MODELS = {
    "encoder": encoder,
    "shared_decoder": shared_decoder,
    "eager_transformer": eager_transformer,
    "lstm": recurrent(nn.LSTM, num_layers=2),
    "gru": recurrent(nn.GRU, num_layers=2, bidirectional=True),
    "rnn": recurrent(nn.RNN),
}
MODELS = IMAGE_MODELS | TOKEN_MODELS
TRAINING = {"dynamo": False, "training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}


@pytest.fixture(scope="module")
def predictor():
    return cotenant.Predictor()


def export(name, folder, *, symbolic=True, train=True, **options):
    """The paths of the ONNX file and of the captured graph."""
    torch.manual_seed(0)
    module = MODELS[name]().train(train)
    x = torch.randn(2, 3, 32, 32) if name in IMAGE_MODELS else torch.randint(100, (2, 32))
    axes = {0: "n", 2: "h", 3: "w"} if name in IMAGE_MODELS else {0: "n", 1: "t"}
    if symbolic:
        options["dynamic_axes"] = {"x": axes}
    torch.onnx.export(
        module, (x if symbolic else x[:1],), folder / "model.onnx", input_names=["x"], **options
    )
    (folder / "model.onnx.data").unlink(missing_ok=True)
    cotenant.capture(module, (x,)).save(folder / "model.json")
    return folder / "model.onnx", folder / "model.json"


def assert_agree(predictor, paths, size):
    exported, captured = graphs = [load_graph(path) for path in paths]
    sizes = dict.fromkeys(captured.sizes, size)
    assert exported.parameter_count == captured.parameter_count
    totals = [summarize(graph, batch_size=256, sizes=sizes) for graph in graphs]
    assert totals[0].forward_flops == totals[1].forward_flops
    assert totals[0].backward_flops == totals[1].backward_flops
    assert totals[0].saved_bytes == pytest.approx(totals[1].saved_bytes, rel=0.1)
    replies = [
        predictor.predict({"gpu": "t4", "jobs": [{"model": path, "batch_size": 256, **sizes}]})
        for path in paths
    ]
    assert replies[0].warnings == replies[1].warnings
    for figure in ("step_time_ms", "memory_mib"):
        ours, theirs = (getattr(reply.jobs[0], figure).value for reply in replies)
        assert ours == pytest.approx(theirs, rel=0.1)


@pytest.mark.parametrize("name", MODELS)
def test_older_exporter_at_another_size(predictor, tmp_path, name):
    assert_agree(predictor, export(name, tmp_path, **TRAINING), 96)


@pytest.mark.parametrize(("name", "size"), [("resnet", 96), ("encoder", 32)])
def test_newer_exporter_without_its_weights_file(predictor, tmp_path, name, size):
    assert_agree(predictor, export(name, tmp_path, symbolic=False, dynamo=True, verbose=False), size)


@pytest.mark.parametrize("name", ["unet", *TOKEN_MODELS])
def test_folded_export_at_a_batch_of_one(predictor, tmp_path, name):
    paths = export(name, tmp_path, symbolic=False, train=False, dynamo=False, opset_version=14)
    assert_agree(predictor, paths, 32)


@pytest.mark.parametrize("name", ["resnet", "encoder", "lstm"])
def test_export_without_parameters(predictor, tmp_path, name):
    assert_agree(predictor, export(name, tmp_path, export_params=False, **TRAINING), 96)


@pytest.mark.parametrize("name", ["lstm", "gru", "rnn"])
def test_a_recurrent_layer_has_the_layout_of_a_capture(tmp_path, name):
    def layout(graph):
        (node,) = (node for node in graph.nodes if node.op == name)
        return node.attrs["time_axis"], [graph.tensors[at].shape for at in (node.inputs[0], node.outputs[0])]

    exported, captured = map(load_graph, export(name, tmp_path, **TRAINING))
    assert layout(exported) == layout(captured)


def test_an_inference_export_that_lost_its_batch_norms_is_flagged(predictor, tmp_path):
    path, _ = export("resnet", tmp_path, train=False, dynamo=False)
    reply = predictor.predict({"gpu": "t4", "jobs": [{"model": path, "batch_size": 8}]})
    assert "inference_export" in [warning.code for warning in reply.warnings]
