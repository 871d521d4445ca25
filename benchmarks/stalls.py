"""How long health checks and cached predictions wait while one worker has heavy work in hand.

python benchmarks/stalls.py
"""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from servers import cotenant_server
from serving import REQUEST

# More than in any timm model, whose largest graph has about 37,000.
OPERATORS = 50_000
WEIGHTS_MIB = 400


def write_large_model(path):
    """Synthetic: one wide layer, then a long chain of activations."""
    weights = numpy_helper.from_array(np.zeros((1024, WEIGHTS_MIB * 256), np.float32), "w")
    nodes = [helper.make_node("MatMul", ["x", "w"], ["t0"])]
    nodes += [helper.make_node(("Relu", "Tanh")[n % 2], [f"t{n}"], [f"t{n + 1}"]) for n in range(OPERATORS)]
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 1024])]
    outputs = [helper.make_tensor_value_info(f"t{OPERATORS}", TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, "large", inputs, outputs, [weights])
    path.write_bytes(helper.make_model(graph).SerializeToString())


def during(name, http, work):
    waits_ms = []
    with ThreadPoolExecutor(1) as thread:
        began = time.perf_counter()
        heavy = thread.submit(work)
        while not heavy.done():
            for call in (lambda: http.get("/healthz"), lambda: http.post("/predict", json=REQUEST)):
                asked = time.perf_counter()
                call().raise_for_status()
                waits_ms.append(1000 * (time.perf_counter() - asked))
            time.sleep(0.005)
    took_s = time.perf_counter() - began
    print(
        f"{name} ({took_s:.1f} s): others wait {median(waits_ms):.1f} ms, and at most {max(waits_ms):.0f} ms"
    )
    return heavy.result()


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        cotenant_server() as (url, _),
        httpx.Client(base_url=url, timeout=600, trust_env=False) as http,
    ):

        def post(path, **body):
            return lambda: http.post(path, **body).raise_for_status()

        model = Path(scratch) / "large.onnx"
        write_large_model(model)
        post("/predict", json=REQUEST)()
        during("nothing", http, lambda: time.sleep(2))
        with model.open("rb") as file:
            reply = during(f"an upload of {WEIGHTS_MIB} MiB", http, post("/graphs", content=file))
        cold = {"gpu": "t4", "jobs": [{"model": reply.json()["id"], "batch_size": 8}]}
        during(f"a cold graph of {OPERATORS:,} operators", http, post("/predict", json=cold))
        batch = json.dumps({"requests": [REQUEST] * 10_000})
        during("a batch of 10,000", http, post("/predict/batch", content=batch))


if __name__ == "__main__":
    main()
