"""Fitting one site's parameters with the operator network held still."""

from collections.abc import Sequence

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

from cotenant.errors import CotenantError
from cotenant.model.sites import SOLO_PARAMETERS
from cotenant_models.data.examples import Example, ExampleBatch
from cotenant_models.fit.solo_loss import absolute, predict_alone, solo_errors
from cotenant_models.networks.operator import OperatorNetwork

SPREADS = torch.tensor(list(SOLO_PARAMETERS.values()))
# The typical error of one row at a known site, which sets how many rows it takes to outweigh the prior.
ROW_NOISE = 0.07
MOST_ROWS = 400
# In spreads from the prior.
BOUND = 8


@torch.no_grad()
def corrections_of(network: OperatorNetwork, batch: ExampleBatch) -> Tensor:
    from_graph, _ = network.trunk(batch.nodes, batch.edge_index, batch.edges)
    return network.head(from_graph[batch.node_of], batch.context)


def fit_site(network: OperatorNetwork, examples: Sequence[Example], prior: Tensor) -> Tensor:
    """The most probable parameters. Those that these rows say nothing about stay at `prior`."""
    chosen = np.random.default_rng(0).permutation(len(examples))[:MOST_ROWS]
    batch = ExampleBatch([examples[position] for position in chosen])
    corrections = corrections_of(network, batch)

    def objective(point: np.typing.NDArray[np.float64]) -> tuple[float, np.typing.NDArray[np.float32]]:
        offsets = torch.tensor(point, dtype=torch.float32, requires_grad=True)
        site = (prior + offsets * SPREADS).expand(batch.size, -1)
        errors = solo_errors(batch, predict_alone(batch, corrections, site))
        loss = (absolute(errors).sum() / ROW_NOISE + offsets.square().sum() / 2) / batch.size
        return loss.item(), torch.autograd.grad(loss, offsets)[0].numpy()

    start = np.zeros(len(SPREADS))
    bounds = [(-BOUND, BOUND)] * len(start)
    result = scipy.optimize.minimize(
        objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 80, "ftol": 1e-6}
    )
    # Stopping at the limit of iterations or of float32 is fine; ending above the start is not.
    if not result.fun <= objective(start)[0]:
        raise CotenantError(f"The site's parameters could not be fitted: {result.message}.")
    return prior + torch.tensor(result.x, dtype=torch.float32) * SPREADS
