"""Training the job network together with the sharing parameters of its sites."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cotenant.model.constants import Constants
from cotenant.model.features import PHYSICAL_FEATURES
from cotenant.model.groups import complete_graphs, formula_slowdowns
from cotenant.model.profile import features_of, figures_of
from cotenant.model.sharing import corrected_idle_share, idle_share
from cotenant.model.sites import SHARING_PARAMETERS
from cotenant_models.data.groups import WeightedGroup
from cotenant_models.fit.optimizer import Optimizer
from cotenant_models.fit.solo_loss import absolute
from cotenant_models.networks.job import JobNetwork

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
    novel_share: float = 0.2
    """Few models were measured together. These jobs get far more noise, and stand for all the others."""
    novel_noise: float = 0.7
    novel_penalty: float = 0.8
    """The penalty on the size of the correction in a group with such a job."""
    seed: int = 0


class _Stack:
    """The groups of one size, as tensors."""

    def __init__(
        self, groups: Sequence[WeightedGroup], sites: Mapping[str, int], constants: Constants
    ) -> None:
        profiles = np.stack([group.example.profiles for group in groups])
        load = np.array([[group.example.background] for group in groups])
        self.jobs, solo = profiles.shape[1], figures_of(profiles)
        self.features = _tensor(features_of(profiles))
        self.log_formula = _tensor(np.log(formula_slowdowns(solo, load, constants)))
        self.idle = _tensor(idle_share(solo.utilization[0], load)[:, 0])
        self.log_slowdowns = _tensor([np.log(group.example.slowdowns) for group in groups])
        self.device_utilization = _tensor([group.example.device_utilization for group in groups])
        self.site = torch.tensor([-1 if group.site is None else sites[group.site] for group in groups])
        self.weight = _tensor([group.weight for group in groups])
        self.penalty = _tensor([group.penalty for group in groups])

    def loss(self, network: JobNetwork, sites: Tensor, count: int, schedule: JobSchedule) -> Tensor:
        chosen = torch.multinomial(self.weight, count, replacement=True)
        features, site = self.features[chosen], self.site[chosen]
        spread = torch.full((features.shape[2] - _SITE,), schedule.embedding_noise)
        spread[: len(PHYSICAL_FEATURES)] = schedule.noise
        novel = torch.rand(count, self.jobs, 1) < schedule.novel_share
        spread = spread + novel * schedule.novel_noise * (0.25 + torch.rand(count, self.jobs, 1))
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
        penalty = self.penalty[chosen, None] * size + schedule.novel_penalty * novel.any(dim=1)
        losses: Tensor = errors + (penalty * size).mean(dim=1)
        return losses.sum()


def train_jobs(
    network: JobNetwork,
    starts: Mapping[str, Tensor],
    groups: Sequence[WeightedGroup],
    constants: Constants,
    schedule: JobSchedule,
    advance: Callable[[], None] = lambda: None,
) -> dict[str, Tensor]:
    """Trains the network in place. `starts` and the result are each site's `SHARING_PARAMETERS`."""
    torch.manual_seed(schedule.seed)
    positions = {name: position for position, name in enumerate(starts)}
    sites = torch.stack([*starts.values(), torch.zeros(_SITE)]).requires_grad_()
    sizes = sorted({len(group.example.profiles) for group in groups})
    stacks = [
        _Stack([each for each in groups if len(each.example.profiles) == n], positions, constants)
        for n in sizes
    ]
    weight = sum(group.weight for group in groups)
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
    return dict(zip(starts, sites.detach(), strict=False))


def _tensor(values: np.typing.ArrayLike) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32))
