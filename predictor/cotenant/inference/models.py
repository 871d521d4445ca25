"""From a job's `model` to its graph."""

from collections.abc import Mapping
from pathlib import Path

from cotenant.bundles.folder import LOCAL_PREFIX
from cotenant.cache import BoundedCache
from cotenant.errors import InputError, quoted, suggestion
from cotenant.graphs.file import decode_graph
from cotenant.graphs.graph import Graph
from cotenant.graphs.loading import load_graph
from cotenant.graphs.store import GraphStore, is_graph_id
from cotenant.zoo import zoo_graph, zoo_index


class Models:
    """The zoo, the bundle's own graphs, the graph store and, where allowed, files."""

    def __init__(
        self, local: Mapping[str, bytes], *, store: GraphStore | None = None, allow_paths: bool = True
    ) -> None:
        self.local = local
        self.store = store
        self._allow_paths = allow_paths
        self._graphs: BoundedCache[Graph] = BoundedCache(256)

    def identity(self, model: str) -> str | tuple[str, int, int, int]:
        """What the graph is cached under: its name, or for a file something that changes when it does."""
        if not self._allow_paths or model in zoo_index() or model in self.local or is_graph_id(model):
            return model
        try:
            status = Path(model).stat()
        except (OSError, ValueError):
            return model
        return model, status.st_ino, status.st_mtime_ns, status.st_size

    def graph(self, model: str) -> Graph:
        identity = self.identity(model)
        try:
            return self._graphs.get(identity, lambda: self._load(model, is_file=identity != model))
        except InputError as error:
            detail = [{**problem, "loc": ["model"]} for problem in error.detail]
            raise InputError.from_detail(detail) from None  # type: ignore[arg-type]

    def _load(self, model: str, *, is_file: bool) -> Graph:
        if is_file:
            return load_graph(Path(model))
        if model in zoo_index():
            return zoo_graph(model)
        if model in self.local:
            return decode_graph(self.local[model])
        if is_graph_id(model):
            if graph := self.store and self.store.get(model):
                return graph
            raise InputError("No graph has this id. Register it with POST /graphs.", type="unknown_model")
        if model.startswith(LOCAL_PREFIX):
            fix = suggestion(model, self.local) or " Use the bundle that was trained with it."
        else:
            other = "pass the file" if self._allow_paths else "register the file with POST /graphs"
            fix = suggestion(model.rpartition("/")[2], [*zoo_index(), *self.local])
            fix += f" `cotenant models` lists the names; for any other, run `cotenant graph` and {other}."
        raise InputError(f"Unknown model {quoted(model)}.{fix}", type="unknown_model")
