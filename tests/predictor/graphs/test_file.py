import contextlib
import gc
import gzip
import json
import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cotenant import InputError, Predictor
from cotenant.graphs import limits, operators
from cotenant.graphs.file import decode_graph, encode_graph, read_graph
from cotenant.graphs.graph import SizeRange, concrete
from cotenant.graphs.loading import graph_from_bytes, load_graph
from cotenant.graphs.signatures import ATTRIBUTES

VERSION_1 = Path(__file__).with_name("version_1.json")


def changed(*path, to):
    document = target = json.loads(VERSION_1.read_text())
    for key in path[:-1]:
        target = target[key]
    target[path[-1]] = to
    return json.dumps(document).encode()


def test_version_1_stays_readable():
    graph = load_graph(VERSION_1)
    assert [node.op for node in graph.nodes] == ["conv", "relu", "view", "mean"]
    assert graph.parameter_count == 8 * 27
    assert graph.sizes == {"image_size": SizeRange(32, 3)}
    assert concrete(graph.tensors[4].shape, 5, {"image_size": 21}) == (5, 8, 100)
    assert json.loads(encode_graph(graph)) == json.loads(VERSION_1.read_text())


def test_the_manuals_example():
    page = (Path(__file__).parents[3] / "docs" / "graph-format.md").read_text()
    assert graph_from_bytes(page.split("```json")[1].split("```")[0].encode()).parameter_count == 3072 * 768


@pytest.mark.parametrize("name", ["graph.json", "graph.json.gz"])
def test_round_trip(tmp_path, name):
    graph = read_graph(VERSION_1)
    graph.save(tmp_path / name)
    assert encode_graph(load_graph(tmp_path / name)) == encode_graph(graph)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_windows_saves_it(encoding):
    content = VERSION_1.read_text().replace("\n", "\r\n").encode(encoding)
    assert encode_graph(graph_from_bytes(content)) == encode_graph(read_graph(VERSION_1))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["format_version"], 2, "version 2, which is newer"),
        (["format_version"], "1", "format_version must be"),
        (["format"], "other", "not a graph file"),
        (["colour"], 1, "unknown field, 'colour'"),
        (["nodes"], [], "empty"),
        (["nodes"], {}, "nodes must be a list"),
        (["nodes", 0, 1], [3, 1], r"node 0 \(conv\).*cycle"),
        (["nodes", 1, 1], [3], "cycle"),
        (["nodes", 1, 1], [99], "tensor 99"),
        (["nodes", 1, 1], [-1], "tensor -1"),
        (["nodes", 1, 2], [2], "already exists"),
        (["nodes", 0, 1], [0], "has 1 inputs"),
        (["nodes", 0, 3], {"groups": 0}, "'groups' must be a positive"),
        (["nodes", 1, 0], "lstm", "needs the attribute hidden_size"),
        (["nodes", 1, 0], "\ud800", "operator's name"),
        (["nodes", 1], "relu", "node 1 must be"),
        (["tensors", 1, 0], [8, 3], "needs at least 3 axes"),
        (["tensors", 1, 0], [8, 3, -3], "axis of length -3"),
        (["tensors", 1, 0], [8, 3, "d9"], "axis of length 'd9'"),
        (["tensors", 1, 0], [2**40] * 3, "too many elements"),
        (["tensors", 1, 0], [1] * 17, "more than 16 axes"),
        (["tensors", 1, 1], "double", "dtype 'double'"),
        (["dims", "d1", "stride"], 0, "out of range"),
        (["dims", "d1", "scale"], math.nan, "out of range"),
        (["dims", "d1", "constant"], -9, "negative"),
        (["dims", "d1", "axis"], "seq_len", "not among its sizes"),
        (["sizes", "image_size", "minimum"], 33, "minimum <= default"),
    ],
)
def test_a_fault_is_named(path, value, message):
    with pytest.raises(InputError, match=message):
        graph_from_bytes(changed(*path, to=value))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "empty"),
        (lambda: b"[" * 100_000, "nested too deeply"),
        (lambda: b"[" + b"[]," * 3_000_000, "too large"),
        (lambda: b'{"a": ' + b"9" * 5000 + b"}", "too long"),
        (lambda: b"{" + bytes(limits.MAX_GRAPH_FILE_BYTES), "larger than the limit of 64 MiB"),
        (lambda: gzip.compress(bytes(2**20)) * 10_000, "Once decompressed"),
        (lambda: gzip.compress(VERSION_1.read_bytes())[:-5], "truncated"),
        (lambda: changed("nodes", to=[0] * (limits.MAX_NODES + 1)), "more than 250,000 operators"),
        (lambda: b"PK\x03\x04", "checkpoint"),
        (lambda: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_a_bad_file_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        graph_from_bytes(make())
    assert gc.isenabled()


def test_every_truncation_is_refused():
    content = VERSION_1.read_bytes().strip()
    for length in range(1, len(content)):
        with pytest.raises(InputError, match="truncated"):
            decode_graph(content[:length])


@pytest.mark.parametrize("name", ["absent.json", ".", "null\0"])
def test_an_unreadable_path(tmp_path, name):
    with pytest.raises(InputError, match="Cannot read"):
        load_graph(tmp_path / name)


@pytest.fixture(scope="module")
def predict_or_refuse(tmp_path_factory):
    predictor, folder = Predictor(), tmp_path_factory.mktemp("fuzz")
    paths = (folder / f"{count}.json" for count in range(10**6))

    def run(content, **job):
        """Whether it was accepted. Any error but a refusal fails the test, and so does NaN or infinity."""
        (path := next(paths)).write_bytes(content)
        with contextlib.suppress(InputError):
            reply = predictor.predict(
                {"gpu": "h100-sxm5-80gb", "jobs": [{"model": path, "batch_size": 2} | job] * 2}
            )
            assert all(
                0 < each.step_time_ms.value <= each.step_time_ms.high < math.inf for each in reply.jobs
            )
            return bool(json.dumps(reply.model_dump(), allow_nan=False))
        return False

    return run


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, item in items for place in [(*path, key), *places(item, (*path, key))]]


