"""Adversarial networks. A forward pass runs every pass of one training step and returns the losses."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cotenant_datasets.zoo.networks.layers import Residual


class DcGan(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.generator = nn.Sequential()
        for source, width in pairwise((100, 512, 256, 128, 64, 3)):
            stride, padding = (1, 0) if source == 100 else (2, 1)
            self.generator.append(nn.ConvTranspose2d(source, width, 4, stride, padding, bias=False))
            self.generator.extend([nn.Tanh()] if width == 3 else [nn.BatchNorm2d(width), nn.ReLU(True)])
        self.discriminator = nn.Sequential()
        for source, width in pairwise((3, 64, 128, 256, 512)):
            self.discriminator.append(nn.Conv2d(source, width, 4, 2, 1, bias=False))
            self.discriminator.extend(
                [*([] if source == 3 else [nn.BatchNorm2d(width)]), nn.LeakyReLU(0.2, True)]
            )
        self.discriminator.append(nn.Conv2d(512, 1, 4, bias=False))

    def forward(self, real: Tensor) -> tuple[Tensor, Tensor]:
        fake = self.generator(torch.randn(len(real), 100, 1, 1, dtype=real.dtype, device=real.device))
        if fake.shape != real.shape:
            raise ValueError(f"the generator makes images of {fake.shape[-1]} pixels")
        return self._judge(real, 1) + self._judge(fake.detach(), 0), self._judge(fake, 1)

    def _judge(self, images: Tensor, label: int) -> Tensor:
        # The sigmoid is inside the loss, because autocast refuses the two apart.
        scores = self.discriminator(images)
        return functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, label))


def _reflected(source: int, width: int, kernel: int) -> list[nn.Module]:
    return [nn.ReflectionPad2d(kernel // 2), nn.Conv2d(source, width, kernel)]


def _normalized(width: int) -> list[nn.Module]:
    return [nn.InstanceNorm2d(width), nn.ReLU(True)]


def _translator() -> nn.Module:
    layers = [*_reflected(3, 64, 7), *_normalized(64)]
    for width in (128, 256):
        layers += [nn.Conv2d(width // 2, width, 3, 2, 1), *_normalized(width)]
    for _ in range(9):
        body = [*_reflected(256, 256, 3), *_normalized(256), *_reflected(256, 256, 3), nn.InstanceNorm2d(256)]
        layers.append(Residual(*body))
    for width in (128, 64):
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(2 * width, width, 3, 1, 1), *_normalized(width)]
    return nn.Sequential(*layers, *_reflected(64, 3, 7), nn.Tanh())


def _patch_critic() -> nn.Module:
    layers: list[nn.Module] = []
    for source, width in pairwise((3, 64, 128, 256, 512)):
        norm = [] if source == 3 else [nn.InstanceNorm2d(width)]
        layers += [nn.Conv2d(source, width, 4, 2, 1), *norm, nn.LeakyReLU(0.2, True)]
    return nn.Sequential(*layers, nn.ZeroPad2d((1, 0, 1, 0)), nn.Conv2d(512, 1, 4, padding=1))


class CycleGan(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to_a, self.to_b = _translator(), _translator()
        self.critic_a, self.critic_b = _patch_critic(), _patch_critic()

    def forward(self, a: Tensor, b: Tensor) -> list[Tensor]:
        def judged(critic: nn.Module, images: Tensor, label: int) -> Tensor:
            scores = critic(images)
            return functional.mse_loss(scores, torch.full_like(scores, label))

        losses = []
        for source, target, there, back, critic in (
            (a, b, self.to_b, self.to_a, self.critic_b),
            (b, a, self.to_a, self.to_b, self.critic_a),
        ):
            fake = there(source)
            identity, cycle = (
                functional.l1_loss(there(target), target),
                functional.l1_loss(back(fake), source),
            )
            losses.append(judged(critic, fake, 1) + 10 * cycle + 5 * identity)
            losses.append((judged(critic, target, 1) + judged(critic, fake.detach(), 0)) / 2)
        return losses
