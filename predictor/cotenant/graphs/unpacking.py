"""Getting at a file's content without trusting its size."""

import gzip
import io
import mmap
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from cotenant.errors import InputError
from cotenant.graphs.limits import MAX_GRAPH_FILE_BYTES, MAX_ONNX_FILE_BYTES, check_file_size

Content: TypeAlias = bytes | mmap.mmap


def gunzipped(content: Content) -> Content:
    """The content, decompressed if it is gzipped."""
    if content[:2] != b"\x1f\x8b":
        return content
    check_file_size(len(content), MAX_GRAPH_FILE_BYTES, "The gzipped file")
    pieces: list[bytes] = []
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            while piece := file.read(2**20):
                pieces.append(piece)
                check_file_size(len(pieces) * 2**20, MAX_GRAPH_FILE_BYTES, "Once decompressed, the file")
    except (OSError, EOFError, zlib.error):
        raise InputError("The gzipped file is truncated or damaged.", type="invalid_graph") from None
    return b"".join(pieces)


@contextmanager
def opened(path: Path) -> Iterator[Content]:
    """A large file is mapped, so that only its parsed form takes memory of the process's own."""
    try:
        with path.open("rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size
            check_file_size(size_bytes, MAX_ONNX_FILE_BYTES, "The file")
            if size_bytes > MAX_GRAPH_FILE_BYTES:
                content: Content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            else:  # a pipe or a device has no size, and may have no end
                content = file.read((size_bytes or MAX_GRAPH_FILE_BYTES) + 1)
                check_file_size(len(content), MAX_GRAPH_FILE_BYTES, "The stream")
    except InputError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {str(path)!r}: {reason}.", type="unreadable_file") from None
    try:
        yield content
    finally:
        if isinstance(content, mmap.mmap):
            content.close()
