"""Undo what a forward pass leaves behind: modes, hooks, counters, and meta tensors in caches."""

import functools
import inspect
import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from torch import Tensor, nn

_CONTAINERS = (dict, list, set)


@contextmanager
def restored(module: nn.Module) -> Iterator[None]:
    saved: dict[int, tuple[Any, list[Any]]] = {}

    def save(container: Any) -> None:
        if id(container) not in saved:
            saved[id(container)] = container, _items(container)
            for item in saved[id(container)][1]:
                if isinstance(item, _CONTAINERS):
                    save(item)

    parts = list(module.modules())
    for part in parts:
        save(vars(part))
        for helper in vars(part).values():
            if not callable(helper) and not isinstance(helper, Tensor) and hasattr(helper, "__dict__"):
                save(vars(helper))
    memos = [memo for name in {type(part).__module__ for part in parts} for memo in _memos(name)]
    try:
        for memo in memos:
            memo.cache_clear()
        yield
    finally:
        for memo in memos:
            memo.cache_clear()
        for container, before in saved.values():
            now = _items(container)
            if len(now) != len(before) or not all(map(operator.is_, now, before)):
                _refill(container, before)


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        half = len(items) // 2
        for key, value in zip(items[:half], items[half:], strict=True):
            container[key] = value
    elif isinstance(container, list):
        container.extend(items)
    else:
        container.update(items)


def _memos(module_name: str) -> list[Any]:
    """The `functools` caches beside a model's classes, where it may keep masks and position tables."""
    if module_name.startswith("torch.") or module_name not in sys.modules:
        return []
    found = list(vars(sys.modules[module_name]).values())
    found += [member for owner in found if isinstance(owner, type) for member in vars(owner).values()]
    found += [method.__func__ for method in found if isinstance(method, (staticmethod, classmethod))]
    # A decorator may hold the cache in its closure.
    for wrapper in [each for each in found if inspect.isfunction(each) and hasattr(each, "__wrapped__")]:
        with suppress(ValueError):  # an empty cell
            found += [cell.cell_contents for cell in wrapper.__closure__ or ()]
    return [each for each in found if isinstance(each, functools._lru_cache_wrapper)]
