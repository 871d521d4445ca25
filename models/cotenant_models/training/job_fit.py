"""Training the job network together with the sharing parameters of its sites."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cotenant.model import profile
from cotenant.model.groups import complete_graphs, formula_slowdowns
from cotenant.model.parameters import SHARING_PARAMETERS
from cotenant.model.sharing import corrected_idle_share, idle_share
from cotenant_models.networks.job import JobNetwork
from cotenant_models.training.groups import GroupExample
from cotenant_models.training.optimizer import Optimizer
from cotenant_models.training.solo_loss import absolute

_SITE = len(SHARING_PARAMETERS)


@dataclass(frozen=True)
class JobSchedule:
    steps: int = 4000
    groups_per_step: int = 192
    learning_rate: float = 1.2e-2
    site_learning_rate: float = 8e-3
    weight_decay: float = 0.05
    noise: float = 0.04
    """On the jobs' features, so that an unseen job is treated like the seen ones near it."""
    embedding_noise: float = 0.2
    stranger_share: float = 0.2
    """Few models were measured together. These jobs get far more noise, and stand for all the others."""
    stranger_noise: float = 0.7
    stranger_caution: float = 0.8
    """The penalty on the size of the correction in a group with a stranger."""
    seed: int = 0


class Lesson(NamedTuple):
    """One group as one kind of caller would ask about it."""

    example: GroupExample
    site: str | None
    """Whose sharing parameters to use and train. With `None` the profiles' own stay as they are."""
    weight: float = 1.0
    """How often it is drawn."""
    caution: float = 0.0
    """The penalty on the squared correction, which holds it near the formula."""


@dataclass
class JobFit:
    network: JobNetwork
    sites: dict[str, Tensor]
    """The values of `SHARING_PARAMETERS`."""


class _Stack:
    """The lessons whose groups have one size, as tensors."""

    def __init__(self, lessons: Sequence[Lesson], sites: Mapping[str, int]) -> None:
        profiles = np.stack([lesson.example.profiles for lesson in lessons])
        load = np.array([[lesson.example.background] for lesson in lessons])
        self.jobs = profiles.shape[1]
        self.features = _tensor(profiles[:, :, profile.FEATURES])
        self.log_formula = _tensor(np.log(formula_slowdowns(profiles, load)))
        self.idle = _tensor(idle_share(profiles[:, :, profile.UTILIZATION.start], load)[:, 0])
        self.log_slowdowns = _tensor([np.log(lesson.example.slowdowns) for lesson in lessons])
        self.device_utilization = _tensor([lesson.example.device_utilization for lesson in lessons])
        self.site = torch.tensor([-1 if lesson.site is None else sites[lesson.site] for lesson in lessons])
        self.weight = _tensor([lesson.weight for lesson in lessons])
        self.caution = _tensor([lesson.caution for lesson in lessons])

    def loss(self, network: JobNetwork, sites: Tensor, count: int, schedule: JobSchedule) -> Tensor:
        chosen = torch.multinomial(self.weight, count, replacement=True)
        features, site = self.features[chosen], self.site[chosen]
        spread = torch.full((features.shape[2] - _SITE,), schedule.embedding_noise)
        spread[: profile.PHYSICAL_FEATURES] = schedule.noise
        strangers = torch.rand(count, self.jobs, 1) < schedule.stranger_share
        spread = spread + strangers * schedule.stranger_noise * (0.25 + torch.rand(count, self.jobs, 1))
        jobs = features[:, :, :-_SITE] + spread * torch.randn(spread.shape)
        own = torch.where((site >= 0)[:, None, None], sites[site][:, None], features[:, :, -_SITE:])
        edge_index = torch.from_numpy(complete_graphs(count, self.jobs))
        corrections = network(torch.cat([jobs, own], dim=2).flatten(0, 1), edge_index).view(count, -1, 2)

        predicted, measured = self.log_formula[chosen] + corrections[:, :, 0], self.log_slowdowns[chosen]
        # Predictions are cut off at 1, so all below it are equally right about a job that was not slowed.
        predicted = torch.where(measured <= 0, predicted.clamp(min=0), predicted)
        utilization = 1 - corrected_idle_share(self.idle[chosen], corrections[:, :, 1].exp().mean(dim=1))
        utilization_error = utilization - self.device_utilization[chosen]
        # Where the device's utilization was not measured, its correction is held at nothing.
        unmeasured = corrections[:, :, 1].abs().mean(dim=1) * utilization_error.isnan()
        errors = absolute(predicted - measured).mean(dim=1) + absolute(utilization_error) + 0.1 * unmeasured
        size = corrections[:, :, 0].abs()
        doubt = self.caution[chosen, None] * size + schedule.stranger_caution * strangers.any(dim=1)
        losses: Tensor = errors + (doubt * size).mean(dim=1)
        return losses.sum()


def train_jobs(
    start: JobFit,
    lessons: Sequence[Lesson],
    schedule: JobSchedule,
    advance: Callable[[], None] = lambda: None,
) -> JobFit:
    """Trains `start.network` in place. `start.sites` has a starting point for each lesson's site."""
    torch.manual_seed(schedule.seed)
    network = start.network
    positions = {name: position for position, name in enumerate(start.sites)}
    sites = torch.stack([*start.sites.values(), torch.zeros(_SITE)]).requires_grad_()
    sizes = sorted({len(lesson.example.profiles) for lesson in lessons})
    stacks = [_Stack([each for each in lessons if len(each.example.profiles) == n], positions) for n in sizes]
    weight = sum(lesson.weight for lesson in lessons)
    counts = [
        max(1, round(schedule.groups_per_step * stack.weight.sum().item() / weight)) for stack in stacks
    ]
    optimizer = Optimizer(
        network,
        [sites],
        steps=schedule.steps,
        learning_rate=schedule.learning_rate,
        site_learning_rate=schedule.site_learning_rate,
        weight_decay=schedule.weight_decay,
    )
    for _ in range(schedule.steps):
        losses = [stack.loss(network, sites, n, schedule) for stack, n in zip(stacks, counts, strict=True)]
        optimizer.step(torch.stack(losses).sum() / sum(counts))
        advance()
    return JobFit(network, dict(zip(start.sites, sites.detach(), strict=False)))


def _tensor(values: np.typing.ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32))
