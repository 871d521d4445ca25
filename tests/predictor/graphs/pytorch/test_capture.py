import copy
import dataclasses
import functools
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, rnn
from torch.utils.checkpoint import checkpoint

from cotenant import InputError, capture
from cotenant.costs.summary import operators_without_rule, summarize
from cotenant.graphs.file import decode_graph, encode_graph
from cotenant.graphs.graph import BATCH, SizeRange, concrete
from cotenant.graphs.pytorch import capture_at_size


class Model(nn.Module):
    """`forward(self, ...)` is the function; the keywords become attributes."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def ops(graph):
    return [node.op for node in graph.nodes]


def graph_of(function, *shape, **parts):
    graph = capture(Model(function, **parts), (torch.ones(shape),))
    decode_graph(encode_graph(graph))
    return graph


def test_importing_the_package_does_not_import_torch():
    code = "import sys, cotenant; cotenant.capture; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_module_is_left_as_it_was():
    def forward(self, x):
        self.calls += 1
        self.history.append(self.layers(x))
        self.register_buffer("cache", x * 2)
        self.layers[0].weight.data.mul_(2)
        return self.history[-1] + torch.rand(())

    layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
    module = Model(forward, layers=layers, calls=0, history=[]).eval()
    state, weight, random = copy.deepcopy(module.state_dict()), layers[0].weight, torch.get_rng_state()
    assert "dropout" in ops(capture(module, (torch.ones(2, 4),)))
    assert (module.calls, module.history) == (0, [])
    assert not any(part.training or part._forward_hooks for part in module.modules())
    assert layers[0].weight is weight and weight.grad is None
    torch.testing.assert_close(module.state_dict(), state)
    assert torch.equal(torch.get_rng_state(), random)


class Cached(nn.Module):
    def __init__(self):
        super().__init__()
        self.helper = SimpleNamespace(last=None)

    @staticmethod
    @functools.cache
    def ramp(length):
        return torch.arange(length)

    def forward(self, x):
        self.helper.last = x
        return x + self.ramp(x.shape[1])


def test_no_meta_tensor_stays_in_a_cache():
    module, x = Cached(), torch.zeros(2, 3)
    capture(module, (x,))
    assert module.helper.last is None
    assert module(x).tolist() == [[0, 1, 2]] * 2


def test_real_meta_and_half_weights_give_one_graph_in_any_grad_mode():
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
    x = torch.ones(1, 3, 16, 16)
    expected = encode_graph(capture(module, (x,)))
    with torch.no_grad():
        assert encode_graph(capture(module.half(), x.half().expand(5, -1, -1, -1))) == expected
    with torch.inference_mode():
        assert encode_graph(capture(module, (x,))) == expected
    assert encode_graph(capture(module.to("meta"), [x.to("meta")])) == expected


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: F.dropout(x.contiguous().to(x.dtype), 0.0).cuda().to("cuda:0") + 1, ["add"]),
        (lambda x: x.reshape(len(x), -1), ["view"]),
        (lambda x: x.mT.reshape(len(x), -1), ["view", "copy"]),
        (lambda x: x[:, 1:].chunk(2, -1), ["slice", "split"]),
        (lambda x: 1 - 2 / x**2, ["pow", "div", "sub"]),
        (lambda x: x @ x.mT, ["view", "matmul"]),
        (lambda x: torch.max(x, x).max(1), ["maximum", "max"]),
        (lambda x: x.float().type_as(x), ["cast", "cast"]),
        (lambda x: x.type(torch.FloatTensor), ["cast"]),
        (lambda x: x.detach().unsqueeze_(0), ["detach", "view"]),
        (lambda x: x + torch.zeros(6, device="cuda"), ["constant", "add"]),
        (lambda x: F.normalize(x), ["norm", "clamp", "expand", "div"]),
    ],
)
def test_calls_become_operators(function, expected):
    assert ops(graph_of(lambda _, x: function(x), 2, 4, 6)) == expected


def test_upcasts_are_told_from_floats_that_follow_the_precision():
    graph = graph_of(lambda _, x: (x.float() * 2, x + torch.ones(4)), 2, 4)
    assert [graph.tensors[index].dtype for index in graph.outputs] == ["float32", "float"]


def test_a_model_that_refuses_16_bits_is_captured_in_32():
    graph = graph_of(lambda _, x: torch.fft.rfft(x).abs(), 2, 8)
    assert operators_without_rule(graph) == ["fft_rfft"]


@pytest.mark.parametrize("write", ["assign", "add", "copy"])
def test_a_write_into_a_slice_carries_the_gradient(write):
    def forward(self, x):
        whole, part = x.new_zeros(len(x), 8), self.first(x)
        if write == "assign":
            whole[:, :4] = part
        else:
            getattr(whole[:, :4], f"{write}_")(part)
        return self.second(whole)

    graph = graph_of(forward, 2, 4, first=nn.Linear(4, 4), second=nn.Linear(8, 2))
    assert summarize(graph).backward_flops == 2 * (4 * 4 + 2 * 8 * 2)


def test_no_grad_is_told_from_a_custom_function():
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(_, x, through):
            return x if through else -x

    def forward(self, x):
        with torch.no_grad():
            x = Reverse.apply(x.exp(), False)
        return Reverse.apply(Reverse.apply(self.layer(x), True), False)

    graph = graph_of(forward, 2, 4, layer=nn.Linear(4, 4))
    assert [node.op for node in graph.nodes if node.attrs.get("no_grad")] == ["exp", "neg"]
    assert ops(graph)[2:] == ["linear", "view", "neg"]


@pytest.mark.parametrize("reentrant", [False, True])
def test_each_checkpoint_is_a_block(reentrant):
    def forward(self, x):
        for _ in range(2):
            x = checkpoint(self.layers, x.relu(), use_reentrant=reentrant)
        return x

    graph = graph_of(forward, 2, 4, layers=nn.Sequential(nn.Linear(4, 4), nn.Tanh()))
    assert [node.block for node in graph.nodes if node.attrs.get("checkpointed")] == [0, 0, 1, 1]
    assert not any(node.attrs.get("no_grad") for node in graph.nodes)


def test_transformer_layers_are_blocks_with_whole_attention():
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    graph = capture(nn.TransformerEncoder(layer, 3).eval(), (torch.ones(2, 10, 16),))
    assert [node.block for node in graph.nodes if node.op == "attention"] == [0, 1, 2]
    assert ops(graph).count("linear") == 12


def test_keyword_inputs_and_dict_or_dataclass_outputs():
    @dataclasses.dataclass
    class Output:
        scores: torch.Tensor

    def forward(self, *, batch, scale):
        scores = self.embed(batch["ids"]) * batch["mask"][..., None] * scale
        return {"loss": F.mse_loss(scores, scores.detach()), "rest": Output(scores), "name": "x"}

    batch = {"ids": torch.zeros(3, 7, dtype=torch.int64), "mask": torch.ones(3, 7)}
    graph = capture(Model(forward, embed=nn.Embedding(9, 4)), (), {"batch": batch, "scale": 2.0})
    shapes = [concrete(graph.tensors[index].shape, 5, {"seq_len": 11}) for index in graph.outputs]
    assert shapes == [(), (5, 11, 4)]


def test_branches_follow_known_data_and_pass_checks_on_unknown_data():
    def forward(self, ids, mask):
        x = self.embed(ids)
        assert torch.isfinite(x).all() and not x.isnan().any()
        self.logged = f"{x.mean().item():.2f} {x.sum():.1f}"
        return x if mask.all() else x[mask].tanh()

    module, ids = Model(forward, embed=nn.Embedding(9, 4)), torch.zeros(2, 6, dtype=torch.int64)
    assert "tanh" not in ops(capture(module, (ids, ids == 0)))
    assert "tanh" in ops(capture(module, (ids, (torch.arange(6) < 3).expand(2, 6))))


def test_packed_sequences_are_costed_at_their_padded_length():
    def forward(self, x, lengths):
        packed = rnn.pack_padded_sequence(x, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return rnn.pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]

    lstm, x = nn.LSTM(4, 8, batch_first=True), torch.ones(2, 5, 4)
    graph = capture(Model(forward, lstm=lstm), (x, torch.tensor([3, 5])))
    at = {"batch_size": 3, "sizes": {"seq_len": 50}}
    assert summarize(graph, **at).forward_flops == summarize(capture(lstm, (x,)), **at).forward_flops
    assert operators_without_rule(graph) == []


@pytest.mark.parametrize("wrap", [parametrizations.weight_norm, parametrizations.spectral_norm])
def test_parametrized_weights_have_rules(wrap):
    graph = capture(wrap(nn.Conv1d(4, 4, 3)), (torch.ones(2, 4, 9),))
    assert operators_without_rule(graph) == []


@pytest.mark.parametrize(
    ("module", "shape", "sizes"),
    [
        (nn.Linear(8, 2), (2, 8), {}),
        (nn.GRU(8, 4, batch_first=True), (2, 8, 8), {"seq_len": SizeRange(8)}),
        (nn.Conv1d(2, 4, 5), (2, 2, 100), {"seq_len": SizeRange(100, 5)}),
        (nn.Conv2d(3, 4, 3), (1, 3, 32, 32), {"image_size": SizeRange(32, 3)}),
        (nn.Conv3d(1, 4, 3), (1, 1, 16, 16, 16), {"image_size": SizeRange(16, 3)}),
        (nn.Conv2d(3, 4, 3), (1, 3, 32, 48), {}),
        (nn.Sequential(nn.Flatten(), nn.Linear(64, 2)), (1, 1, 8, 8), {"image_size": SizeRange(8, 8, 8)}),
    ],
)
def test_the_size_axis_is_found(module, shape, sizes):
    assert capture(module, (torch.ones(shape),)).sizes == sizes


def test_a_position_table_bounds_the_length():
    def forward(self, ids):
        return self.words(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device) + 2)

    module = Model(forward, words=nn.Embedding(500, 4), positions=nn.Embedding(66, 4))
    assert capture(module, (torch.zeros(1, 16, dtype=torch.int64),)).sizes["seq_len"].maximum == 64


def test_a_loop_over_time_keeps_its_length():
    def forward(self, ids):
        state = None
        for word in self.embed(ids).unbind(1):
            state = self.cell(word, state)
        return state

    module = Model(forward, embed=nn.Embedding(9, 4), cell=nn.GRUCell(4, 4))
    assert capture(module, (torch.zeros(2, 6, dtype=torch.int64),)).sizes == {"seq_len": SizeRange(6, 6, 6)}


def test_one_pass_finds_the_batch_inside_merged_dimensions():
    module, x = nn.Sequential(nn.Flatten(0, 1), nn.Linear(4, 2)), torch.ones(1, 6, 4)
    graph = capture_at_size(module, (x,))
    assert graph.tensors[graph.outputs[0]].shape == (BATCH._replace(scale=6), 2)


@pytest.mark.parametrize(
    ("module", "args", "message"),
    [
        (len, (torch.ones(2, 4),), "torch.nn.Module"),
        (nn.Linear(4, 4), (), "example input"),
        (nn.Linear(4, 4), (torch.ones(2, 5),), r"failed on inputs shaped \[2, 5\]"),
        (nn.Conv2d(3, 4, 3), (torch.ones(2, 5, 8, 8),), "failed on inputs"),
        (nn.LazyLinear(4), (torch.ones(2, 4),), "lazy"),
        (Model(lambda _, x: None), (torch.ones(2, 4),), "no tensor"),
        (Model(lambda _, x: x.view(2, 4)), (torch.ones(2, 4),), "fix the batch size"),
        (Model(lambda _, x: x.nonzero()), (torch.ones(2, 4),), "result of nonzero"),
    ],
)
def test_what_cannot_be_captured_is_explained(module, args, message):
    with pytest.raises(InputError, match=message):
        capture(module, args)
