"""The public measurements as runs, and the graphs of their models."""

from cotenant_datasets.public.graphs import fill_cache, graph_for
from cotenant_datasets.public.loading import import_source, importable_sources, load
from cotenant_datasets.public.sources import source_named, sources

__all__ = [
    "fill_cache",
    "graph_for",
    "import_source",
    "importable_sources",
    "load",
    "source_named",
    "sources",
]
