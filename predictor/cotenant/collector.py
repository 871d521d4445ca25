"""Keeping Python's cycle collector out of work that makes very many objects at once."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Each full collection walks every object made so far. Cycles made here stay until the pause ends."""
    if not gc.isenabled():  # another thread may have paused it, and will turn it on again
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