NUMBERS = st.sampled_from([0, 1, 2, 3, 4, -1, 2**24, 2**31, 2**40, 10**400])
SCALARS = NUMBERS | st.none() | st.booleans() | st.floats() | st.sampled_from(["", "d0", "conv", "ab,bc->ac"])
VALUES = SCALARS | st.lists(SCALARS, max_size=3) | st.dictionaries(st.just("axis"), SCALARS)


def test_any_value_anywhere(predict_or_refuse):
    accepted = []

    @settings(max_examples=200, derandomize=True)
    @given(st.sampled_from(places(json.loads(VERSION_1.read_text()))), VALUES)
    def attempt(path, value):
        accepted.append(predict_or_refuse(changed(*path, to=value)))

    attempt()
    assert 5 <= sum(accepted) <= 100


SHAPES = st.lists(st.sampled_from([0, 1, 3, 8, 8, 2**24, "d0", "d1", "d3"]), max_size=5)
TENSORS = st.tuples(SHAPES, st.sampled_from(["float", "float", "float32", "int64", "bool"]))
JOBS = st.fixed_dictionaries(
    {
        "batch_size": st.sampled_from([1, 2**24]),
        "image_size": st.sampled_from([3, 2**24]),
        "precision": st.sampled_from(["fp32", "amp_fp16", "bf16"]),
        "phase": st.sampled_from(["training", "inference"]),
        "activation_checkpointing": st.booleans(),
    }
)
VALID_ATTRIBUTES = st.fixed_dictionaries(
    {
        "hidden_size": st.sampled_from([1, 2**31]),
        "equation": st.sampled_from(["ab,bc->ac", "->", "abc,def->z"]),
    },
    optional={
        name: st.sampled_from(
            [each for each in (True, False, -5, 1, 2**31, [], [0], [2**31] * 3) if accepts(each)]
        )
        for name, (accepts, _) in ATTRIBUTES.items()
        if name not in ("hidden_size", "equation")
    },
)


def test_any_operator_on_any_tensors(predict_or_refuse):
    accepted = []

    @settings(max_examples=200, derandomize=True)
    @given(
        st.sampled_from([*sorted(operators.KNOWN), "other"]),
        st.lists(
            st.tuples(TENSORS, st.sampled_from(["input", "parameter", "buffer"])), min_size=1, max_size=3
        ),
        TENSORS,
        VALID_ATTRIBUTES,
        JOBS,
    )
    def attempt(op, inputs, output, attrs, job):
        document = json.loads(VERSION_1.read_text()) | {
            "tensors": [*([*tensor, role] for tensor, role in inputs), [*output, "activation"]],
            "nodes": [[op, list(range(len(inputs))), [len(inputs)], attrs, None]],
            "outputs": [len(inputs)],
        }
        accepted.append(predict_or_refuse(json.dumps(document).encode(), **job))

    attempt()
    assert 20 <= sum(accepted) <= 190
