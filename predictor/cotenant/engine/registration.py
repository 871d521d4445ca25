"""Registering a graph, so that jobs can name it by its id."""

import os
from collections.abc import Mapping
from pathlib import Path

from platformdirs.unix import Unix

from cotenant.costs.summary import operators_without_rule
from cotenant.engine.models import sizes_of
from cotenant.errors import InputError
from cotenant.graphs.file import encode_graph
from cotenant.graphs.graph import Graph
from cotenant.graphs.loading import graph_from_bytes, load_graph
from cotenant.graphs.store import GraphStore
from cotenant.schemas.listings import RegisteredGraph

GraphSource = Graph | bytes | str | os.PathLike[str]
Dims = Mapping[str, int | str]


def default_store_folder() -> Path:
    """Not under the cache folder: a registered graph cannot be rebuilt from its id."""
    if chosen := os.environ.get("COTENANT_GRAPH_STORE"):
        return Path(chosen)
    return Unix("cotenant").user_data_path / "graphs"  # the same place on every system


def register(store: GraphStore, source: GraphSource, dims: Dims | None = None) -> RegisteredGraph:
    if isinstance(source, Graph):
        if dims:
            raise InputError("Only an ONNX file has axes to bind.", loc=("dims",))
        source = encode_graph(source)  # a graph that could not be read back must not get an id
    graph = (
        graph_from_bytes(source, dims=dims)
        if isinstance(source, bytes)
        else load_graph(Path(source), dims=dims)
    )
    unknown = operators_without_rule(graph)
    return RegisteredGraph(
        id=store.add(graph),
        parameter_count=graph.parameter_count,
        sizes=sizes_of(graph),
        inference_export=graph.inference_export,
        operators_without_rule=unknown,
    )
