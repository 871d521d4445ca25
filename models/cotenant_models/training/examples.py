"""Runs of one job, as the operator level trains on them."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor

from cotenant.engine.engine import GraphSource
from cotenant.gpus.catalog import Catalog
from cotenant.model.estimator import Preparer
from cotenant.model.solo import Footprint
from cotenant.model.topology import Features, Indexes
from cotenant.table.runs import MemoryKind, Run

MEMORY_KINDS: tuple[MemoryKind, ...] = get_args(MemoryKind)
# Near the card's capacity the allocator gives back its cache, so a reading there is only a lower bound.
CLIPPED_SHARE = 0.9


class Structure(NamedTuple):
    """What the network's trunk reads. The examples of one graph at one size share it."""

    nodes: Features
    edge_index: Indexes
    edges: Features


class Labels(NamedTuple):
    """NaN where nothing was measured."""

    step_ms: float
    memory_mib: float
    utilization: float
    memory_kind: int
    memory_is_lower_bound: bool
    least_step_ms: float
    """What the job's `loader_samples_per_s` allows."""


@dataclass(frozen=True)
class Example:
    run: Run
    structure: Structure
    context: Features
    terms: Features
    site_design: Features
    footprint: Footprint
    labels: Labels
    weights_mib: float
    driver_reserve_mib: float = 0.0
    """Counted in this site's memory readings, but not by `nvidia-smi`, so not in the population's."""


class ExampleMaker:
    def __init__(self, models: GraphSource, catalog: Catalog, preparer: Preparer | None = None) -> None:
        self._models, self._catalog = models, catalog
        self._preparer = preparer or Preparer()
        self._structures: dict[Hashable, Structure] = {}

    def make(self, run: Run) -> Example:
        """`run` has one job. Raises `InputError` if that job cannot be predicted."""
        (row,) = run.rows
        job, gpu = row.job, self._catalog.resolve(run.gpu)
        prepared = self._preparer.prepare(self._models.graph(job.model), job, gpu)
        key = (job.model, *prepared.sizes.values())
        if key not in self._structures:
            self._structures[key] = Structure(*prepared.network_input()[:3])

        memory = row.memory_mib or run.device_memory_mib
        kind = row.memory_kind if row.memory_mib else "device"
        utilization = run.device_utilization_pct if row.utilization_pct is None else row.utilization_pct
        succeeded = run.status == "ok"
        if run.status == "oom":
            memory, kind = gpu.memory_mib, "device"
        samples = job.batch_size * (job.accumulation_steps if job.phase == "training" else 1)
        labels = Labels(
            step_ms=row.step_time_ms if succeeded and row.step_time_ms else math.nan,
            memory_mib=memory if memory and run.status != "failed" else math.nan,
            utilization=utilization / 100 if succeeded and utilization is not None else math.nan,
            memory_kind=MEMORY_KINDS.index(kind),
            memory_is_lower_bound=kind != "allocated" and (memory or 0) > CLIPPED_SHARE * gpu.memory_mib,
            least_step_ms=1000 * samples / (job.loader_samples_per_s or math.inf),
        )
        return Example(
            run=run,
            structure=self._structures[key],
            context=prepared.roofline.context(prepared.sizes),
            terms=prepared.terms.astype(np.float32),
            site_design=prepared.roofline.site_design.astype(np.float32),
            footprint=Footprint.of(prepared.work, gpu, timed_loader=row.timed_loader),
            labels=labels,
            weights_mib=prepared.work.weights_mib,
        )


class Batch:
    """Examples side by side: their graphs once each, and then a row for each example's every node."""

    def __init__(self, examples: Sequence[Example]) -> None:
        structures = list({id(each.structure): each.structure for each in examples}.values())
        firsts = np.cumsum([0, *(len(structure.nodes) for structure in structures)])
        first_of = {id(structure): first for structure, first in zip(structures, firsts, strict=False)}
        self.nodes = _joined([structure.nodes for structure in structures])
        self.edges = _joined([structure.edges for structure in structures])
        self.edge_index = _joined([(s.edge_index + first_of[id(s)]).T for s in structures]).T

        lengths = np.array([len(each.terms) for each in examples])
        self.size = len(examples)
        self.example_of = torch.from_numpy(np.repeat(np.arange(self.size), lengths))
        self.node_of = _joined([np.arange(len(e.terms)) + first_of[id(e.structure)] for e in examples])
        self.is_optimizer = torch.zeros(len(self.example_of))
        self.is_optimizer[lengths.cumsum() - 1] = 1
        self.context = _joined([each.context for each in examples])
        self.terms = _joined([each.terms for each in examples])
        self.site_design = _joined([each.site_design for each in examples])
        self.footprint = Footprint(*_columns([each.footprint for each in examples]))
        self.labels = _columns([each.labels for each in examples])


def _joined(arrays: Sequence[np.typing.NDArray[np.generic]]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays))


def _columns(rows: Sequence[Sequence[float]]) -> Tensor:
    return torch.from_numpy(np.array(rows, dtype=np.float32).T)
