"""Find a model's repeated layers, the units that activation checkpointing recomputes."""

from collections import Counter

from torch import nn

_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict)


def find_blocks(module: nn.Module) -> list[nn.Module]:
    """The outermost listed layers: transformer layers or residual blocks, but not the stages of them."""
    layers = _layers(module)
    # Stages differ in size. Layers of one size are blocks even when they list parts, such as experts.
    sizes = Counter(sum(weight.numel() for weight in layer.parameters()) for layer in layers)
    uniform = max(sizes.values(), default=0) > max(1, len(layers) / 2)
    blocks = []
    for child in module.children():
        if child in layers and (uniform or not _lists_repeats(child)):
            blocks.append(child)
        else:
            blocks += find_blocks(child)
    return blocks


def _layers(module: nn.Module) -> list[nn.Module]:
    """A container's children that have their own forward and at least two weight matrices."""
    if not isinstance(module, _CONTAINERS):
        return []
    return [
        child
        for child in module.children()
        if not isinstance(child, _CONTAINERS) and sum(weight.ndim > 1 for weight in child.parameters()) > 1
    ]


def _lists_repeats(module: nn.Module) -> bool:
    return any(len(layers := _layers(inner)) > len(set(map(type, layers))) for inner in module.modules())
