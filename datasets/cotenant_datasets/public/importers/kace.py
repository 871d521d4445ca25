"""KACE: samples per second of pairs and triples under MPS, and each job's solo profile."""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cotenant.schemas.request import Job, Optimizer
from cotenant.table.runs import Row, Run
from cotenant_datasets.public.records import medians, read_records
from cotenant_datasets.public.sharing import in_company

GPU, SITE = "v100-pcie-32gb", "kace"
WORKLOAD = re.compile(r"(.+)_batch(\d+)-(train|inf)")
MODELS: dict[str, tuple[str, Optimizer]] = {
    "bert-base-cased": ("transformers/bert-base-cased-classifier@512", "adamw"),
    "albert-base-v2": ("transformers/albert-base-classifier@512", "adamw"),
    "vit_h_14": ("torchvision/vit_h_14@224", "adam"),
    "mobilenet": ("torchvision/mobilenet_v2@32", "adam"),
    # The published script says 32 pixels, but the growth of memory with the batch fits only 224.
    "resnet-50": ("torchvision/resnet50@224", "adam"),
    "vit-base-patch16-224": ("timm/vit_base_patch16_224@224", "none"),
    "mobilenet_v2_1.0_224": ("torchvision/mobilenet_v2@224", "none"),
}
# File: the column in which no job has a thread cap.
GROUPS = {
    "0520share_train-train_steps_stage2.csv": "(LS100, BE100)",
    "0730_share3_batch2-8_share_steps_stage2.csv": "(w1_100, w2_100, w3_100)",
}
# The solo speeds from this batch size on look like steps per second, not samples.
DOUBTFUL_BATCH_SIZE = 32
UNSTEADY = "Whisper and wav2vec2 changed speed during the campaign"


def read(folder: Path, left_out: Counter[str]) -> Iterator[Run]:
    alone: dict[str, Row] = {}
    for record in read_records(folder / "baseline_labels.csv"):
        if row := _solo_row(record):
            alone[record["Type"]] = row
            yield Run(gpu=GPU, site=SITE, sharing="mps", rows=(row,))
        else:
            left_out[UNSTEADY] += 1
    for name, column in GROUPS.items():
        observations = []
        for record in read_records(folder / name):
            workloads = [value for key, value in record.items() if key.startswith("workload")]
            speeds = ast.literal_eval(record[column] or "(None,)")
            if None in speeds:
                left_out["a job of the group left no usable log"] += 1
            elif not set(workloads) <= set(alone):
                left_out[UNSTEADY] += 1
            else:
                group, speeds = zip(*sorted(zip(workloads, speeds, strict=True)), strict=True)
                observations.append((group, speeds))
        for group, speeds in medians(observations).items():
            rows = tuple(
                in_company(alone[workload], 1000 * alone[workload].job.batch_size / samples_per_s)
                for workload, samples_per_s in zip(group, speeds, strict=True)
            )
            yield Run(gpu=GPU, site=SITE, sharing="mps", rows=rows)


def _solo_row(record: dict[str, str]) -> Row | None:
    name, batch_size, phase = WORKLOAD.findall(record["Type"])[0]
    if name not in MODELS:
        return None
    model, optimizer = MODELS[name]
    job = Job(
        model=model,
        batch_size=int(batch_size),
        phase="training" if phase == "train" else "inference",
        optimizer=optimizer if phase == "train" else "none",
        attention="eager",
    )
    row = Row(
        job,
        step_time_ms=1000 * job.batch_size / float(record["Exclusive100"]),
        memory_mib=1024 * float(record["memcap"]),
        utilization_pct=float(record["sm%"]),
        timed_loader=True,
        # Images are prepared one by one on the host.
        other={"loader_bound": phase == "inf" and name != "bert-base-cased"},
    )
    return row if job.batch_size < DOUBTFUL_BATCH_SIZE else replace(row, step_time_ms=None)
