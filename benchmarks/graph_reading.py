"""How the time to read a model grows with its nodes, its peak memory, and how quickly bad files are refused.

    python benchmarks/graph_reading.py

The exit status is 1 if ten times the nodes cost more than twelve times the CPU time. The models are
synthetic. Memory is read from /proc, so this needs Linux.
"""

import gc
import gzip
import math
import multiprocessing
import re
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import onnx
from onnx import helper

from cotenant import InputError
from cotenant.graphs.file import encode_graph
from cotenant.graphs.loading import graph_from_bytes, load_graph

NODE_COUNTS = (200, 2_000, 20_000)
MOST_GROWTH = 12


def residual_network(node_count, channels=8):
    nodes, weights, x = [], [], "x"
    for block in range(node_count // 4):
        weight, *statistics = (f"{name}{block}" for name in ("w", "scale", "shift", "mean", "variance"))
        weights.append(
            onnx.TensorProto(name=weight, dims=[channels, channels, 3, 3], data_type=onnx.TensorProto.FLOAT)
        )
        weights += [
            onnx.TensorProto(name=name, dims=[channels], data_type=onnx.TensorProto.FLOAT)
            for name in statistics
        ]
        nodes += [
            helper.make_node("Conv", [x, weight], [f"a{block}"], pads=[1] * 4),
            helper.make_node("BatchNormalization", [f"a{block}", *statistics], [f"b{block}"]),
            helper.make_node("Relu", [f"b{block}"], [f"c{block}"]),
            helper.make_node("Add", [x, f"c{block}"], [x := f"x{block}"]),
        ]
    image = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", channels, "side", "side"])
    graph = helper.make_graph(nodes, "residual", [image], [helper.make_empty_tensor_value_info(x)], weights)
    return helper.make_model(graph)


def cpu_s(content):
    """The mean over at least a quarter of a second."""
    gc.collect()
    start, reads = time.process_time(), 0
    while (spent := time.process_time() - start) < 0.25:
        graph_from_bytes(content)
        reads += 1
    return spent / reads


def with_weights(model):
    for tensor in model.graph.initializer:
        tensor.raw_data = bytes(4 * math.prod(tensor.dims))
    return model


def cpu_s_and_peak_mib(path):
    start = time.process_time()
    load_graph(path)
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return time.process_time() - start, int(peak_kib) / 1024


def report_memory(name, content):
    """In a new process. The peak includes its imports, and the pages of a mapped file."""
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as process:
        (path := Path(folder) / "model.onnx").write_bytes(content)
        seconds, peak_mib = process.apply(cpu_s_and_peak_mib, [path])
    print(f"ONNX, {name}, {len(content) / 2**20:,.0f} MiB: {seconds:.2f} s, {peak_mib:,.0f} MiB at the peak")


def refusal_s(content):
    start = time.process_time()
    try:
        graph_from_bytes(content)
    except InputError:
        return time.process_time() - start
    raise AssertionError("the file was accepted")


def bad_files():
    cyclic = residual_network(4_000)
    cyclic.graph.node[0].input[0] = cyclic.graph.output[0].name
    crowded = onnx.ModelProto(ir_version=10, graph=onnx.GraphProto.FromString(b"\x0a\x00" * 1_000_000))
    return {
        "10 GiB of zeros, gzipped": gzip.compress(bytes(2**20)) * 10_240,
        "JSON nested a million deep": b"[" * 1_000_000,
        "JSON of 20 million empty lists": b"[" + b"[]," * 20_000_000,
        "ONNX, truncated": cyclic.SerializeToString()[:-100],
        "ONNX, a cycle of 4,000 nodes": cyclic.SerializeToString(),
        "ONNX, a million nodes": crowded.SerializeToString(),
        "ONNX, 50 million fields": b"\x08\x01" * 50_000_000,
    }


def main():
    exports = [residual_network(count).SerializeToString() for count in NODE_COUNTS]
    files = {"ONNX": exports, "graph file": [encode_graph(graph_from_bytes(each)) for each in exports]}
    linear = True
    for kind, contents in files.items():
        # Sizes take turns, so that a busy moment of the machine slows all of them.
        rounds = [[cpu_s(content) for content in contents] for _ in range(3)]
        times = [min(each) for each in zip(*rounds, strict=True)]
        growth = [large / small for small, large in pairwise(times)]
        linear &= max(growth) <= MOST_GROWTH
        listed = ", ".join(
            f"{count:,} nodes {each:.3f} s" for count, each in zip(NODE_COUNTS, times, strict=True)
        )
        print(f"{kind}: {listed}; growth {', '.join(f'{each:.1f}x' for each in growth)}")
    report_memory("200 nodes", exports[0])
    report_memory("20,000 nodes", exports[-1])
    report_memory("200 nodes with weights", with_weights(residual_network(200, 512)).SerializeToString())
    for name, content in bad_files().items():
        print(f"refused in {refusal_s(content):.2f} s: {name}")
    return 0 if linear else 1


if __name__ == "__main__":
    sys.exit(main())
