"""Captured graphs and the cost rules, against PyTorch's FLOP counter and autograd's saved tensors."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from cotenant import capture
from cotenant.costs.step import Mode
from cotenant.costs.summary import summarize
from cotenant_datasets.zoo.oracle import count_with_pytorch


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Lora(nn.Module):
    def __init__(self, width, rank):
        super().__init__()
        self.base = nn.Linear(width, width).requires_grad_(False)
        self.adapter = nn.Sequential(nn.Linear(width, rank, bias=False), nn.Linear(rank, width, bias=False))

    def forward(self, x):
        return self.base(x) + self.adapter(x)


def heads(x):
    return x.unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4)


def spelled_out(x):
    q, k, v = heads(x)
    return F.dropout((q @ k.mT * 0.5).softmax(-1), 0.1) @ v


def by_einsum(x):
    q, k, v = heads(x)
    return torch.einsum("bhij,bhjd->bhid", torch.einsum("bhid,bhjd->bhij", q, k).softmax(-1), v)


def image(*layers):
    return nn.Sequential(nn.Conv2d(3, 8, 1), *layers), (4, 3, 20, 20)


def text(*layers):
    return nn.Sequential(nn.Linear(8, 48), *layers), (4, 40, 8)


REUSED = nn.Linear(48, 48)
ACTIVATIONS = "ReLU ReLU6 LeakyReLU PReLU ELU GELU SiLU Mish Softplus Sigmoid Tanh Hardswish Hardsigmoid GLU"
CASES = {
    "conv1d": (nn.Sequential(nn.Conv1d(3, 8, 5, 2), nn.Conv1d(8, 8, 3, dilation=2)), (4, 3, 50)),
    "conv3d": (nn.Sequential(nn.Conv3d(1, 4, 3), nn.MaxPool3d(2), nn.Conv3d(4, 4, 1)), (2, 1, 10, 10, 10)),
    "grouped": image(nn.Conv2d(8, 16, 3, groups=2), nn.Conv2d(16, 16, 3, padding="same", groups=16)),
    "transposed": image(nn.ConvTranspose2d(8, 4, 4, 2, 1, groups=2)),
    "reflected": image(nn.Conv2d(8, 8, 3, padding=1, padding_mode="reflect")),
    "norms": image(nn.BatchNorm2d(8), nn.GroupNorm(2, 8), nn.InstanceNorm2d(8), nn.LayerNorm(20)),
    "pooling": image(nn.MaxPool2d(3, 2, ceil_mode=True), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(1)),
    "upsampling": image(nn.Upsample(scale_factor=2), nn.Conv2d(8, 8, 1), nn.PixelShuffle(2)),
    "in place": image(nn.ReLU(True), nn.Conv2d(8, 8, 1), nn.SiLU(True), nn.Conv2d(8, 8, 1)),
    **{name: text(getattr(nn, name)(), nn.Softmax(-1)) for name in ACTIVATIONS.split()},
    "arithmetic": text(Apply(lambda x: x * x.sigmoid() / x.var(-1, keepdim=True) + x.abs().sqrt())),
    "fused attention": text(Apply(lambda x: F.scaled_dot_product_attention(*heads(x), is_causal=True))),
    "eager attention": text(Apply(spelled_out)),
    "einsum attention": text(Apply(by_einsum)),
    "einsum": text(Apply(lambda x: torch.einsum("...ik,...jk->...ij", x, x.tanh()))),
    "transformer layer": text(nn.TransformerEncoderLayer(48, 4, 96, batch_first=True)),
    "reused weight": text(REUSED, nn.ReLU(), REUSED),
    "frozen trunk": (
        nn.Sequential(text(nn.GELU())[0].requires_grad_(False), nn.Linear(48, 4)),
        (4, 40, 8),
    ),
    "lora": (nn.Sequential(Lora(32, 2), nn.GELU(), Lora(32, 2)), (4, 40, 32)),
}


@pytest.mark.parametrize("name", CASES)
def test_flops_saved_bytes_and_parameters(name):
    module, (batch_size, *shape) = CASES[name]
    graph = capture(module, (torch.ones(1, *shape),))
    assert graph.parameter_count == sum(weight.numel() for weight in module.parameters())
    ours = summarize(graph, batch_size=batch_size)
    theirs = count_with_pytorch(module, ((torch.ones(batch_size, *shape),), {}))
    assert ours.forward_flops == pytest.approx(theirs.forward_flops, rel=0.01)
    assert ours.backward_flops == pytest.approx(theirs.backward_flops, rel=0.01)
    assert ours.saved_bytes == pytest.approx(theirs.saved_bytes, rel=0.03)


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU, nn.RNN])
def test_recurrent_flops_at_another_length(layer):
    module = layer(6, 8, 2, batch_first=True, bidirectional=True)
    ours = summarize(capture(module, (torch.ones(1, 5, 6),)), batch_size=2, sizes={"seq_len": 12})
    assert ours.forward_flops == count_with_pytorch(module, ((torch.ones(2, 12, 6),), {})).forward_flops


@pytest.mark.parametrize("function", [spelled_out, by_einsum])
def test_spelled_out_attention_is_one_node_that_can_be_fused(function):
    module, shape = text(Apply(function))
    graph = capture(module, (torch.ones(shape),))
    assert [node.attrs["fused"] for node in graph.nodes if node.op == "attention"] == [False]

    def growth(mode):
        long, short = (summarize(graph, sizes={"seq_len": n}, mode=mode).saved_bytes for n in (8000, 4000))
        return long / short

    assert growth(Mode()) == pytest.approx(4, rel=0.02)
    assert growth(Mode(attention="fused")) == pytest.approx(2)


def test_attention_whose_weights_are_returned_stays_spelled_out():
    x = torch.ones(2, 5, 8)
    graph = capture(nn.MultiheadAttention(8, 2, batch_first=True), (x, x, x))
    assert "softmax" in [node.op for node in graph.nodes]


def test_inference_has_no_backward_pass():
    module, shape = text(nn.GELU(), nn.Dropout(), nn.Linear(48, 4))
    graph = capture(module, (torch.ones(shape),))
    inference = summarize(graph, mode=Mode(training=False))
    assert inference.forward_flops == summarize(graph).forward_flops
    assert inference.backward_flops == inference.saved_bytes == 0
