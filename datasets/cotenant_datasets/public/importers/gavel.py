"""Gavel: steps per second of fp32 training jobs, alone and in pairs, from two campaigns."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

from cotenant.schemas.request import Job, Optimizer
from cotenant.table.runs import Row, Run
from cotenant_datasets.public.importers.gavel_parallel import read_parallel
from cotenant_datasets.public.sharing import in_company

GPUS = {"k80": "k80", "p100": "p100-pcie-16gb", "v100": "v100-sxm2-16gb"}
WORKLOAD = re.compile(r"([\w-]+)(?: \(batch size (\d+)\))?")
MODELS: dict[str, tuple[str, Optimizer]] = {
    "ResNet-18": ("resnet18-cifar", "sgd_momentum"),
    "ResNet-50": ("torchvision/resnet50@224", "sgd_momentum"),
    "Transformer": ("transformer-multi30k", "adam"),
    "LM": ("lstm-wikitext2", "sgd"),
    "Recommendation": ("autoencoder-movielens", "adam"),
    "CycleGAN": ("cyclegan", "adam"),
    "A3C": ("a3c-pong", "adam"),
}
# Bound by the host or a simulator, so that no graph describes their step.
BLACK_BOXES = {"Recommendation", "A3C"}
# The file does not say so, but Gavel's workers turned MPS on for V100s days before it appeared.
MPS_SITE = "gavel-2020-v100"
# A seventh of its jobs ran more than 5% faster in company than alone.
DOUBTFUL_SOLO_SITE = "gavel-2019-p100"


def read(folder: Path, left_out: Counter[str]) -> Iterator[Run]:
    on_several_gpus: list[Run] = []
    for year in (2020, 2019):
        document = json.loads((folder / f"throughputs_{year}.json").read_bytes())
        # The `_unconsolidated` blocks repeat these pairs.
        for card, gpu in GPUS.items():
            site = f"gavel-{year}-{card}"
            campaign = Run(gpu=gpu, site=site, sharing="mps" if site == MPS_SITE else "time_slice", rows=())
            yield from _read_campaign(document[card], campaign)
            if year == 2020:
                on_several_gpus += read_parallel(document, card, campaign, _solo_row)
    yield from on_several_gpus


def _read_campaign(speeds: dict[str, dict[str, Any]], campaign: Run) -> Iterator[Run]:
    alone: dict[str, Row] = {}
    for key, partners in speeds.items():
        name, gpu_count = ast.literal_eval(key) if key.startswith("(") else (key, 1)
        if gpu_count > 1:
            continue
        alone[key] = _solo_row(name, partners["null"], campaign)
        yield replace(campaign, rows=(alone[key],), status="ok" if partners["null"] else "failed")
    for pair in combinations_with_replacement(alone, 2):
        shared = speeds[pair[0]][pair[1]]
        ran = all(shared)
        rows = tuple(
            in_company(
                alone[key],
                1000 / steps_per_s if ran else None,
                # Speeds above the solo speed were published as equal to it.
                speed_capped=campaign.site == MPS_SITE and steps_per_s == speeds[key]["null"],
            )
            for key, steps_per_s in zip(pair, shared, strict=True)
        )
        yield replace(campaign, rows=rows, status="ok" if ran else "failed")


def _solo_row(name: str, steps_per_s: float, campaign: Run) -> Row:
    workload, batch_size = WORKLOAD.findall(name)[0]
    model, optimizer = MODELS[workload]
    return Row(
        Job(model=model, batch_size=int(batch_size or 1), optimizer=optimizer, attention="eager"),
        step_time_ms=1000 / steps_per_s if steps_per_s else None,
        timed_loader=True,
        other={"black_box": workload in BLACK_BOXES, "doubtful_solo": campaign.site == DOUBTFUL_SOLO_SITE},
    )
