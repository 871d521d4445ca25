"""Mixed good and bad requests while bundles are swapped: no wrong status or answer, and no growth in memory.

python benchmarks/soak.py [--requests 100000] [--workers 1]
"""

import argparse
import http.client
import itertools
import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from servers import cotenant_server

from cotenant import Predictor
from cotenant.bundle.folder import read_bundle, write_bundle
from cotenant.bundle.format import CALIBRATION, JOB_NETWORK, assemble

CONNECTIONS = 8
CACHE_SIZE = 512
SWAP_EVERY_S = 2
ALLOWED_GROWTH = 0.03
MODELS = ("resnet18", "resnet50", "bert-base", "vit-base", "lstm-wikitext2")
GPUS = ("t4", "NVIDIA A100-SXM4-40GB", "l40s")


def good(rng):
    """Most jobs are cached, and one in ten is new, which keeps the cache full and turning over."""
    jobs = [
        {"model": rng.choice(MODELS), "batch_size": rng.randint(1, 10**5) if rng.random() < 0.1 else 32}
        for _ in range(rng.choice((1, 2, 2, 3)))
    ]
    return {"gpu": rng.choice(GPUS), "jobs": jobs}


def draw(rng):
    """A method, a path, a body and the right status."""
    request, noise = good(rng), f"{rng.getrandbits(48):x}"
    job = request["jobs"][0]
    kinds = [
        (62, "POST", "/predict", request, 200),
        (2, "POST", "/predict/batch", {"requests": [request, {"gpu": noise}, good(rng)]}, 200),
        (1, "POST", "/place", {"job": job, "devices": [good(rng) | {"id": noise}]}, 200),
        (0.2, "POST", "/max-batch-size", {"gpu": "t4", "job": job}, 200),
        (0.3, "GET", rng.choice(("/metrics", "/gpus", "/bundle")), None, 200),
        (3, "GET", "/healthz", None, 200),
        (2, "POST", "/predict", request | {"gpu": noise}, 422),
        (3, "POST", "/predict", request | {"jobs": [job | {"model": noise}]}, 422),
        (4, "POST", "/predict", request | {noise: 1}, 422),
        (
            5,
            "POST",
            "/predict",
            request | {"jobs": [job | {"batch_size": rng.choice((0, float("nan")))}]},
            422,
        ),
        (3, "POST", "/predict", request | {"site": "\ud800"}, 422),
        (3, "POST", "/predict", request | {"jobs": []}, 422),
        (6, "POST", "/predict", json.dumps(request).encode()[: rng.randrange(30)], 422),
        (2, "POST", "/predict", rng.randbytes(200), 422),
        (0.2, "POST", "/graphs", rng.randbytes(200), 422),
        (0.3, "POST", "/predict", b" " * 70_000, 413),
        (2, "GET", f"/{noise}", None, 404),
        (1, "GET", "/predict", None, 405),
    ]
    return rng.choices(kinds, [kind[0] for kind in kinds])[0][1:]


def write_bundles(scratch):
    """Two sound ones with different answers, a corrupt one and one of a newer format."""
    shipped = read_bundle()
    files = {role: content for role, content in shipped.files.items() if role != CALIBRATION}
    other = shipped.calibration.model_copy(deep=True)
    other.population.parameters["all_kernels"] += 0.3
    for name in ("first", "corrupt", "newer"):
        write_bundle(shipped, scratch / name)
    write_bundle(assemble(files, other), scratch / "second")
    (scratch / "corrupt" / shipped.card.files[JOB_NETWORK].name).write_bytes(b"junk")
    (scratch / "newer" / "card.json").write_text(
        json.dumps(shipped.card.model_dump() | {"format_version": 99})
    )


def swap(scratch, done):
    for swaps, name in enumerate(itertools.cycle(("second", "corrupt", "first", "newer"))):
        if done.wait(SWAP_EVERY_S):
            return swaps
        (scratch / "next").symlink_to(name)
        (scratch / "next").replace(scratch / "live")
    return None


def send(url, seed, count, outcomes, samples):
    rng = random.Random(seed)
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=120)
    for _ in range(count):
        method, path, body, status = draw(rng)
        connection.request(method, path, json.dumps(body).encode() if isinstance(body, dict) else body)
        response = connection.getresponse()
        content = response.read()
        outcomes.append((status, response.status))
        if path == "/predict" and response.status == 200 and rng.random() < 0.03:
            samples.append((body, json.loads(content)))


def resident_mib(process):
    """Without the processes that read uploads, whose number depends on how uploads overlap."""
    root = psutil.Process(process.pid)
    workers = [child for child in root.children() if "multiprocessing" in " ".join(child.cmdline())]
    return sum(each.memory_info().rss for each in (root, *workers)) / 2**20


def main(requests, workers):
    outcomes, samples, peaks_mib, done = [], [], [0.0] * 10, threading.Event()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_bundles(scratch)
        (scratch / "live").symlink_to("first")
        flags = ["--bundle", scratch / "live", "--workers", workers, "--cache-size", CACHE_SIZE]
        flags += ["--bundle-poll-s", 0.2, "--max-body-mib", 0.05]
        with cotenant_server(*flags) as (url, process), ThreadPoolExecutor(CONNECTIONS + 1) as threads:
            swapper = threads.submit(swap, scratch, done)
            each = requests // CONNECTIONS
            senders = [
                threads.submit(send, url, seed, each, outcomes, samples) for seed in range(CONNECTIONS)
            ]
            try:
                while not all(sender.done() for sender in senders):
                    tenth = min(9, 10 * len(outcomes) // requests)
                    peaks_mib[tenth] = max(peaks_mib[tenth], resident_mib(process))
                    time.sleep(0.2)
            finally:
                done.set()
            for sender in senders:
                sender.result()
        predictors = {p.bundle().version: p for p in (Predictor(scratch / n) for n in ("first", "second"))}

    wrong_statuses = Counter(outcome for outcome in outcomes if outcome[0] != outcome[1])
    wrong_answers = sum(
        reply != predictors[reply["bundle_version"]].predict(r).model_dump() for r, reply in samples
    )
    growth = max(peaks_mib[7:]) / max(peaks_mib[2:5]) - 1
    print(f"{len(outcomes):,} requests during {swapper.result()} swaps, half of them to a bad bundle")
    print(f"statuses: {dict(sorted(Counter(got for _, got in outcomes).items()))}")
    print(f"wrong statuses (expected, got): {dict(wrong_statuses) or 0}")
    print(f"wrong answers: {wrong_answers} of {len(samples):,} checked against Python, bit for bit")
    print(f"answers by bundle: {dict(Counter(reply['bundle_version'] for _, reply in samples))}")
    print(f"peak memory in each tenth, MiB: {' '.join(f'{peak:.0f}' for peak in peaks_mib)} ({growth:+.1%})")
    return bool(wrong_statuses or wrong_answers or growth > ALLOWED_GROWTH)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=1)
    sys.exit(main(**vars(parser.parse_args())))
