"""The operator level: a graph, a job and a platform in, the job's figures alone out."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cotenant.cache import BoundedCache
from cotenant.costs.amount import Floats
from cotenant.costs.step import Mode
from cotenant.graphs.graph import Axis, Graph
from cotenant.graphs.sizes import resolve_sizes
from cotenant.model.networks import Network
from cotenant.model.platform import Platform
from cotenant.model.roofline import TERMS, Roofline
from cotenant.model.solo import Alone, Footprint, Sums, alone, node_sums
from cotenant.model.topology import Features, Indexes, Topology
from cotenant.model.workload import KERNELS, Work, Workload
from cotenant.schemas.gpu import GpuSpec
from cotenant.schemas.request import Job


class NetworkInput(NamedTuple):
    nodes: Features
    edge_index: Indexes
    edges: Features
    context: Features


class Prepared(NamedTuple):
    """A job on a GPU, before anything learned is applied. Training and prediction both start from it."""

    workload: Workload
    sizes: Mapping[Axis, int]
    roofline: Roofline
    work: Work

    @property
    def terms(self) -> Floats:
        return self.work.nodes * self.roofline.per_unit

    def network_input(self) -> NetworkInput:
        topology = self.workload.topology
        nodes, edges = topology.features(self.sizes)
        return NetworkInput(nodes, topology.edge_index, edges, self.roofline.context(self.sizes))


class SoloEstimate(NamedTuple):
    alone: Alone
    sums: Sums
    work: Work
    kernels: float
    optimizer_ms: float
    """The part of the busy time that is the optimizer's update."""
    embedding: Floats
    unknown_operators: list[str]


class Preparer:
    """Keeps what is slow to derive from a graph."""

    def __init__(self, capacity: int = 256) -> None:
        self._topologies: BoundedCache[Topology] = BoundedCache(capacity)
        self._workloads: BoundedCache[Workload] = BoundedCache(2 * capacity)
        self._rooflines: BoundedCache[Roofline] = BoundedCache(4 * capacity)

    def prepare(self, graph: Graph, job: Job, gpu: GpuSpec) -> Prepared:
        sizes = resolve_sizes(graph, seq_len=job.seq_len, image_size=job.image_size)
        mode = Mode.of(job)
        workload = self._workloads.get(
            (graph, mode), lambda: Workload(graph, self._topologies.get(graph, lambda: Topology(graph)), mode)
        )
        roofline = self._rooflines.get(
            (workload, gpu, job.channels_last),
            lambda: Roofline(workload, gpu, channels_last=job.channels_last),
        )
        return Prepared(workload, sizes, roofline, workload.work(job, sizes))


class Estimator:
    def __init__(self, network: Network, preparer: Preparer | None = None) -> None:
        self._network = network
        self._preparer = preparer or Preparer()
        # The network never sees the batch size or the site, so one run serves them all.
        self._outputs: BoundedCache[tuple[Floats, Floats, Features]] = BoundedCache(1024)

    def estimate(self, graph: Graph, job: Job, platform: Platform, *, timed_loader: bool) -> SoloEstimate:
        prepared = self._preparer.prepare(graph, job, platform.gpu)
        key = (prepared.roofline, *prepared.sizes.values())
        factors, site_design, embeddings = self._outputs.get(key, lambda: self._run(prepared))
        is_optimizer = np.zeros(len(factors))
        is_optimizer[-1] = 1
        kernel_factor = np.exp(site_design @ platform.kernel_parameters)
        nodes = node_sums(prepared.terms * factors, kernel_factor, is_optimizer)
        sums = Sums(*np.sum(nodes, axis=1).tolist())
        busy = nodes.work_ms + nodes.latency_ms
        footprint = Footprint.of(prepared.work, platform.gpu, timed_loader=timed_loader)
        return SoloEstimate(
            alone=alone(sums, footprint, platform.parameters),
            sums=sums,
            work=prepared.work._replace(nodes=np.empty(0)),  # estimates are cached, so they stay small
            kernels=float(prepared.work.nodes[:, KERNELS].sum()),
            optimizer_ms=float(busy[-1]),
            embedding=busy @ embeddings / busy.sum(),
            unknown_operators=prepared.workload.unknown_operators,
        )

    def _run(self, prepared: Prepared) -> tuple[Floats, Floats, Features]:
        corrections, embeddings = self._network(*prepared.network_input())
        site_design = np.concatenate([prepared.roofline.site_design, corrections[:, TERMS:]], axis=1)
        return np.exp(corrections[:, :TERMS], dtype=np.float64), site_design, embeddings
