"""PointNet with its input transform and no feature transform."""

from itertools import pairwise

import torch
from torch import Tensor, nn


def _per_point() -> list[nn.Module]:
    stages = pairwise((3, 64, 128, 1024))
    return [layer for a, b in stages for layer in (nn.Conv1d(a, b, 1), nn.BatchNorm1d(b), nn.ReLU())]


def _head(outputs: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        *(nn.Linear(1024, 512), nn.BatchNorm1d(512), nn.ReLU()),
        *(nn.Linear(512, 256), nn.Dropout(dropout), nn.BatchNorm1d(256), nn.ReLU()),
        nn.Linear(256, outputs),
    )


class PointNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.transform_trunk, self.transform_head = nn.Sequential(*_per_point()), _head(9, 0)
        self.trunk, self.head = nn.Sequential(*_per_point()[:-1]), _head(16, 0.3)

    def forward(self, points: Tensor) -> Tensor:
        transform = self.transform_head(self.transform_trunk(points).max(2).values).view(-1, 3, 3)
        transform = transform + torch.eye(3, dtype=transform.dtype, device=points.device)
        scores: Tensor = self.head(self.trunk(torch.bmm(points.mT, transform).mT).max(2).values)
        return scores
