"""The steps that the recorder saw, and which of them are the job's steady state."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch

from cotenant.graphs.pytorch.nested import map_tensors, tensors_in

ModelInputs = tuple[tuple[Any, ...], dict[str, Any]]
Shapes = tuple[tuple[int, ...], ...]


@dataclass
class TimedStep:
    start: Any
    """A mark of the `Timeline`, as is `end`."""
    end: Any = None
    calls: list[Shapes] = field(default_factory=list)
    """The shapes of the inputs of each forward pass."""
    is_interrupted: bool = False
    """Whether the model was also evaluated during it."""

    @property
    def pattern(self) -> tuple[int, int]:
        """Its forward passes, and the batch size of its smallest."""
        return len(self.calls), min((shapes[0][0] for shapes in self.calls), default=0)


def shapes_of(call: ModelInputs) -> Shapes:
    return tuple(tuple(tensor.shape) for tensor in tensors_in(call) if tensor.ndim)


def without_data(call: ModelInputs) -> ModelInputs:
    """An example that holds no batch on the GPU. Models branch on ids and masks, so those stay."""

    def light(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.ndim and (tensor.is_floating_point() or tensor.numel() > 2**20):
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
        return tensor.detach().cpu()

    example: ModelInputs = map_tensors(light, call)
    return example


def steady(steps: list[TimedStep]) -> list[TimedStep]:
    """Without evaluation passes, the short last batch of an epoch, and updates that a scaler skipped."""
    clean = [step for step in steps if step.calls and not step.is_interrupted]
    usual = Counter(step.pattern for step in clean).most_common(1)
    return [step for step in clean if step.pattern == usual[0][0]]


def joined(spans_s: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Spans that follow each other, as one."""
    merged: list[tuple[float, float]] = []
    for start_s, end_s in spans_s:
        merged.append((merged.pop()[0] if merged and merged[-1][1] == start_s else start_s, end_s))
    return merged
