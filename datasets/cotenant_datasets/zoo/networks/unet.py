"""U-Net with padded convolutions, batch norm and transposed convolutions."""

import torch
from torch import Tensor, nn

from cotenant_datasets.zoo.networks.layers import conv_norm

_WIDTHS = (64, 128, 256, 512)


class _Level(nn.Module):
    def __init__(self, source: int, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *conv_norm(source, width, 3), nn.ReLU(True), *conv_norm(width, width, 3), nn.ReLU(True)
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x)
        return y


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_Level, (3, *_WIDTHS), (*_WIDTHS, 1024)))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in _WIDTHS[::-1])
        self.up = nn.ModuleList(_Level(2 * width, width) for width in _WIDTHS[::-1])
        self.classify = nn.Conv2d(64, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped: list[Tensor] = []
        for level in self.down:
            skipped.append(level(nn.functional.max_pool2d(skipped[-1], 2) if skipped else x))
        x = skipped.pop()
        for enlarge, level in zip(self.enlarge, self.up, strict=True):
            x = level(torch.cat([skipped.pop(), enlarge(x)], 1))
        scores: Tensor = self.classify(x)
        return scores
