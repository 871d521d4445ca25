import pytest
import torch

from cotenant import capture
from cotenant.costs.step import Mode
from cotenant.costs.summary import operators_without_rule, summarize
from cotenant.graphs.pytorch.tracing import Tracer
from cotenant.graphs.zoo import zoo_graph, zoo_index
from cotenant_datasets.zoo import ZOO, training_loss
from cotenant_datasets.zoo.huggingface import build_model
from cotenant_datasets.zoo.oracle import count_with_pytorch
from cotenant_datasets.zoo.weightless import build_weightless

# From the measured workloads' own code, and from the published checkpoints.
PARAMETERS = {
    "resnet18-cifar": 11_173_962,
    "vgg11-cifar": 9_231_114,
    "mobilenet_v2-cifar": 2_296_922,
    "efficientnet-cifar": 2_912_089,
    "transformer-multi30k": 44_138_496 + 512 * 10_000,
    "lstm-wikitext2": 13_987_678,
    "autoencoder-movielens": 8_063_508,
    "cyclegan": 2 * (11_378_179 + 2_764_737),
    "a3c-pong": 3_249_639,
    "dcgan": 3_576_704 + 2_765_568,
    "pointnet": 1_607_961,
    "neumf": 1_602_657,
    "resnet50": 25_557_032,
    "bert-base": 109_514_298,
    "gpt2": 124_439_808,
    "t5-small": 60_506_624,
    "llama-1b": 1_235_814_400,
    "llama-8b": 8_030_261_248,
    "whisper-tiny": 37_760_640,
}


def test_parameter_counts_are_the_published_ones():
    assert {name: zoo_graph(name).parameter_count for name in PARAMETERS} == PARAMETERS


def test_every_definition_ships_with_a_rule_for_each_operator():
    assert zoo_index().keys() == ZOO.keys()
    for name, entry in zoo_index().items():
        graph = zoo_graph(name)
        assert (entry["parameter_count"], operators_without_rule(graph)) == (graph.parameter_count, [])


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("resnet18", {"image_size": 97}),
        ("unet", {"image_size": 80}),
        ("vit-small", {"image_size": 384}),
        ("bert-base", {"seq_len": 333}),
        ("llama-1b", {"seq_len": 100}),
        ("transformer-multi30k", {"seq_len": 47}),
    ],
)
def test_a_shipped_graph_at_another_size_matches_a_fresh_capture_and_pytorch(name, sizes):
    module = build_weightless(lambda: ZOO[name].build(sizes))
    inputs = ZOO[name].example(3, sizes, device="meta")
    shipped = vars(summarize(zoo_graph(name), batch_size=3, sizes=sizes))
    assert shipped == pytest.approx(vars(summarize(Tracer(module).trace(*inputs))), rel=0.001)
    assert shipped == pytest.approx(vars(count_with_pytorch(module, inputs)), rel=0.01)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("dcgan", {}),
        ("neumf", {}),
        ("pointnet", {"seq_len": 16}),
        ("td3-bipedalwalker", {}),
        ("a3c-pong", {}),
    ],
)
def test_a_definition_really_trains(name, sizes):
    module = ZOO[name].build(sizes)
    args, kwargs = ZOO[name].example(2, sizes)
    training_loss(module(*args, **kwargs)).backward()
    assert all(weight.grad.isfinite().all() for weight in module.parameters() if weight.requires_grad)


def small_llama():
    config = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 100}
    return build_model("LlamaForCausalLM", config | {"num_attention_heads": 4, "num_key_value_heads": 2})


IDS = torch.ones(2, 32, dtype=torch.int64)
TEXT = (), {"input_ids": IDS, "labels": IDS}


def test_lora_adapters_train_alone():
    peft = pytest.importorskip("peft", reason="needs peft")
    module = peft.get_peft_model(small_llama(), peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj"]))
    graph = capture(module, *TEXT)
    assert sum(tensor.role == "parameter" for tensor in graph.tensors) == 8
    assert graph.parameter_count == module.get_nb_trainable_parameters()[1]
    assert vars(summarize(graph, batch_size=2)) == pytest.approx(
        vars(count_with_pytorch(module, TEXT)), rel=0.01
    )


def test_a_models_own_checkpointing_is_seen():
    module = small_llama()
    module.gradient_checkpointing_enable()
    graph = capture(module, *TEXT)
    attention = [node for node in graph.nodes if node.op == "attention"]
    assert [(node.block, node.attrs["checkpointed"]) for node in attention] == [(0, True), (1, True)]


def test_inference_skips_auxiliary_heads():
    module = build_weightless(ZOO["googlenet"].build)
    module.aux1 = module.aux2 = None
    without = Tracer(module).trace(*ZOO["googlenet"].example(1, device="meta"))
    inference = summarize(zoo_graph("googlenet"), mode=Mode(training=False))
    assert inference.forward_flops == summarize(without).forward_flops
