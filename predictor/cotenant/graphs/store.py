"""Registered graphs: a folder of files named by content hash, which replicas can share."""

import gzip
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cotenant.errors import CotenantError, InputError
from cotenant.files import write_atomically
from cotenant.graphs.file import decode_graph, encode_graph
from cotenant.graphs.graph import Graph

DEFAULT_LIMIT_MIB = 1024.0
# A file takes whole blocks, so a flood of tiny graphs also reaches the limit.
_BLOCK_BYTES = 4096
_ABANDONED_AFTER_S = 3600
_SUFFIX = ".json.gz"


def is_graph_id(text: str) -> bool:
    """Whether the text has the form of an id: a SHA-256 in lower-case hexadecimal."""
    return re.fullmatch("[0-9a-f]{64}", text) is not None


class GraphStore:
    """Nothing is evicted: an id stays good until someone deletes its file."""

    def __init__(self, folder: Path, *, limit_mib: float = DEFAULT_LIMIT_MIB) -> None:
        self.folder = Path(folder)
        self.limit_mib = limit_mib

    def add(self, graph: Graph) -> str:
        """Store the graph and give its id. Adding it again is free, even when the store is full."""
        content = encode_graph(graph)
        graph_id = hashlib.sha256(content).hexdigest()
        if self._content(graph_id) is not None:
            return graph_id
        packed = gzip.compress(content, compresslevel=6, mtime=0)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._lock():
                if self._used_bytes(but=graph_id) + _on_disk(len(packed)) > self.limit_mib * 2**20:
                    raise InputError(
                        f"The graph store is full: its limit is {self.limit_mib:g} MiB. "
                        "Raise the limit, or delete graphs that are no longer used from its folder.",
                        type="store_full",
                    )
                write_atomically(self._path(graph_id), packed)
        except OSError as error:
            raise CotenantError(f"Cannot write to the graph store {self.folder}: {error.strerror}.") from None
        return graph_id

    def get(self, graph_id: str) -> Graph | None:
        """The graph, or None if it is not stored. A damaged file counts as absent, and `add` repairs it."""
        content = self._content(graph_id) if is_graph_id(graph_id) else None
        return None if content is None else decode_graph(content)

    def _path(self, graph_id: str) -> Path:
        return self.folder / f"{graph_id}{_SUFFIX}"

    def _content(self, graph_id: str) -> bytes | None:
        try:
            content = gzip.decompress(self._path(graph_id).read_bytes())
        except Exception:
            return None
        return content if hashlib.sha256(content).hexdigest() == graph_id else None

    def _used_bytes(self, *, but: str) -> int:
        """Also clears what a writer that crashed left behind."""
        used = 0
        with os.scandir(self.folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    if entry.name.endswith(_SUFFIX) and not entry.name.startswith(but):
                        used += _on_disk(status.st_size)
                    elif _is_scratch(entry.name) and time.time() - status.st_mtime > _ABANDONED_AFTER_S:
                        Path(entry).unlink()
        return used

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Keep writers from passing the limit together. Without file locks, writes are still atomic."""
        with (self.folder / ".lock").open("a") as file:
            if sys.platform != "win32":
                import fcntl

                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_EX)
            yield


def _on_disk(size_bytes: int) -> int:
    return -(-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES


def _is_scratch(name: str) -> bool:
    return is_graph_id(name[1:65]) and name.endswith(".partial")
