"""Pollux: step times of six data-parallel jobs on 1 to 64 T4s, and their gradient noise."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cotenant.schemas.interconnect import Interconnect
from cotenant.schemas.request import Job
from cotenant.table.runs import Run
from cotenant_datasets.public.parallel import placed_row, spread
from cotenant_datasets.public.records import read_records

INTERCONNECT = Interconnect(intra_node="pcie3", inter_node="aws_g4dn")


class Workload(NamedTuple):
    job: dict[str, Any]
    initial_batch_size: int
    varying_input: bool = False
    """Whether the input's size changes from step to step, so that the graph has only a typical one."""


WORKLOADS = {
    "bert": Workload({"model": "bert-base-squad", "optimizer": "adamw", "attention": "eager"}, 12),
    "cifar10": Workload({"model": "resnet18-cifar", "optimizer": "sgd_momentum"}, 128),
    "deepspeech2": Workload({"model": "deepspeech2", "optimizer": "sgd_momentum"}, 20, True),
    "imagenet": Workload({"model": "resnet50", "optimizer": "sgd_momentum", "precision": "amp_fp16"}, 200),
    "ncf": Workload({"model": "neumf", "optimizer": "adam"}, 256),
    "yolov3": Workload({"model": "yolov3", "optimizer": "sgd_momentum", "precision": "amp_fp16"}, 8, True),
}


def read(folder: Path, left_out: Counter[str]) -> Iterator[Run]:
    for name, workload in WORKLOADS.items():
        listed = read_records(folder / name / "placements.csv")
        alone = {r["local_bsz"]: 1000 * float(r["step_time"]) for r in listed if r["placement"] == "1"}
        for record in listed + read_records(folder / name / "scalability.csv"):
            if counted := "placement" not in record:
                placement = spread(int(record["num_replicas"]), int(record["num_nodes"]))
            else:
                placement = list(map(int, record["placement"]))
            row = placed_row(
                Job(batch_size=int(record["local_bsz"]), placement=placement, **workload.job),
                1000 * float(record["step_time"]),
                alone.get(record["local_bsz"]),
                workload=name,
                # No label: it counts waiting for slower workers, and is above zero on one GPU.
                after_last_gradient_ms=1000 * float(record["sync_time"]),
                assumed_placement=counted,
                approximate_graph=workload.varying_input,
            )
            yield Run(gpu="t4", site="pollux", interconnect=INTERCONNECT, rows=(row,))


def gradient_noise_scales(folder: Path, name: str) -> list[float]:
    """In samples, by epoch of the run at the initial batch size. An epoch with no gradient norm has none."""
    initial = WORKLOADS[name].initial_batch_size
    epochs = read_records(folder / name / f"validation-{initial}.csv")
    statistics = [(float(epoch["grad_var"]), float(epoch["grad_sqr"])) for epoch in epochs]
    return [initial * variance / square for variance, square in statistics if square]


def largest_global_batch(folder: Path, name: str) -> int:
    """The largest at which the workload was trained to the end."""
    return max(int(path.stem.rpartition("-")[2]) for path in (folder / name).glob("validation-*.csv"))
