"""Write this example's SYNTHETIC tables. Nothing in them was measured.

The figures are the shipped bundle's predictions for a made-up cluster, on which steps take 40% longer,
each process holds 600 MiB more and jobs hinder each other more, with a little noise.
"""

import csv
import itertools
import random
from pathlib import Path

import torch

import cotenant

HERE = Path(__file__).parent
GPU, SITE = "rtx-3090", "synthetic-lab"
OWN_MODEL = "graphs/ranker.json"
BATCH_SIZES = {
    "resnet18": (32, 64, 128),
    "resnet50": (16, 32, 64),
    "mobilenet_v2": (16, 32, 64),
    "bert-base": (4, 8, 16),
    OWN_MODEL: (1024, 4096, 16384),
}
COLUMNS = "site run_id gpu model batch_size precision step_time_ms memory_mib device_utilization_pct note"


def ranker():
    widths = (512, 2048, 2048, 512)
    layers = [(torch.nn.Linear(a, b), torch.nn.ReLU()) for a, b in itertools.pairwise(widths)]
    return torch.nn.Sequential(*itertools.chain(*layers), torch.nn.Linear(512, 1))


def rows_of(predictor, noise, run_id, jobs):
    asked = [job | {"model": str(HERE / OWN_MODEL)} if job["model"] == OWN_MODEL else job for job in jobs]
    answer = predictor.predict({"gpu": GPU, "jobs": asked})
    utilization = min(100, answer.utilization_pct.value + noise.gauss(-2, 1))
    for job, predicted in zip(jobs, answer.jobs, strict=True):
        step_ms = 1.4 * predicted.solo_step_time_ms.value * predicted.slowdown.value**1.2
        yield job | {
            "site": SITE,
            "run_id": run_id,
            "gpu": GPU,
            "step_time_ms": round(step_ms * noise.gauss(1, 0.03), 1),
            "memory_mib": round((predicted.memory_mib.value + 600) * noise.gauss(1, 0.01)),
            "device_utilization_pct": round(utilization),
            "note": "synthetic",
        }


def main():
    (HERE / OWN_MODEL).parent.mkdir(exist_ok=True)
    cotenant.capture(ranker(), (torch.zeros(2, 512),)).save(HERE / OWN_MODEL)
    predictor, noise = cotenant.Predictor(), random.Random(0)
    jobs = [
        {"model": model, "batch_size": size, "precision": "amp_fp16"}
        for model, sizes in BATCH_SIZES.items()
        for size in sizes
    ]
    pairs = noise.sample(list(itertools.combinations(jobs, 2)), 30)
    tables = {"synthetic-runs.csv": [*zip(jobs), *pairs[:20]], "synthetic-later-runs.csv": pairs[20:]}
    numbers = itertools.count(1)
    for name, groups in tables.items():
        with (HERE / name).open("w", newline="") as file:
            writer = csv.DictWriter(file, COLUMNS.split(), lineterminator="\n")
            writer.writeheader()
            for group in groups:
                writer.writerows(rows_of(predictor, noise, f"run-{next(numbers)}", list(group)))


if __name__ == "__main__":
    main()
