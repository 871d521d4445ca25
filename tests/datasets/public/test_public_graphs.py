import pytest

from cotenant import InputError
from cotenant.graphs.file import decode_graph, encode_graph
from cotenant_datasets.public import fill_cache, graph_for
from cotenant_datasets.public.chains import Chain
from cotenant_datasets.public.lineage import lineage_of
from cotenant_datasets.public.timm_names import rebuilt_name


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COTENANT_CACHE", str(tmp_path))


def test_a_chain_equals_the_capture_of_the_same_network():
    import torch
    from torch import nn

    from cotenant.costs.summary import summarize
    from cotenant.graphs.pytorch import capture_at_size

    def block(before, width):
        return nn.Conv2d(before, width, 3, padding=1), nn.BatchNorm2d(width), nn.PReLU(), nn.Dropout()

    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(7, 10), nn.Softmax(1)
    captured = capture_at_size(nn.Sequential(*block(3, 5), *block(5, 7), *head), torch.empty(2, 3, 8, 8))
    chain = Chain((3, 8, 8), (5, 7), ("batch_norm", "prelu", "dropout"), 10, ("softmax",))
    built = decode_graph(encode_graph(graph_for(chain.name)))
    assert Chain.from_name(chain.name) == chain
    assert built.parameter_count == captured.parameter_count == chain.listed_parameter_count + 2
    assert [node.op for node in built.nodes] == [node.op for node in captured.nodes]
    assert summarize(built, batch_size=4) == summarize(captured, batch_size=4)


def test_graphs_and_failures_are_remembered(monkeypatch):
    good, bad = "timm/resnet10t@64,in_chans=1,num_classes=2", "timm/no_such_model@64"
    assert list(fill_cache([good, bad, good, "resnet50"])) == [bad]
    monkeypatch.setattr("cotenant_datasets.public.builders.build_graph", None)
    assert graph_for(good).default_sizes == {"image_size": 64}
    with pytest.raises(InputError, match="no_such_model'"):
        graph_for(bad)


@pytest.mark.parametrize(
    "names",
    [
        ("resnet50", "torchvision/resnet50@244", "timm/gluon_resnet50_v1b@224", "timm/ssl_resnet50@224"),
        ("timm/efficientnet_b0@224", "timm/tf_efficientnet_b0_ns@224"),
        ("timm/vit_base_patch16_224@224", "timm/vit_base_patch16_384@384", "timm/deit_base_patch16_224@224"),
        ("torchvision/mobilenet_v2@32", "timm/mobilenetv2_100@224"),
        ("bert-base", "transformers/bert-base-masked-lm@512"),
    ],
)
def test_names_of_one_architecture(names):
    assert len(set(map(lineage_of, names))) == 1
    assert lineage_of(names[0]).architecture != lineage_of("resnet101").architecture


def test_a_former_name_must_keep_its_parameter_count():
    assert rebuilt_name("swin_v2_cr_tiny_224", parameters=28.33e6) == "swinv2_cr_tiny_224"
    assert rebuilt_name("convnext_tiny_in22ft1k", parameters=88.59e6) is None
