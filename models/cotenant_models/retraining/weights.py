"""Tuned networks as a bundle's files, without the exporter where the parent's files can be reused."""

from collections.abc import Sequence

import numpy as np
import onnx
import safetensors.torch
from torch import nn

from cotenant.bundle import folder
from cotenant.model import networks
from cotenant.model.groups import complete_graphs
from cotenant.model.profile import JOB_FEATURES
from cotenant.model.roofline import CONTEXT_FEATURES
from cotenant.model.topology import EDGE_FEATURES, NODE_FEATURES
from cotenant_models.networks.export import as_numpy, network_files
from cotenant_models.networks.job import JobNetwork
from cotenant_models.networks.operator import OperatorNetwork

TOLERANCE = 1e-4


def files_for(operator: OperatorNetwork, job: JobNetwork, parent: folder.Bundle) -> dict[str, bytes]:
    """The parent's ONNX files with the new weights in them, provided that they then agree with torch."""
    random = np.random.default_rng(0)
    edge_index = complete_graphs(4, 3)
    nodes, edges = edge_index.max() + 1, edge_index.shape[1]

    def features(rows: int, width: int) -> networks.Array:
        return random.uniform(-1, 1, (rows, width)).astype(np.float32)

    operator_probe = (
        features(nodes, NODE_FEATURES),
        edge_index,
        features(edges, EDGE_FEATURES),
        features(nodes, CONTEXT_FEATURES),
    )
    job_probe = (features(nodes, JOB_FEATURES), edge_index)
    operator_file = _with_weights(parent.files[folder.OPERATOR_NETWORK], operator)
    job_file = _with_weights(parent.files[folder.JOB_NETWORK], job)
    # The exporter may have folded a weight into another, or dropped a bias that was all zeros.
    if not (
        _agrees(operator_file, operator, networks.OPERATOR_INPUTS, operator_probe)
        and _agrees(job_file, job, networks.JOB_INPUTS, job_probe)
    ):
        return network_files(operator, job)
    return {
        folder.OPERATOR_NETWORK: operator_file,
        folder.JOB_NETWORK: job_file,
        folder.OPERATOR_WEIGHTS: safetensors.torch.save(operator.state_dict()),
        folder.JOB_WEIGHTS: safetensors.torch.save(job.state_dict()),
    }


def _with_weights(content: bytes, network: nn.Module) -> bytes:
    model = onnx.load_from_string(content)
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    changed = False
    for stored in model.graph.initializer:
        new = weights.get(stored.name)
        if new is not None and new.shape == tuple(stored.dims):
            changed |= not np.array_equal(new, onnx.numpy_helper.to_array(stored))
            stored.CopyFrom(onnx.numpy_helper.from_array(new, stored.name))
    return model.SerializeToString() if changed else content


def _agrees(
    content: bytes, network: nn.Module, inputs: Sequence[str], probe: Sequence[networks.Array]
) -> bool:
    pairs = zip(networks.OnnxNetwork(content, inputs)(*probe), as_numpy(network)(*probe), strict=True)
    return all(np.abs(exported - original).max() <= TOLERANCE for exported, original in pairs)
