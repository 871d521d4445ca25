"""Keeping Python's cycle collector out of work that makes very many objects, and no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Each full collection walks every object made so far. Code that runs here must break its own cycles."""
    if not gc.isenabled():  # another thread may have paused it, and will turn it on again
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
