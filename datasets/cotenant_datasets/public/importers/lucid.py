"""Lucid: solo profiles and time-sliced pairs on an RTX 3090, with the card's memory and utilization."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cotenant.schemas.request import Job, Optimizer
from cotenant.table.runs import Row, Run
from cotenant_datasets.public.records import read_records
from cotenant_datasets.public.sharing import in_company

GPU, SITE = "rtx-3090", "lucid"
MODELS: dict[str, tuple[str, Optimizer]] = {
    "ResNet18": ("resnet18-cifar", "sgd_momentum"),
    "VGG": ("vgg11-cifar", "sgd_momentum"),
    "MobileNetV2": ("mobilenet_v2-cifar", "sgd_momentum"),
    "EfficientNet": ("efficientnet-cifar", "sgd_momentum"),
    "MobileNetV3": ("torchvision/mobilenet_v3_small@224", "sgd"),
    "ResNet50": ("torchvision/resnet50@224", "sgd"),
    "DCGAN": ("dcgan", "adam"),
    "PointNet": ("pointnet", "adam"),
    "LSTM": ("lstm-wikitext2", "sgd"),
    "NeuMF": ("neumf", "sgd_momentum"),
    "BERT": ("transformers/bert-base-question-answering@384", "adamw"),
    "Transformer": ("transformer-multi30k-untied", "adam"),
    "PPO": ("ppo-lunarlander", "adam"),
    "TD3": ("td3-bipedalwalker", "adam"),
}
# Bound by a simulator. Their solo speed is not in samples, and their speed in a pair is a placeholder.
BLACK_BOXES = {"PPO", "TD3"}
DATA_ON_THE_GPU = {"MobileNetV3", "ResNet50", "LSTM"}


def read(folder: Path, left_out: Counter[str]) -> Iterator[Run]:
    alone: dict[tuple[str, ...], Row] = {}
    for record in read_records(folder / "single_data.csv"):
        row = alone[_configuration(record)] = _solo_row(record)
        yield Run(gpu=GPU, site=SITE, rows=(row,))
    for record in read_records(folder / "colocate_info.csv"):
        rows = []
        for side in "12":
            solo = alone[_configuration(record, side)]
            share_of_solo_speed = float(record[f"speed{side}"])
            rows.append(in_company(solo, solo.step_time_ms and solo.step_time_ms / share_of_solo_speed))
        yield Run(
            gpu=GPU,
            site=SITE,
            rows=tuple(rows),
            device_memory_mib=float(record["gmem"]),
            device_utilization_pct=float(record["gpu_util"]),
        )


def _configuration(record: dict[str, str], side: str = "") -> tuple[str, ...]:
    return tuple(record[f"{column}{side}"] for column in ("model", "batchsize", "amp"))


def _solo_row(record: dict[str, str]) -> Row:
    name = record["model"]
    model, optimizer = MODELS[name]
    job = Job(
        model=model,
        batch_size=int(record["batchsize"]),
        precision="amp_fp16" if record["amp"] == "1" else "fp32",
        optimizer=optimizer,
        attention="eager",
    )
    return Row(
        job,
        step_time_ms=None if name in BLACK_BOXES else 1000 * job.batch_size / float(record["speed"]),
        memory_mib=float(record["gmem"]),
        utilization_pct=float(record["gpu_util"]),
        timed_loader=name not in DATA_ON_THE_GPU,
        other={"black_box": name in BLACK_BOXES, "loader_bound": name == "PointNet"},
    )
