"""YOLOv3, with a loss that touches every prediction but matches no boxes."""

import torch
from torch import Tensor, nn

from cotenant_datasets.zoo.networks.layers import Residual, conv_norm

_OUTPUTS = 3 * (5 + 20)


def _conv(source: int, width: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(*conv_norm(source, width, kernel, stride), nn.LeakyReLU(0.1, inplace=True))


def _stage(width: int, repeats: int) -> nn.Module:
    blocks = [Residual(_conv(width, width // 2, 1), _conv(width // 2, width, 3)) for _ in range(repeats)]
    return nn.Sequential(_conv(width // 2, width, 3, 2), *blocks)


def _neck(source: int, width: int) -> nn.Module:
    pairs = [layer for _ in range(2) for layer in (_conv(width, 2 * width, 3), _conv(2 * width, width, 1))]
    return nn.Sequential(_conv(source, width, 1), *pairs)


class YoloV3(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_conv(3, 32, 3), _stage(64, 1), _stage(128, 2), _stage(256, 8))
        self.medium, self.coarse = _stage(512, 8), _stage(1024, 4)
        self.necks = nn.ModuleList([_neck(1024, 512), _neck(768, 256), _neck(384, 128)])
        self.enlarge = nn.ModuleList(
            nn.Sequential(_conv(width, width // 2, 1), nn.Upsample(scale_factor=2)) for width in (512, 256)
        )
        self.heads = nn.ModuleList(
            nn.Sequential(_conv(width, 2 * width, 3), nn.Conv2d(2 * width, _OUTPUTS, 1))
            for width in (512, 256, 128)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.fine(images)]
        maps.append(self.medium(maps[0]))
        x, losses = self.coarse(maps[1]), []
        for scale, (neck, head) in enumerate(zip(self.necks, self.heads, strict=True)):
            x = neck(torch.cat([self.enlarge[scale - 1](x), maps.pop()], 1) if scale else x)
            boxes = head(x)
            losses.append(nn.functional.binary_cross_entropy_with_logits(boxes, torch.zeros_like(boxes)))
        return losses
