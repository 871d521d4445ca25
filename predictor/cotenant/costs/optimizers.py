"""What each optimizer costs, in multiples of the trained weights' bytes."""

from typing import NamedTuple

from cotenant.schemas.request import Optimizer


class OptimizerCost(NamedTuple):
    state: int
    """Copies of the weights that it keeps between steps."""
    scratch: int
    """Copies that it holds during the update."""
    traffic: int
    """Copies that it reads or writes in one update."""
    passes: int
    """Operations on each weight tensor."""


# PyTorch's default `foreach` implementations, which make one pass over all tensors for each operation.
OPTIMIZERS: dict[Optimizer, OptimizerCost] = {
    "none": OptimizerCost(state=0, scratch=0, traffic=0, passes=0),
    "sgd": OptimizerCost(state=0, scratch=0, traffic=3, passes=1),
    "sgd_momentum": OptimizerCost(state=1, scratch=0, traffic=8, passes=3),
    "adam": OptimizerCost(state=2, scratch=1, traffic=18, passes=7),
    "adamw": OptimizerCost(state=2, scratch=1, traffic=20, passes=8),
}
