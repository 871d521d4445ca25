"""The bundle on the sources that it was never trained on."""

import math
from collections.abc import Iterator

import numpy as np

from cotenant.engine.engine import Engine
from cotenant.model.profile import BUSY
from cotenant.table.runs import Run
from cotenant_models.evaluation.comparisons import Measure, compare
from cotenant_models.shipping import baselines
from cotenant_models.shipping.corpus import Corpus, flagged, one_gpu_runs
from cotenant_models.shipping.tasks import Task, is_amd
from cotenant_models.shipping.trials import Scored
from cotenant_models.training.examples import ExampleMaker
from cotenant_models.training.groups import GroupExample, group_example


def outside_tasks(corpus: Corpus, engine: Engine) -> Iterator[Task]:
    """No site is given: the bundle knows none of these."""
    neusight = _alone(corpus, engine, one_gpu_runs("neusight", corpus.folder))
    nvidia = [each for each in neusight if not is_amd(each.comparison.run)]
    yield Task("step time, never trained on (neusight, NVIDIA)", nvidia, 12)
    yield Task(
        "step time, never trained on (neusight, AMD)", [each for each in neusight if each not in nvidia]
    )

    gavel = [group_example(engine, run, site=None, given_solo=True) for run in corpus.shared]
    lucid, kace = (
        [
            run
            for run in one_gpu_runs(source, corpus.folder)
            if len(run.rows) > 1 and not flagged(run, "black_box")
        ]
        for source in ("lucid", "kace")
    )
    yield Task("slowdown, given solo profiles (lucid, development set)", _shared(engine, gavel, lucid), 8.5)
    for size, name, target in ((2, "pairs", 22), (3, "triples", 27)):
        scored = _shared(engine, gavel, [run for run in kace if len(run.rows) == size])
        yield Task(f"slowdown, given solo profiles, never trained on (kace {name})", scored, target)

    measures: tuple[Measure, ...] = ("step_time", "slowdown", "device_memory", "device_utilization")
    for given_solo, how in ((True, "given solo profiles"), (False, "from the graphs alone")):
        compared = [each for run in lucid for each in compare(engine, run, site=None, given_solo=given_solo)]
        for measure in measures[2 * given_solo :]:
            scored = [Scored(each, False, False, given_solo) for each in compared if each.measure == measure]
            yield Task(f"shared {measure.replace('_', ' ').removeprefix('device ')}, {how} (lucid)", scored)


def _alone(corpus: Corpus, engine: Engine, runs: list[Run]) -> list[Scored]:
    maker = ExampleMaker(corpus.graphs, corpus.catalog, corpus.preparer)
    examples = [maker.make(run) for run in runs]
    plain = baselines.plain_solo(corpus.examples)
    trees = baselines.trees_solo(corpus.examples, [(example, None) for example in examples])["step_time"]
    return [
        Scored(each, False, False, False, plain(example, None)["step_time"], guessed)
        for example, guessed in zip(examples, trees, strict=True)
        for each in compare(engine, example.run, site=None)
    ]


def _shared(engine: Engine, known: list[GroupExample], runs: list[Run]) -> list[Scored]:
    """On these cards the answer is our own formula, so the plain one is the usual max(1, summed load)."""
    asked = [group_example(engine, run, site=None, given_solo=True) for run in runs]
    return [
        Scored(
            each, False, False, True, max(1, math.fsum(example.profiles[:, BUSY])), float(guessed[each.row])
        )
        for example, guessed in zip(
            asked, map(np.ravel, baselines.trees_slowdowns(known, asked)), strict=True
        )
        for each in compare(engine, example.run, site=None)
        if each.measure == "slowdown" and each.row is not None
    ]
