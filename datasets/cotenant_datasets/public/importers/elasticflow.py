"""ElasticFlow: steps per second of seven fp32 jobs at a fixed global batch, on 1 to 64 A100s."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cotenant.schemas.interconnect import Interconnect
from cotenant.schemas.request import Job, Optimizer
from cotenant.table.runs import Run
from cotenant_datasets.public.parallel import placed_row, spread
from cotenant_datasets.public.records import read_records

GPUS_PER_NODE = 8
INTERCONNECT = Interconnect(intra_node="nvlink3", inter_node="infiniband_8x200g")
MODELS: dict[str, tuple[str, Optimizer]] = {
    "bert": ("transformers/bert-large-classifier@64", "adamw"),
    "deepspeech2": ("elasticflow/deepspeech2@1200", "adamw"),
    "gpt2": ("transformers/gpt2-classifier@60", "adamw"),
    "inception3": ("timm/inception_v3@299", "sgd_momentum"),
    "resnet50": ("torchvision/resnet50@224", "sgd_momentum"),
    "resnet50_cifar10": ("torchvision/resnet50@32", "sgd_momentum"),
    "vgg16": ("torchvision/vgg16@224", "sgd_momentum"),
}
# The source leaves their size or their input's length open.
APPROXIMATE = {"bert", "deepspeech2"}


def read(folder: Path, left_out: Counter[str]) -> Iterator[Run]:
    for name, (model, optimizer) in MODELS.items():
        steps_ms = {}
        for record in read_records(folder / f"{name}.csv"):
            global_batch = int(record.pop("global_batch_size"))
            for gpus, cell in record.items():
                if steps_per_s := float(cell or 0):
                    steps_ms[int(gpus), global_batch // int(gpus)] = 1000 / steps_per_s
                else:
                    left_out["not measured"] += 1
        for (count, batch_size), step_ms in steps_ms.items():
            # Placements were not recorded: whole nodes are assumed.
            placement = spread(count, -(-count // GPUS_PER_NODE))
            job = Job(
                model=model,
                batch_size=batch_size,
                optimizer=optimizer,
                attention="eager",
                placement=placement,
            )
            row = placed_row(
                job,
                step_ms,
                steps_ms.get((1, batch_size)),
                workload=name,
                assumed_placement=count > 1,
                approximate_graph=name in APPROXIMATE,
            )
            yield Run(gpu="a100-sxm4-40gb", site="elasticflow", interconnect=INTERCONNECT, rows=(row,))
