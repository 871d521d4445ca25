"""The job level: bounded factors on the sharing formula."""

import torch
from torch import Tensor, nn

from cotenant.model.parameters import SHARING_PARAMETERS
from cotenant.model.profile import CONTENTION_FEATURES, JOB_FEATURES
from cotenant_models.networks.eggat import EGGAT, Parts

WIDTH, HEADS = 32, 4
BOUND = 1.6


class JobNetwork(nn.Module):
    """Nodes are the jobs on one GPU. An edge holds the products and the differences of their pressures."""

    def __init__(self, parts: Parts | None = None, features: int = JOB_FEATURES) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(features, 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, WIDTH))
        self.layer = EGGAT(WIDTH, 2 * CONTENTION_FEATURES, HEADS, parts or Parts())
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.output = nn.Linear(WIDTH, 2)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def forward(self, jobs: Tensor, edge_index: Tensor) -> Tensor:
        familiarity = jobs[:, -len(SHARING_PARAMETERS), None]
        contention = jobs[:, :CONTENTION_FEATURES]
        source, target = contention[edge_index[0]], contention[edge_index[1]]
        edges = torch.cat([source * target, source - target], dim=1)
        states = self.layer(self.encode(jobs), edge_index, edges)
        return BOUND * torch.tanh(familiarity * self.output(nn.functional.silu(self.hidden(states))))
