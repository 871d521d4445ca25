"""A graph from a graph file or an ONNX file, told apart by content."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from cotenant.errors import InputError, quoted
from cotenant.graphs.file import decode_graph
from cotenant.graphs.graph import Graph
from cotenant.graphs.limits import out_of_memory
from cotenant.graphs.unpacking import Content, gunzipped, opened

# An ONNX file starts with one of these fields: its IR version, its producer's name, or its graph.
_ONNX_STARTS = (b"\x08", b"\x12", b"\x3a")
# UTF-8 and UTF-16 files may start with a byte-order mark.
_BEFORE_JSON = b" \t\r\n\x00\xef\xbb\xbf\xff\xfe"
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint",
    b"\x80": "a pickle, such as a PyTorch checkpoint",
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull`",
    b"\x89HDF": "an HDF5 file, such as a Keras model",
}


def graph_from_bytes(content: Content, *, dims: Mapping[str, int | str] | None = None) -> Graph:
    """Read a graph file or an ONNX file, gzipped or not. Raises `InputError` for anything else.

    `dims` binds the axes that an ONNX file leaves open.
    """
    with suppress(MemoryError):  # leaving the block frees what was read, and makes room for the error
        return _read(gunzipped(content), dims)
    raise out_of_memory()


def _read(content: Content, dims: Mapping[str, int | str] | None) -> Graph:
    start = content[:4096]
    if start.startswith(_ONNX_STARTS):
        from cotenant.graphs.onnx.importer import import_onnx

        return import_onnx(content, dims=dims)
    if start.lstrip(_BEFORE_JSON)[:1] not in (b"{", b"[", b""):
        known = next(
            (f" It is {name}." for magic, name in _OTHER_FORMATS.items() if start.startswith(magic)), ""
        )
        raise InputError(
            f"This is neither a graph file nor an ONNX file.{known} Make a graph file with `cotenant graph`.",
            type="invalid_graph",
        )
    if dims:
        raise InputError("Only an ONNX file has axes to bind; this is a graph file.", loc=("dims",))
    return decode_graph(content)


def load_graph(path: Path, *, dims: Mapping[str, int | str] | None = None) -> Graph:
    with opened(path) as content:
        return graph_from_bytes(content, dims=dims)


def parse_dims(bindings: Iterable[str]) -> dict[str, int | str]:
    """`dims` from texts of the form `NAME=VALUE`, as a command line or a query gives them."""
    dims: dict[str, int | str] = {}
    for binding in bindings:
        name, _, value = (part.strip() for part in binding.rpartition("="))
        if not name or not value:
            raise InputError(f"Write a binding as NAME=VALUE, not {quoted(binding)}.", loc=("dims",))
        dims[name] = int(value) if value.isdecimal() and len(value) < 20 else value
    return dims
