"""GPUMemNet: memory and utilization of generated MLPs and CNNs on one A100, in fp32 with Adam."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from cotenant.schemas.request import Job
from cotenant.table.runs import Row, Run
from cotenant_datasets.public.chains import Chain
from cotenant_datasets.public.records import read_records

GPU = "a100-sxm4-40gb"
SITES = {"mlp_data_step1.csv": "mlp", "mlp_data_step2.csv": "mlp", "cnn_data_step1.csv": "cnn"}
ARGUMENT = re.compile(r"(input|input_channels|input_size|arch):([a-z]+|\d+)")
LAYER = re.compile(r"\('(\w+)', (\d+), \d+\)")
# Where the source's name for a layer, in lower case, is not the operator's.
OPERATORS = {
    "batchnorm2d": "batch_norm",
    "batch_normalization": "batch_norm",
    "leakyrelu": "leaky_relu",
    "selu": "elu",
}


def read(folder: Path, left_out: Counter[str]) -> Iterator[Run]:
    for name, site in SITES.items():
        for record in read_records(folder / name):
            arguments = dict(ARGUMENT.findall(record["Filename"]))
            memory_mib = float(record["Max GPU Memory (MiB)"])
            ran_out = record.get("Status") == "OOM_CRASH"
            if arguments["arch"] in ("residual", "dense"):
                left_out["the wiring of a residual or dense network is not recorded"] += 1
            elif memory_mib <= 0 and not ran_out:
                left_out["no memory was sampled"] += 1
            elif (chain := _chain(record, arguments)) is None:
                left_out["the list of layers is empty or cut short"] += 1
            else:
                utilization_pct = float(record["Avg GPUTL"])
                row = Row(
                    Job(model=chain.name, batch_size=int(record["Batch Size"]), optimizer="adam"),
                    memory_mib=memory_mib or None,
                    # Means are of the samples above zero, so 0 and -1 both say that there were none.
                    utilization_pct=utilization_pct if utilization_pct > 0 and not ran_out else None,
                    timed_loader=True,
                    other={"loader_bound": not chain.is_convolutional},
                )
                yield Run(GPU, (row,), site=f"gpumemnet-{site}", status="oom" if ran_out else "ok")


def _chain(record: dict[str, str], arguments: dict[str, str]) -> Chain | None:
    """The network, if its layers repeat one block and add up to the recorded parameter count."""
    side = int(arguments.get("input_size", 1))
    shape = (
        (int(arguments["input"]),) if "input" in arguments else (int(arguments["input_channels"]), side, side)
    )
    elements: list[int] = []
    blocks: list[list[str]] = []
    for kind, count in LAYER.findall(record["Activations-Params"].lower()):
        if kind in ("linear", "conv2d"):
            elements.append(int(count))
            blocks.append([])
        elif kind not in ("identity", "adaptive_avg_pool2d"):
            blocks[-1].append(OPERATORS.get(kind, kind))
    if len(blocks) < 2 or any(block != blocks[0] for block in blocks[:-1]):
        return None
    widths = tuple(count // side**2 for count in elements[:-1])
    chain = Chain(shape, widths, tuple(blocks[0]), elements[-1], tuple(blocks[-1]))
    return chain if chain.listed_parameter_count == int(record["Total Parameters"]) else None
