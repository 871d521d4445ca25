"""The networks as a bundle's files, and back."""

import contextlib
import io
import logging
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from cotenant.bundle import folder
from cotenant.model import networks
from cotenant.model.profile import JOB_FEATURES
from cotenant.model.roofline import CONTEXT_FEATURES
from cotenant.model.topology import EDGE_FEATURES, NODE_FEATURES
from cotenant_models.networks.job import JobNetwork
from cotenant_models.networks.operator import OperatorNetwork

OPSET = 18


def network_files(operator: OperatorNetwork, job: JobNetwork) -> dict[str, bytes]:
    nodes, edges = torch.export.Dim("nodes"), torch.export.Dim("edges")
    edge_index = torch.arange(22).reshape(2, 11) % 7
    operator_example = (
        torch.zeros(7, NODE_FEATURES),
        edge_index,
        torch.zeros(11, EDGE_FEATURES),
        torch.zeros(7, CONTEXT_FEATURES),
    )
    return {
        folder.OPERATOR_NETWORK: _to_onnx(
            operator,
            operator_example,
            ({0: nodes}, {1: edges}, {0: edges}, {0: nodes}),
            networks.OPERATOR_INPUTS,
            networks.OPERATOR_OUTPUTS,
        ),
        folder.JOB_NETWORK: _to_onnx(
            job,
            (torch.zeros(7, JOB_FEATURES), edge_index),
            ({0: nodes}, {1: edges}),
            networks.JOB_INPUTS,
            networks.JOB_OUTPUTS,
        ),
        folder.OPERATOR_WEIGHTS: safetensors.torch.save(operator.state_dict()),
        folder.JOB_WEIGHTS: safetensors.torch.save(job.state_dict()),
    }


def load_networks(bundle: folder.Bundle) -> tuple[OperatorNetwork, JobNetwork]:
    operator, job = OperatorNetwork(), JobNetwork()
    operator.load_state_dict(safetensors.torch.load(bundle.files[folder.OPERATOR_WEIGHTS]))
    job.load_state_dict(safetensors.torch.load(bundle.files[folder.JOB_WEIGHTS]))
    return operator.eval(), job.eval()


def as_numpy(module: nn.Module) -> networks.Network:
    """Lets the engine run a network that has not been exported."""

    @torch.no_grad()
    def run(*arrays: networks.Array) -> list[NDArray[np.float32]]:
        outputs = module(*(torch.from_numpy(array) for array in arrays))
        return [output.numpy() for output in (outputs if isinstance(outputs, tuple) else (outputs,))]

    return run


def _to_onnx(
    module: nn.Module,
    example: tuple[Tensor, ...],
    dynamic_shapes: tuple[object, ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
) -> bytes:
    # The exporter talks on every channel it has.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            module.eval(),
            example,
            dynamo=True,
            opset_version=OPSET,
            dynamic_shapes=dynamic_shapes,
            input_names=list(inputs),
            output_names=list(outputs),
        )
    assert program is not None
    model: Any = program.model_proto
    # The exporter's notes hold the paths of the source files.
    graph = model.graph
    for part in (
        model,
        graph,
        *graph.node,
        *graph.input,
        *graph.output,
        *graph.initializer,
        *graph.value_info,
    ):
        del part.metadata_props[:]
        part.doc_string = ""
    content: bytes = model.SerializeToString()
    return content
