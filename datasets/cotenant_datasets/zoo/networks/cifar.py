"""Classifiers for CIFAR-10's 32-pixel images."""

from collections.abc import Iterator

from torch import Tensor, nn

from cotenant_datasets.zoo.networks.layers import Residual, conv_norm

# Expansion, width, repeats and first stride of each stage.
Stages = tuple[tuple[int, int, int, int], ...]
_MOBILENET: Stages = (
    (1, 16, 1, 1), (6, 24, 2, 1), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1),
)  # fmt: skip
_EFFICIENTNET: Stages = (
    (1, 16, 1, 2), (6, 24, 2, 1), (6, 40, 2, 2), (6, 80, 3, 2), (6, 112, 3, 1), (6, 192, 4, 2),
    (6, 320, 1, 2),
)  # fmt: skip


def _shortcut(source: int, width: int, stride: int) -> nn.Module:
    return nn.Sequential(*([] if (source, stride) == (width, 1) else conv_norm(source, width, 1, stride)))


def resnet18() -> nn.Module:
    layers, source = [*conv_norm(3, 64, 3), nn.ReLU()], 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // source
        body = [*conv_norm(source, width, 3, stride), nn.ReLU(), *conv_norm(width, width, 3)]
        layers.append(Residual(*body, shortcut=_shortcut(source, width, stride), after=nn.ReLU()))
        source = width
    return nn.Sequential(*layers, nn.AvgPool2d(4), nn.Flatten(), nn.Linear(512, 10))


def vgg11() -> nn.Module:
    layers: list[nn.Module] = []
    source = 3
    for stage in ((64,), (128,), (256, 256), (512, 512), (512, 512)):
        for width in stage:
            layers += [nn.Conv2d(source, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            source = width
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.AvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))


class _Inverted(nn.Module):
    def __init__(self, source: int, expansion: int, width: int, stride: int, *, gated: bool) -> None:
        super().__init__()
        wide = source * expansion
        self.body = nn.Sequential(
            *conv_norm(source, wide, 1),
            nn.ReLU(),
            *conv_norm(wide, wide, 3, stride, groups=wide),
            nn.ReLU(),
            *conv_norm(wide, width, 1),
        )
        self.shortcut = _shortcut(source, width, 1) if stride == 1 else None
        self.gate = None
        if gated:
            squeeze, excite = nn.Conv2d(width, width // 16, 1), nn.Conv2d(width // 16, width, 1)
            self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), squeeze, nn.ReLU(), excite, nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x)
        skipped = y if self.shortcut is None else self.shortcut(x)
        if self.gate is not None:
            y = y * self.gate(y)
        return y if y is skipped else y + skipped


def _inverted_trunk(stages: Stages, *, gated: bool) -> Iterator[nn.Module]:
    yield from (*conv_norm(3, 32, 3), nn.ReLU())
    source = 32
    for expansion, width, repeats, stride in stages:
        for repeat in range(repeats):
            yield _Inverted(source, expansion, width, 1 if repeat else stride, gated=gated)
            source = width


def mobilenet_v2() -> nn.Module:
    head = [*conv_norm(320, 1280, 1), nn.ReLU(), nn.AvgPool2d(4), nn.Flatten(), nn.Linear(1280, 10)]
    return nn.Sequential(*_inverted_trunk(_MOBILENET, gated=False), *head)


def efficientnet() -> nn.Module:
    return nn.Sequential(*_inverted_trunk(_EFFICIENTNET, gated=True), nn.Flatten(), nn.Linear(320, 10))
