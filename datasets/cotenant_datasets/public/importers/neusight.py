"""NeuSight: best-case forward and backward time of large transformers, in fp32 without an optimizer."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cotenant.schemas.request import Job
from cotenant.table.runs import Row, Run

MODELS = {
    "bert_large": "bert-large-pretraining",
    "gpt2_large": "gpt2-large",
    "gpt3_xl": "gpt3-xl",
    "gpt3_27": "gpt3-2.7b",
    "opt_13": "opt-1.3b",
    "switchxl4": "switch-xl-4",
}
# It ran with a patched expert layer. Its graph gives each expert an equal share of the tokens.
APPROXIMATE = "switchxl4"
# Folder: site. The folders are named as the driver names the cards.
SITES = {
    "NVIDIA_H100_80GB_HBM3": "h100",
    "NVIDIA_A100_80GB_PCIe": "a100",
    "NVIDIA_L4": "l4",
    "Tesla_V100-PCIE-32GB": "v100",
    "AMD_Instinct_MI100": "mi100",
    "AMD_Instinct_MI210": "mi210",
    "AMD_Instinct_MI250": "mi250",
}


def read(folder: Path, left_out: Counter[str]) -> Iterator[Run]:
    for card, site in SITES.items():
        for path in sorted((folder / "label" / card).glob("*-train-*.json")):
            name, _, seq_len, batch_size = path.stem.split("-")
            job = Job(
                model=f"transformers/{MODELS[name]}@{seq_len}",
                batch_size=int(batch_size),
                optimizer="none",
                attention="eager",
            )
            step_time_ms = json.loads(path.read_bytes())["e2e_latency"]
            flags = {"gradients_resident": True, "approximate_graph": name == APPROXIMATE}
            row = Row(job, step_time_ms=step_time_ms, other={**flags})
            yield Run(gpu=card.replace("_", " "), site=f"neusight-{site}", rows=(row,))
