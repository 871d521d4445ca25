"""The job level: bounded factors on the sharing formula."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from cotenant.model.features import JOB_FEATURES, Pressures
from cotenant.model.networks import Signature
from cotenant_models.networks.eggat import EGGAT, Parts

WIDTH, HEADS = 32, 4
BOUND = 1.6
PRESSURES = len(Pressures._fields)


class JobNetwork(nn.Module):
    """Nodes are the jobs on one GPU. An edge holds the products and the differences of their pressures."""

    def __init__(self, parts: Parts | None = None) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            nn.Linear(len(JOB_FEATURES), 2 * WIDTH), nn.SiLU(), nn.Linear(2 * WIDTH, WIDTH)
        )
        self.layer = EGGAT(WIDTH, 2 * PRESSURES, HEADS, parts or Parts())
        self.hidden = nn.Linear(WIDTH, WIDTH)
        self.output = nn.Linear(WIDTH, 2)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    @staticmethod
    def named_axes(signature: Signature) -> dict[str, tuple[int, Sequence[str]]]:
        """For each weight whose size follows the signature: that axis, and the names along it."""
        pressures = [name for name in signature.jobs if name in Pressures._fields]
        edges = [f"{kind} {name}" for kind in ("product", "difference") for name in pressures]
        return {"encode.0.weight": (1, signature.jobs), "layer.edge.weight": (1, edges)}

    def forward(self, jobs: Tensor, edge_index: Tensor) -> Tensor:
        scale = jobs[:, JOB_FEATURES.index("correction_scale"), None]
        pressures = jobs[:, :PRESSURES]
        source, target = pressures[edge_index[0]], pressures[edge_index[1]]
        edges = torch.cat([source * target, source - target], dim=1)
        states = self.layer(self.encode(jobs), edge_index, edges)
        return BOUND * torch.tanh(scale * self.output(nn.functional.silu(self.hidden(states))))
