"""The kind of cache that each level of the model has."""

import threading
from collections.abc import Callable, Container, Hashable
from typing import Any, Protocol, TypeVar, cast

from cachetools import LRUCache, cached

Value = TypeVar("Value")


class Cache(Protocol):
    """`cache(key, compute)`. Threads may share it; two that miss together both compute."""

    cache: Container[Hashable]

    def __call__(self, key: Hashable, compute: Callable[[], Value]) -> Value: ...
    def cache_info(self) -> tuple[int, int, int, int]:
        """Hits, misses, the limit and the present size."""


def least_recently_used(size: int, size_of: Callable[[Any], int] | None = None) -> Cache:
    keep = cached(LRUCache(size, size_of), key=lambda key, _: key, lock=threading.Lock(), info=True)
    return cast(Cache, keep(lambda _, compute: compute()))
