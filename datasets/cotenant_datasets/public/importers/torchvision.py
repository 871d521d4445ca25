"""pytorch-gpu-benchmark: a column of 50 step times for each model, at batch 12, without an optimizer."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from cotenant.schemas.request import Job, Precision
from cotenant.table.runs import Row, Run
from cotenant_datasets.public.records import read_records

# Folder: site, card, and what `float` meant. The PyTorch of CUDA 11.1 had TF32 products on by default.
HOSTS: dict[str, tuple[str, str, Precision]] = {
    "TITANXP": ("titan-xp", "titan-xp", "fp32"),
    "TitanRTX": ("titan-rtx", "titan-rtx", "fp32"),
    "2060": ("rtx2060-max-q", "rtx-2060-max-q", "fp32"),
    "2080ti(2)": ("rtx2080-ti", "rtx-2080-ti", "fp32"),
    "3090": ("rtx3090", "rtx-3090", "tf32"),
    "dgx-a100": ("a100", "a100-sxm4-40gb", "tf32"),
    "4060Ti16GB": ("rtx4060-ti", "rtx-4060-ti-16gb", "fp32"),
    "5090": ("rtx5090", "rtx-5090", "fp32"),
}


def read(folder: Path, left_out: Counter[str]) -> Iterator[Run]:
    for host, (site, gpu, float_precision) in HOSTS.items():
        for path in sorted((folder / host).rglob("*_model_train_benchmark.csv")):
            steps = read_records(path)
            for name in steps[0]:
                job = Job(
                    model=f"torchvision/{name}@224",
                    batch_size=12,
                    precision="fp16" if "_half_" in path.name else float_precision,
                    optimizer="none",
                )
                # The copy of the batch to the GPU is inside the timer.
                row = Row(job, step_time_ms=median(float(step[name]) for step in steps), timed_loader=True)
                yield Run(gpu=gpu, site=f"torchvision-{site}", rows=(row,))
