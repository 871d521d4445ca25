"""SchedTune: device memory of torchvision CNNs. The measuring script is not published."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cotenant.gpus.catalog import Catalog
from cotenant.schemas.request import Job
from cotenant.table.runs import Row, Run
from cotenant_datasets.public.records import read_records

# The file describes its cards without naming them. By CUDA cores: site and card.
CARDS = {
    "2496": ("k80", "k80"),
    "2560": ("rtx2070-super", "rtx-2070-super"),
    "5120": ("v100", "v100-sxm2-16gb"),
    "5888": ("rtx3070", "rtx-3070"),
    "10496": ("rtx3090", "rtx-3090"),
}
# The catalog leaves out what the driver reserves, which a reading may include.
IMPOSSIBLE_SHARE = 1.05


def read(folder: Path, left_out: Counter[str]) -> Iterator[Run]:
    catalog = Catalog()
    for record in read_records(folder / "model_stats.csv"):
        site, gpu = CARDS[record["Pipelines/CUDA cores"]]
        memory_mib = float(record["peak mem usage"])
        if memory_mib > IMPOSSIBLE_SHARE * catalog.resolve(gpu).memory_mib:
            left_out["more memory than the card has"] += 1
            continue
        job = Job(
            model=f"torchvision/{record['model']}@224",
            batch_size=int(record["batchsize"]),
            optimizer="sgd_momentum",  # Assumed: the usual one for these models.
        )
        row = Row(job, memory_mib=memory_mib, other={"low_trust": True})
        yield Run(gpu=gpu, site=f"schedtune-{site}", rows=(row,))
