"""Capturing the library models that the sources ran, from names such as `timm/resnet50@224,num_classes=7`.

After the `@` comes the image's side or the sequence's length, and then any options for the constructor.
"""

import tomllib
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from cotenant.errors import InputError
from cotenant.graphs.graph import Graph
from cotenant.graphs.pytorch import capture_at_size
from cotenant_datasets.public.sources import DATA
from cotenant_datasets.public.timm_names import timm_models

Built = tuple[nn.Module, tuple[torch.Tensor, ...], dict[str, torch.Tensor]]
BATCH_SIZE = 2


def build_graph(model: str) -> Graph:
    library, _, rest = model.partition("/")
    name, _, details = rest.partition("@")
    size, options = _split_options(details)
    with torch.device("meta"), _SkipInitialization(), warnings.catch_warnings(action="ignore"):
        built = BUILDERS[library](name, int(size), options)
    return capture_at_size(*built)


def _timm(name: str, side: int, options: dict[str, Any]) -> Built:
    import timm

    known = timm_models()[name]
    base, variant = _split_options(known.built_as)
    config = timm.get_pretrained_cfg(base)
    if config and config.fixed_input_size and config.input_size[-1] != side:
        variant["img_size"] = side
    module = timm.create_model(base, **{"num_classes": 1000, **variant, **options})
    count = sum(parameter.numel() for parameter in module.parameters())
    if not options and count != known.parameters:
        raise InputError(f"This timm builds it with {count:,} parameters, not {known.parameters:,}.")
    return module, (torch.empty(BATCH_SIZE, options.get("in_chans", 3), side, side),), {}


def _torchvision(name: str, side: int, options: dict[str, Any]) -> Built:
    import torchvision

    # RegNet computes its widths with tensors, which need values.
    with torch.device("cpu" if name.startswith("regnet") else "meta"):
        module = torchvision.models.get_model(name, **options)
    return module, (torch.empty(BATCH_SIZE, 3, side, side),), {}


def _transformers(name: str, length: int, options: dict[str, Any]) -> Built:
    import transformers

    described = tomllib.loads((DATA / "transformers.toml").read_text(encoding="utf-8"))[name]
    model_class = getattr(transformers, described["class"])
    config = model_class.config_class(**described.get("config", {}), **options, use_cache=False)
    inputs = {
        key: torch.zeros(
            [BATCH_SIZE, *(length if dim == "length" else dim for dim in shape)], dtype=dtype, device="cpu"
        )
        for kind, dtype in (("floats", torch.float32), ("integers", torch.int64))
        for key, shape in described.get(kind, {}).items()
    }
    return model_class(config), (), inputs


BUILDERS: dict[str, Callable[[str, int, dict[str, Any]], Built]] = {
    "timm": _timm,
    "torchvision": _torchvision,
    "transformers": _transformers,
}


def _split_options(text: str) -> tuple[str, dict[str, Any]]:
    first, *options = text.split(",")
    pairs = (option.split("=") for option in options)
    return first, {key: int(value) if value.isdecimal() else value for key, value in pairs}


class _SkipInitialization(TorchFunctionMode):
    """Drawing random weights is most of the time that building a model takes, even with no storage."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        target = args[0] if args else (kwargs or {}).get("tensor")
        if name.endswith(("normal_", "uniform_", "erfinv_", "constant_", "fill_", "zero_", "clamp_")) and (
            isinstance(target, nn.Parameter)
        ):
            return target
        return func(*args, **(kwargs or {}))
