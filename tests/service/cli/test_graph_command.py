import json
import sys

import pytest

from cotenant.graphs.file import read_graph

FACTORY = """
import torch
from torch import nn

class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        print("building")
        self.embed = nn.Embedding(100, 8).requires_grad_(False)
        self.score = nn.Linear(8, 2)

    def forward(self, ids, mask=None):
        return torch.lgamma(self.score(self.embed(ids)) * mask[..., None])

def moved():
    return nn.Linear(4, 4).to("cpu")

def broken():
    raise KeyError("width")

def number():
    return 3
"""
BERT = {"model_type": "bert", "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "own_models.py").write_text(FACTORY)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return tmp_path


def summary(cli, *arguments):
    result = cli("graph", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def test_a_factory_with_input_shapes(cli, folder):
    shapes = ("--input", "1,16:int64", "--input", "mask=1,16:bool")
    made = summary(cli, "own_models:Tagger", *shapes, "--out", "graph.json")
    assert (made["parameter_count"], made["frozen_parameter_count"]) == (818, 800)
    assert made["forward_flops_per_sample"] == 2 * 16 * 8 * 2
    assert made["operators_without_rule"] == ["lgamma"]
    assert read_graph(folder / "graph.json").default_sizes == {"seq_len": 16}
    assert summary(cli, "graph.json", "--seq-len", 32)["forward_flops_per_sample"] == 2 * 32 * 8 * 2


def test_a_factory_that_needs_real_weights(cli):
    assert summary(cli, "own_models:moved", "--input", "1,4")["parameter_count"] == 20


def test_the_summary_for_people(cli):
    text = cli("graph", "resnet50").out
    assert "25,557,032" in text and "8.18 G forward" in text


@pytest.mark.parametrize("name", ["torchvision/resnet18", "timm/resnet18.a1_in1k"])
def test_library_models(cli, name):
    made = summary(cli, name, "--image-size", 64)
    assert (made["parameter_count"], made["sizes"]["image_size"]["default"]) == (11_689_512, 64)


@pytest.mark.parametrize("model", [".", "config.json"])
def test_a_config_runs_none_of_the_code_that_it_names(cli, folder, model):
    (folder / "custom.py").write_text("raise SystemExit(9)")
    remote = {"auto_map": {"AutoModel": "custom.Model"}, "attn_implementation": "someone/kernel"}
    (folder / "config.json").write_text(json.dumps(BERT | remote))
    made = summary(cli, model)
    assert made["sizes"]["seq_len"]["maximum"] == 512
    assert made["operators"]["attention"] == made["operators"]["cross_entropy"] == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "no model_type"),
        ('{"model_type": "berd"}', "Did you mean 'bert'"),
        (json.dumps(BERT | {"architectures": ["pipeline"]}), "no class"),
        (json.dumps(BERT | {"hidden_size": "wide"}), "not a valid config"),
        (json.dumps(BERT | {"hidden_size": 33}), "Cannot build"),
    ],
)
def test_a_bad_config_is_explained(cli, folder, content, message):
    (folder / "config.json").write_text(content)
    result = cli("graph", "config.json")
    assert result.status == 2 and message in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resnet51", "Did you mean"),
        ("torchvision/resnet51", "Did you mean"),
        ("timm/hf-hub:someone/model", "timm has no model"),
        ("missing.onnx", "no file"),
        (".", "no config.json"),
        ("own_models:moved", "--input"),
        ("own_models:absent --input 1,4", "Cannot import"),
        ("own_models:broken --input 1,4", "KeyError"),
        ("own_models:number --input 1,4", "torch.nn.Module"),
        ("own_models:moved --input 1,5", "failed on inputs"),
        ("own_models:moved --input four", "not a shape"),
        ("own_models:moved --input 1,4:int46", "Did you mean 'int64'"),
        ("bert-base --seq-len 600", "nearest valid value is 512"),
        ("resnet50 --out absent/graph.json", "does not exist"),
        ("own_models.py --out own_models.py", "the model itself"),
    ],
)
def test_bad_input_is_explained(cli, arguments, message):
    result = cli("graph", *arguments.split())
    assert result.status == 2 and message in result.err


def test_zoo_build_writes_graphs_and_keeps_the_index(cli, folder):
    for name in ("neumf", "ppo-lunarlander"):
        assert cli("zoo", "build", name, "--out", "zoo").status == 0
    index = json.loads((folder / "zoo/index.json").read_text())
    assert [entry["name"] for entry in index] == ["neumf", "ppo-lunarlander"]
    assert read_graph(folder / "zoo/neumf.json.gz").parameter_count == index[0]["parameter_count"]
    assert "Did you mean 'neumf'" in cli("zoo", "build", "numf").err
