"""The networks of reinforcement-learning agents. Their simulators run on the host, outside any graph."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cotenant_datasets.zoo.networks.layers import perceptron


def _actor_critic_loss(logits: Tensor, value: Tensor, reward: Tensor) -> Tensor:
    log_policy = logits.log_softmax(-1)
    advantage = reward - value.detach()
    entropy = -(log_policy.exp() * log_policy).sum(-1).mean()
    return functional.mse_loss(value, reward) - (log_policy[:, 0] * advantage).mean() - 0.01 * entropy


class A3c(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(nn.Unflatten(1, (1, 80, 80)))
        for source, width, kernel, padding in ((1, 32, 5, 2), (32, 32, 5, 1), (32, 64, 4, 1), (64, 64, 3, 1)):
            self.trunk.extend([nn.Conv2d(source, width, kernel, padding=padding), nn.MaxPool2d(2), nn.ReLU()])
        self.cell = nn.LSTMCell(1024, 512)
        self.critic, self.actor = nn.Linear(512, 1), nn.Linear(512, 6)

    def forward(self, rollout: Tensor) -> Tensor:
        state, loss = None, rollout.new_zeros(())
        for frame in rollout.unbind(1):
            state = self.cell(self.trunk(frame).flatten(1), state)
            value = self.critic(state[0]).view(-1)
            loss = loss + _actor_critic_loss(self.actor(state[0]), value, torch.zeros_like(value))
        return loss


class Ppo(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.actor = perceptron(8, 64, 64, 4, activation=nn.Tanh)
        self.critic = perceptron(8, 64, 64, 1, activation=nn.Tanh)

    def forward(self, observation: Tensor, reward: Tensor) -> Tensor:
        return _actor_critic_loss(self.actor(observation), self.critic(observation).view(-1), reward)


class _Td3Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.actor = perceptron(24, 400, 300, 4).append(nn.Tanh())
        self.critics = nn.ModuleList(perceptron(28, 400, 300, 1) for _ in range(2))

    def forward(self, observation: Tensor, action: Tensor, critics: int = 2) -> list[Tensor]:
        both = torch.cat([observation, action], 1)
        return [self.critics[number](both) for number in range(critics)]


class Td3(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.online, self.target = _Td3Networks(), _Td3Networks().requires_grad_(False)

    def forward(self, observation: Tensor, action: Tensor) -> list[Tensor]:
        with torch.no_grad():
            goal = 0.99 * torch.minimum(*self.target(observation, self.target.actor(observation)))
        losses = [functional.mse_loss(value, goal) for value in self.online(observation, action)]
        return [*losses, -self.online(observation, self.online.actor(observation), 1)[0].mean()]
