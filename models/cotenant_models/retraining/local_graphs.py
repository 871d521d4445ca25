"""The user's own graphs, which the new bundle carries as `local/NAME`."""

import gzip
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from cotenant.bundle.folder import LOCAL_PREFIX
from cotenant.engine.engine import GraphSource
from cotenant.graphs.file import decode_graph, encode_graph
from cotenant.graphs.graph import Graph
from cotenant.graphs.store import is_graph_id
from cotenant.graphs.zoo import zoo_index
from cotenant.table.runs import Row, Run

_ENDINGS = re.compile(r"(\.graph)?(\.json|\.onnx)?(\.gz)?$", re.IGNORECASE)


class LocalGraphs:
    """A `GraphSource` that also knows the new names, and keeps every graph that it has read."""

    def __init__(self, source: GraphSource, earlier: Mapping[str, bytes]) -> None:
        self.files = dict(earlier)
        """By name: the earlier bundle's graphs and the new ones."""
        self.names: dict[str, str] = {}
        """For each file or id in the tables, its name in the bundle."""
        self._source = source
        self._graphs: dict[str, Graph] = {}

    def identity(self, model: str) -> str:
        return model

    def graph(self, model: str) -> Graph:
        if model not in self._graphs:
            carried = self.files.get(model)
            self._graphs[model] = decode_graph(carried) if carried else self._source.graph(model)
        return self._graphs[model]

    def adopt(self, runs: Sequence[Run]) -> list[Run]:
        """The runs with only names that the new bundle will know."""
        models = {row.job.model for run in runs for row in run.rows}
        for model in sorted(models - zoo_index().keys() - self.files.keys()):
            self.names[model] = self._carry(model)

        def renamed(row: Row) -> Row:
            model = self.names.get(row.job.model, row.job.model)
            return replace(row, job=row.job.model_copy(update={"model": model}))

        return [replace(run, rows=tuple(map(renamed, run.rows))) for run in runs]

    def _carry(self, model: str) -> str:
        """A name that is taken keeps its graph, since callers may use it: another graph gets a number."""
        graph = self._source.graph(model)
        content = encode_graph(graph)
        stem = model[:12] if is_graph_id(model) else _ENDINGS.sub("", PurePath(model).name)
        first = LOCAL_PREFIX + (re.sub(r"[^\w.@+=-]+", "-", stem)[:80].strip(".-") or "model")
        names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
        name = next(n for n in names if n not in self.files or encode_graph(self.graph(n)) == content)
        self.files.setdefault(name, gzip.compress(content, mtime=0))
        self._graphs.setdefault(name, graph)
        return name
