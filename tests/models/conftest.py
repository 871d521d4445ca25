"""Synthetic runs: the shipped bundle's own predictions, bent as another cluster would bend them."""

import itertools
from dataclasses import replace

import pytest

from cotenant import Predictor
from cotenant.engine.engine import BundleEngine
from cotenant.predictor import engine_of
from cotenant.schemas.request import Job
from cotenant.table.runs import Row, Run


class SyntheticLab:
    """Steps take `SLOWER` times as long as predicted, and each process holds `MORE_MIB` more."""

    GPU, SLOWER, MORE_MIB = "rtx-3090", 1.5, 700

    def __init__(self):
        self.predictor = Predictor()
        self.engine = engine_of(self.predictor)

    def jobs(self, models=("resnet18", "vgg11", "alexnet"), sizes=(32, 64, 128)):
        return [Job(model=model, batch_size=size) for model in models for size in sizes]

    def run(self, *jobs, site="lab", slower=SLOWER, hindrance=1.0):
        answer = self.predictor.predict({"gpu": self.GPU, "jobs": jobs})
        factor = slower * (hindrance if len(jobs) > 1 else 1)
        rows = tuple(
            Row(job, factor * each.step_time_ms.value, each.memory_mib.value + self.MORE_MIB)
            for job, each in zip(jobs, answer.jobs, strict=True)
        )
        return Run(self.GPU, rows, site=site, device_memory_mib=sum(row.memory_mib for row in rows))

    def alone(self, jobs=None, **options):
        return [self.run(job, **options) for job in jobs or self.jobs()]

    def pairs(self, jobs=None, **options):
        return [self.run(*pair, **options) for pair in itertools.combinations(jobs or self.jobs(), 2)]

    def retrained(self, runs, parent=None, **options):
        from cotenant_models.recipes.retrain.recipe import Retraining

        parent = parent or self.engine.bundle
        return Retraining(runs, parent, self.engine.models, self.engine.catalog, **options).bundle()

    def serving(self, bundle):
        return BundleEngine(bundle, self.engine.models.with_local(bundle.local_graphs), self.engine.catalog)

    @staticmethod
    def edited(runs, **changes):
        return [replace(run, rows=tuple(replace(row, **changes) for row in run.rows)) for run in runs]


@pytest.fixture(scope="session")
def lab():
    return SyntheticLab()
