"""The runner's logic, with scripted workers and a made-up card."""

import itertools
from collections import Counter
from pathlib import Path

import pytest
import torch

from cotenant import InputError, Job
from cotenant.recording.nvml import Reading
from cotenant.schemas.request import Background
from cotenant_datasets.profiler import device, runner
from cotenant_datasets.profiler.plan import PlannedJob
from cotenant_datasets.profiler.processes import RunFailedError
from cotenant_datasets.profiler.sampling import even_groups, group_count
from cotenant_datasets.profiler.worker import is_out_of_memory
from cotenant_datasets.profiler.workload import build_step, sizes_for
from cotenant_datasets.zoo import Definition, Input


@pytest.fixture
def measure(monkeypatch):
    """Runs jobs whose steps take 1, 2, ... seconds once all are warm, and ten times as long at first."""
    now = [0.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr("time.sleep", lambda seconds: now.__setitem__(0, now[0] + seconds))

    class Workers:
        def __init__(self, orders, **_):
            self.pids = [100 + position for position in range(len(orders))]
            self.script = [(position, {"event": "ready"}) for position in range(len(orders))]

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def go(self):
            assert not self.script
            for position in range(len(self.pids)):
                durations = [10 * (position + 1)] * 3 + [position + 1] * 200
                for steps, at_s in enumerate(itertools.accumulate(durations)):
                    report = {"event": "progress", "steps": steps, "at_s": now[0] + at_s, "reserved_mib": 700}
                    self.script.append((position, report))
            self.script.sort(key=lambda item: item[1]["at_s"])

        def receive(self):
            now[0] = self.script[0][1].get("at_s", now[0])
            return self.script.pop(0)

    def run(count, *, processes, idle=(300, 0, {}), **options):
        class Monitor:
            def __init__(self, _):
                pass

            def stop(self):
                return [Reading(1, 9999, 0, {}), Reading(now[0], 2300, 90, processes)]

        monkeypatch.setattr(runner, "Monitor", Monitor)
        card = device.ProfiledDevice("cuda:0", "t4", read_card=lambda: Reading(now[0], *idle), **options)
        jobs = [PlannedJob(Job(model="resnet50", batch_size=8))] * count
        return runner.measure(jobs, card, runner.Timing(1, 20, 100), Path("runs.csv"))

    monkeypatch.setattr(runner, "Workers", Workers)
    return run


def labels(run):
    return [(row.step_time_ms, row.memory_mib, row.memory_kind, row.utilization_pct) for row in run.rows]


def test_a_group_is_timed_once_all_are_warm_and_the_cards_load_is_no_jobs(measure):
    run = measure(2, processes={100: 1200, 101: 800})
    assert labels(run) == [(1000, 1200, "device", None), (2000, 800, "device", None)]
    assert (run.device_memory_mib, run.device_utilization_pct) == (2300, 90)
    assert run.background == Background(memory_mib=300)


def test_in_a_container_pids_do_not_match(measure):
    assert labels(measure(1, processes={5555: 2000})) == [(1000, 2000, "device", 90)]
    assert labels(measure(2, processes={}))[1] == (2000, 700, "reserved", None)


def test_other_processes_stop_a_run_unless_they_are_allowed(measure):
    with pytest.raises(RunFailedError, match="Another process"):
        measure(1, processes={100: 1200, 7: 800})
    with pytest.raises(InputError, match="is in use"):
        measure(1, processes={}, idle=(800, 40, {7: 800}))
    run = measure(1, processes={100: 1500, 7: 800}, idle=(800, 40, {7: 800}), allow_busy=True)
    assert (labels(run), run.background.utilization_pct) == ([(1000, 1500, "device", None)], 40)


def test_sampling_is_even_at_every_budget_and_reaches_every_group():
    models = [name for name in "abcd" for _ in range(3)]
    groups = list(even_groups(models, [2], seed=1))
    assert len(set(groups)) == len(groups) == group_count(12, 2)
    for budget in (6, 12, 20, 30, 50):
        runs_of = Counter(itertools.chain(*groups[:budget]))
        assert len(runs_of) == 12
        assert max(runs_of.values()) - min(runs_of.values()) <= 2
    assert len({(models[a], models[b]) for a, b in groups[:12]}) >= 9
    assert groups == list(even_groups(models, [2], seed=1)) != list(even_groups(models, [2], seed=2))
    assert [len(group) for group in itertools.islice(even_groups(models, [2, 3], seed=1), 4)] == [2, 3, 2, 3]


@pytest.mark.parametrize(
    ("settings", "weights", "outputs", "forwards", "learns"),
    [
        ({"accumulation_steps": 2}, torch.float32, torch.float32, 2, True),
        ({"precision": "amp_bf16", "optimizer": "sgd"}, torch.float32, torch.bfloat16, 1, True),
        ({"precision": "amp_fp16", "attention": "eager"}, torch.float32, torch.float16, 1, True),
        ({"precision": "bf16", "optimizer": "none"}, torch.bfloat16, torch.bfloat16, 1, False),
        ({"activation_checkpointing": True}, torch.float32, torch.float32, 2, True),
        ({"phase": "inference"}, torch.float32, torch.float32, 1, False),
    ],
)
def test_a_step_does_what_its_row_says(settings, weights, outputs, forwards, learns):
    module = torch.nn.Sequential(*(torch.nn.TransformerEncoderLayer(4, 1, 4, batch_first=True) for _ in "ab"))
    layer, seen = module[0].linear1, []
    layer.register_forward_hook(lambda *call: seen.append(call[2].dtype))
    torch.nn.init.zeros_(module[1].linear2.bias)
    definition = Definition("", "", lambda: module, (Input((3, 4)),))
    build_step(Job(model="m", batch_size=2, **settings), definition, {}, torch.device("cpu"))()
    assert (layer.weight.dtype, seen, layer.weight.grad) == (weights, [outputs] * forwards, None)
    assert bool(module[1].linear2.bias.any()) == learns


def test_a_size_that_the_run_would_ignore_is_refused():
    definition = Definition("", "", lambda: torch.nn.Conv2d(3, 2, 3), (Input((3, 8, 8)),))
    with pytest.raises(InputError, match="comes from its input"):
        sizes_for(Job(model="m", batch_size=1, image_size=16), definition, definition.capture())


def test_only_the_devices_memory_running_out_is_a_result():
    assert is_out_of_memory(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), on_cpu=False)
    assert not is_out_of_memory(MemoryError(), on_cpu=False)
    assert not is_out_of_memory(RuntimeError("shapes cannot be multiplied"), on_cpu=True)
