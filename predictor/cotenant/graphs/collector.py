"""Keeping Python's cycle collector from making the reading of a large model slower than linear."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Each full collection walks every node read so far. Code that runs here must break its own cycles."""
    if not gc.isenabled():  # another thread may be reading, and will turn it on again
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
