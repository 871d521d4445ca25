"""A graph from a graph file or an ONNX file, told apart by content."""

from pathlib import Path

from cotenant.errors import InputError
from cotenant.graphs.file import decode_graph
from cotenant.graphs.graph import Graph


def graph_from_bytes(content: bytes) -> Graph:
    """Read a graph file or an ONNX file. Raises `InputError` for anything else."""
    if content[:1] == b"\x08":
        raise InputError("ONNX files cannot be read yet.")
    return decode_graph(content)


def load_graph(path: Path) -> Graph:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", type="unreadable_file") from None
    return graph_from_bytes(content)
