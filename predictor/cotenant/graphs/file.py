"""A graph's file: JSON, gzipped when the name ends in `.gz`."""

import gzip
import json
from pathlib import Path

from cotenant.files import write_atomically
from cotenant.graphs.graph import Dim, Graph, Node, SizeRange, Tensor

FORMAT = "cotenant-graph"
FORMAT_VERSION = 1


def encode_graph(graph: Graph) -> bytes:
    """The file's content. Equal graphs give equal bytes."""
    dims: dict[Dim, str] = {}
    tensors = [
        [[dims.setdefault(d, f"d{len(dims)}") if isinstance(d, Dim) else d for d in t.shape], t.dtype, t.role]
        for t in graph.tensors
    ]
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "sizes": {axis: allowed._asdict() for axis, allowed in graph.sizes.items()},
        "inference_export": graph.inference_export,
        "dims": {name: {**dim._asdict(), "scale": float(dim.scale)} for dim, name in dims.items()},
        "tensors": tensors,
        "nodes": [[n.op, n.inputs, n.outputs, dict(sorted(n.attrs.items())), n.block] for n in graph.nodes],
        "outputs": graph.outputs,
    }
    return json.dumps(document, separators=(",", ":")).encode()


def decode_graph(content: bytes) -> Graph:
    document = json.loads(gzip.decompress(content) if content[:2] == b"\x1f\x8b" else content)
    dims = {name: Dim(**fields) for name, fields in document["dims"].items()}
    return Graph(
        tensors=tuple(Tensor(tuple(dims.get(d, d) for d in s), t, r) for s, t, r in document["tensors"]),
        nodes=tuple(
            Node(op, tuple(i), tuple(o), attrs, block) for op, i, o, attrs, block in document["nodes"]
        ),
        outputs=tuple(document["outputs"]),
        sizes={axis: SizeRange(**allowed) for axis, allowed in document["sizes"].items()},
        inference_export=document["inference_export"],
    )


def read_graph(path: Path) -> Graph:
    return decode_graph(path.read_bytes())


def write_graph(graph: Graph, path: Path) -> None:
    content = encode_graph(graph)
    write_atomically(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
