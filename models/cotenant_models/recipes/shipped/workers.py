"""Running trials side by side, one on each core, behind one progress bar."""

import multiprocessing
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any, TypeVar

from rich.progress import Progress

Result = TypeVar("Result")

# Forked workers inherit these, and with them the prepared corpus, which is too large to send.
_trials: dict[str, Callable[[], Any]] = {}
_steps_done = multiprocessing.Value("q", 0)


def run_all(
    trials: Mapping[str, Callable[[], Result]], steps_each: int, progress: Progress, description: str
) -> dict[str, Result]:
    """Each trial has its own seed and one thread, so the results do not depend on the number of cores."""
    if not trials:
        return {}
    _trials.clear()
    _trials.update(trials)
    _steps_done.value = 0
    bar = progress.add_task(description, total=steps_each * len(trials))
    workers = min(len(trials), os.cpu_count() or 1, 4)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        futures = {name: pool.submit(_run, name) for name in trials}
        while wait(futures.values(), timeout=1).not_done:
            progress.update(bar, completed=_steps_done.value, refresh=True)
    progress.update(bar, completed=steps_each * len(trials), refresh=True)
    return {name: future.result() for name, future in futures.items()}


def _run(name: str) -> Any:
    return _trials[name]()


def advance() -> None:
    """A trial calls this after each of its steps."""
    with _steps_done.get_lock():
        _steps_done.value += 1
