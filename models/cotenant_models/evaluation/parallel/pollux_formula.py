"""The baseline: Pollux's seven-parameter model of the step time (Qiao et al., OSDI 2021)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from cotenant.costs.amount import Floats
from cotenant.errors import CotenantError
from cotenant.model.arrays import Values
from cotenant.model.parallel.step import Shape

_LOWER, _UPPER = [1e-6] * 6 + [1], [np.inf] * 6 + [10]


class Formula(NamedTuple):
    pass_ms: float
    sample_ms: float
    local_ms: float
    local_gpu_ms: float
    node_ms: float
    node_gpu_ms: float
    order: float

    def step_ms(
        self, batch_size: Values, shape: Shape, passes: Values = 1, compute_ms: Values = None
    ) -> Floats:
        """`compute_ms`, a measured pass, replaces the first two parameters."""
        compute = self.pass_ms + self.sample_ms * batch_size if compute_ms is None else compute_ms
        beyond_two = np.maximum(shape.gpus - 2, 0)
        local, node = (
            self.local_ms + self.local_gpu_ms * beyond_two,
            self.node_ms + self.node_gpu_ms * beyond_two,
        )
        sync = np.where(shape.nodes > 1, node, local) * (shape.gpus > 1)
        step: Floats = (passes - 1) * compute + (compute**self.order + sync**self.order) ** (1 / self.order)
        return step


def fit_formula(
    batch_size: Floats, shape: Shape, step_ms: Floats, compute_ms: Floats | None = None
) -> Formula:
    """By log least squares from three starts. As in Pollux, an unseen kind of placement costs nothing."""
    local, node, many = (shape.gpus > 1) & (shape.nodes == 1), shape.nodes > 1, shape.gpus > 2
    is_free = np.array([True, True, local.any(), (local & many).any(), node.any(), (node & many).any(), True])
    typical_ms = float(np.median(step_ms))
    units = np.array([1, 1 / np.median(batch_size), 1, 0.1, 1, 0.1, 1 / typical_ms]) * typical_ms

    def formula(scaled: Floats) -> Formula:
        return Formula(*(scaled * units * is_free))

    def residuals(scaled: Floats) -> Floats:
        return np.log(formula(scaled).step_ms(batch_size, shape, 1, compute_ms) / step_ms)

    results = [
        least_squares(
            residuals, [share, share, 0.1, 0.1, 1 - share, 0.1, order], bounds=(_LOWER, _UPPER), ftol=1e-5
        )
        for share, order in ((0.5, 1.2), (0.3, 2), (0.2, 4))
    ]
    if not (converged := [result for result in results if result.success]):
        raise CotenantError("Pollux's formula could not be fitted.")
    return formula(min(converged, key=lambda result: result.cost).x)
