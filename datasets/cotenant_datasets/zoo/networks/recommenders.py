"""Recommenders for MovieLens."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cotenant_datasets.zoo.networks.layers import perceptron

MOVIELENS_20M_ITEMS = 20_108
USERS, ITEMS = 6_040, 3_706


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.5)
        self.layers = perceptron(MOVIELENS_20M_ITEMS, 200, MOVIELENS_20M_ITEMS, activation=nn.Tanh)

    def forward(self, ratings: Tensor) -> Tensor:
        scores = self.layers(self.dropout(functional.normalize(ratings)))
        return functional.binary_cross_entropy_with_logits(scores, ratings)


class NeuMF(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.user_factors, self.item_factors = nn.Embedding(USERS, 32), nn.Embedding(ITEMS, 32)
        self.user_features, self.item_features = nn.Embedding(USERS, 128), nn.Embedding(ITEMS, 128)
        self.layers = perceptron(256, 128, 64, 32).append(nn.ReLU())
        self.score = nn.Linear(64, 1)

    def forward(self, user: Tensor, item: Tensor, label: Tensor) -> Tensor:
        factors = self.user_factors(user) * self.item_factors(item)
        features = self.layers(torch.cat([self.user_features(user), self.item_features(item)], -1))
        scores = self.score(torch.cat([factors, features], -1))
        return functional.binary_cross_entropy_with_logits(scores.view(-1), label)
