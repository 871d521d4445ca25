"""How much of the best goodput in Pollux's measured tables a chosen batch size reaches."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.engine.engine import Engine
from cotenant.model.arrays import Values
from cotenant.model.parallel.step import Shape
from cotenant.scaling.advice import scale
from cotenant.scaling.goodput import statistical_efficiency
from cotenant.schemas.scaling import ScaleRequest
from cotenant_datasets.public.importers import pollux
from cotenant_models.evaluation.parallel.observed import device_of, engine_for
from cotenant_models.evaluation.parallel.pollux_formula import Formula
from cotenant_models.fit.parallel.constants import WorkloadFold, label

# How far through training the gradient noise scale is taken.
STAGES = (0.1, 0.5, 0.9)


class PlacementTimes(NamedTuple):
    """One placement's measurements, by rising batch size."""

    placement: list[int]
    batch_size: Floats
    step_ms: Floats
    pass_ms: Floats

    def measured_ms(self, batch_size: Values, passes: Values) -> Floats:
        """As in Pollux's simulator: linear between batch sizes, and a further pass does not synchronize."""
        step, more = (np.interp(batch_size, self.batch_size, each) for each in (self.step_ms, self.pass_ms))
        measured: Floats = step + (passes - 1) * more
        return measured


class GoodputTrial:
    """One workload, at every measured placement that its limits on the global batch allow."""

    def __init__(self, fold: WorkloadFold, measurements: Path) -> None:
        self._fold, folder = fold, measurements / "pollux"
        self._initial = pollux.WORKLOADS[fold.workload].initial_batch_size
        self._largest = pollux.largest_global_batch(folder, fold.workload)
        by_epoch = pollux.gradient_noise_scales(folder, fold.workload)
        self._noise_scales = [by_epoch[int(stage * len(by_epoch))] for stage in STAGES]
        rows = defaultdict(list)
        for step, step_ms in zip(fold.steps.steps, fold.steps.step_ms, strict=True):
            pass_ms = step_ms - float(label(step, "after_last_gradient_ms"))
            rows[tuple(step.job.placement or [1])].append((step.job.batch_size, step_ms, pass_ms))
        tables = [
            PlacementTimes(list(placement), *np.array(sorted(measured)).T)
            for placement, measured in rows.items()
        ]
        choices = [(table, self._choices(table)) for table in tables]
        self._cases = [(table, options) for table, options in choices if len(options[0])]
        self._best = {
            noise: [self._goodput(table, *options, noise).max() for table, options in self._cases]
            for noise in self._noise_scales
        }

    def of_cotenant(self, engine: Engine, **given: Any) -> float:
        """The mean share that `/scale` reaches when its request holds this too."""
        ranges = defaultdict(list)
        for position, (table, _) in enumerate(self._cases):
            ranges[int(table.batch_size[0]), int(table.batch_size[-1])].append(position)
        job = self._fold.steps.steps[0].job.model_copy(update={"solo": None})
        fields = {**dict(device_of(self._fold)), "job": job, **given}
        shares, engine = [], engine_for(engine, self._fold)
        for noise in self._noise_scales:
            for (smallest, largest), positions in ranges.items():
                request = ScaleRequest(
                    placements=[self._cases[position][0].placement for position in positions],
                    gradient_noise_scale=noise,
                    initial_batch_size=self._initial,
                    max_global_batch_size=self._largest,
                    min_batch_size=smallest,
                    max_batch_size=largest,
                    **fields,
                )
                options = scale(engine, request, "").placements
                for position, option in zip(positions, options, strict=True):
                    share = self._share(position, option.batch_size, option.accumulation_steps, noise)
                    shares.append(share * option.feasible)
        return float(np.mean(shares))

    def of_formula(self, formula: Formula) -> float:
        shares = []
        for position, (table, (sizes, passes)) in enumerate(self._cases):
            shape = Shape.of(table.placement)
            throughput = sizes * passes / formula.step_ms(sizes, shape, passes)
            for noise in self._noise_scales:
                best = np.argmax(throughput * self._efficiency(table, sizes * passes, noise))
                shares.append(self._share(position, sizes[best], passes[best], noise))
        return float(np.mean(shares))

    def _choices(self, table: PlacementTimes) -> tuple[Floats, Floats]:
        """Every whole batch size in the measured range, with every accumulation that keeps to the limits."""
        gpus, smallest, largest = sum(table.placement), *table.batch_size[[0, -1]].astype(int)
        sizes, accumulations = [np.empty(0)], [np.empty(0)]
        for passes in range(1, self._largest // (gpus * smallest) + 1):
            low, high = -(-self._initial // (gpus * passes)), self._largest // (gpus * passes)
            sizes.append(np.arange(max(low, smallest), min(high, largest) + 1.0))
            accumulations.append(np.full(len(sizes[-1]), passes))
        return np.concatenate(sizes), np.concatenate(accumulations)

    def _share(self, position: int, batch_size: float, passes: float, noise: float) -> float:
        return float(
            self._goodput(self._cases[position][0], batch_size, passes, noise) / self._best[noise][position]
        )

    def _goodput(self, table: PlacementTimes, batch_size: Values, passes: Values, noise: float) -> Values:
        samples = batch_size * passes
        return samples / table.measured_ms(batch_size, passes) * self._efficiency(table, samples, noise)

    def _efficiency(self, table: PlacementTimes, samples_per_gpu: Values, noise: float) -> Values:
        return statistical_efficiency(noise, self._initial, sum(table.placement) * samples_per_gpu)
