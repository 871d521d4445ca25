"""The process that runs one job. It reads its order from its input, and answers in lines of JSON.

    order -> `ready` -> "go" -> `progress`, again and again, until its input closes

or `oom` or `failed` at any point. An order with no job gets `device`. Its input also closes when the profiler
is killed, so no worker outlives it.
"""

import itertools
import json
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cotenant.errors import CotenantError
from cotenant.extras import needs_extra
from cotenant.schemas.jobs import loader_ms, samples_per_step

REPORT_INTERVAL_S = 0.05
# How many steps the host may queue ahead of the GPU.
STEPS_AHEAD = 2
# Under MPS, a client that dies in the middle of a kernel can take the others down.
GRACE_S = 20
# Libraries that allocate outside PyTorch's cache report a full card in their own words.
OUT_OF_MEMORY = ("out of memory", "_status_alloc_failed")
OUT_OF_HOST_MEMORY = "can't allocate memory"

Say = Callable[..., None]


class Orders:
    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb", buffering=0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.order: dict[str, Any] = json.loads(self._input.readline() or "{}")
        self.go, self.stop = threading.Event(), threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        if self._input.readline():
            self.go.set()
            self._input.read()
            self.stop.set()
            time.sleep(GRACE_S)
        os._exit(0)


def main() -> None:
    # Whatever the model's code prints goes with the errors, and not among the answers.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def say(event: str, **details: object) -> None:
        try:
            answers.write(json.dumps({"event": event, **details}) + "\n")
        except BrokenPipeError:
            os._exit(0)

    orders = Orders()
    try:
        with needs_extra("train", "Profiling"):
            _serve(orders, say)
    except Exception as error:
        if is_out_of_memory(error, on_cpu=orders.order.get("device") == "cpu"):
            say("oom")
            # It stays until it is told to leave, so that its exit is not taken for a crash.
            threading.Event().wait(None if "job" in orders.order and not orders.go.is_set() else 0)
        else:
            say("failed", message=str(error) if isinstance(error, CotenantError) else _with_place(error))
    os._exit(0)


def is_out_of_memory(error: Exception, *, on_cpu: bool) -> bool:
    text = str(error).lower()
    if isinstance(error, MemoryError) or OUT_OF_HOST_MEMORY in text:
        return on_cpu
    return isinstance(error, RuntimeError) and any(words in text for words in OUT_OF_MEMORY)


def _with_place(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {str(error)[:500]} ({Path(frame.filename).name}, line {frame.lineno})"


def _serve(orders: Orders, say: Say) -> None:
    import torch

    from cotenant.recording import devices

    device = torch.device(orders.order["device"])
    gpu, uuid = devices.identify(device)
    if "job" not in orders.order:
        say("device", gpu=gpu, uuid=uuid)
        return
    step, shortest_s = _prepare(orders.order, device, say)
    timeline = devices.Timeline(device)
    say("ready")
    orders.go.wait()
    marks: deque[Any] = deque()
    reported_s = due_s = 0.0
    ahead = STEPS_AHEAD if device.type == "cuda" else 0
    for count in itertools.count(1 - ahead):
        if shortest_s:
            time.sleep(max(0, due_s - time.monotonic()))
            due_s = max(due_s, time.monotonic() - shortest_s / 2) + shortest_s
        step()
        marks.append(timeline.mark())
        if orders.stop.is_set():
            timeline.seconds(marks[-1])
            return
        if (
            len(marks) > ahead
            and (at_s := timeline.seconds(marks.popleft())) - reported_s >= REPORT_INTERVAL_S
        ):
            reported_s = at_s
            say("progress", steps=count, at_s=at_s, reserved_mib=devices.peak_reserved_mib(device))


def _prepare(order: dict[str, Any], device: Any, say: Say) -> tuple[Callable[[], None], float]:
    """The step, and the least time that the job's loader would need for it."""
    import torch

    from cotenant.graphs.zoo import zoo_graph
    from cotenant.recording.graph_files import save_beside
    from cotenant.schemas.request import Job
    from cotenant_datasets.profiler.workload import build_step, sizes_for
    from cotenant_datasets.zoo import ZOO, definition_for
    from cotenant_datasets.zoo.shapes import parse_input

    job = Job.model_validate(order["job"])
    definition = definition_for(job.model, tuple(map(parse_input, order["inputs"])))
    if job.model in ZOO and not order["inputs"]:
        graph, model = zoo_graph(job.model), job.model
    else:
        graph = definition.capture()
        path = Path(job.model)
        name = path.parent.name if path.name == "config.json" else path.name.rpartition(":")[2]
        model = save_beside(Path(order["table"]), name.removesuffix(".json"), graph)
    say("model", model=model)
    sizes = sizes_for(job, definition, graph)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    torch.manual_seed(0)
    shortest_s = loader_ms(job, samples_per_step(job)) / 1000
    return build_step(job, definition, sizes, device), shortest_s


if __name__ == "__main__":
    main()
