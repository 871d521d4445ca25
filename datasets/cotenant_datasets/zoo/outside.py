"""Models that are not in the zoo: torchvision's, timm's, Hugging Face configs and users' own factories."""

import functools
import importlib
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from cotenant.errors import InputError, quoted, suggestion
from cotenant_datasets.zoo.definition import IMAGE, Definition, Input
from cotenant_datasets.zoo.huggingface import config_definition
from cotenant_datasets.zoo.vision import torchvision_definition

_FACTORY = re.compile(r"[^\W\d][\w.]*:[\w.]+")


def outside_definition(model: str, inputs: tuple[Input, ...], zoo_names: Iterable[str]) -> Definition:
    library, _, name = model.partition("/")
    if library == "torchvision" and name:
        return _torchvision(name).taking(inputs)
    if _FACTORY.fullmatch(model):
        return _factory(model, inputs)
    if model and Path(model).exists():
        return config_definition(Path(model)).taking(inputs)
    if library == "timm" and name:
        return _timm(name).taking(inputs)
    raise InputError(
        f"{quoted(model)} is neither a file nor a known model.{suggestion(model, zoo_names)} Give a zoo "
        "name, torchvision/NAME, timm/NAME, package.module:factory, an ONNX file, or a Hugging Face "
        "config.json (download it first: nothing is fetched).",
        type="unknown_model",
    )


def _torchvision(name: str) -> Definition:
    import torchvision

    if name not in (names := torchvision.models.list_models()):
        raise InputError(f"torchvision has no model {quoted(name)}.{suggestion(name, names)}")
    if name in torchvision.models.list_models(torchvision.models.detection):
        raise InputError(
            f"The shapes in {name} depend on the boxes in each image, so no graph describes it. "
            "Capture its backbone through package.module:factory."
        )
    weights = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    side = (getattr(weights, "crop_size", None) or getattr(weights, "resize_size", None) or [224])[0]
    definition = torchvision_definition(name, side)
    if name in torchvision.models.list_models(torchvision.models.video):
        return replace(definition, inputs=(Input((3, 16, "image_size", "image_size")),))
    return definition


def _timm(name: str) -> Definition:
    import timm

    # A name with a source in front, such as `hf-hub:`, would be downloaded.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"timm has no model {quoted(name)}.{suggestion(name, timm.list_models())}")
    try:
        config = timm.models.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise InputError(f"timm cannot build {quoted(name)}: {error}") from None
    channels, side, _ = config.input_size if config else (3, 224, 224)

    def build(image_size: int = side) -> nn.Module:
        module: nn.Module = timm.create_model(
            name, **({} if image_size == side else {"img_size": image_size})
        )
        return module

    return Definition(
        f"timm's {name}",
        timm.models.model_entrypoint(name).__module__.rpartition(".")[2],
        build,
        (Input((channels, *IMAGE.shape[1:])),),
        {"image_size": side},
        sized_weights=bool(config and config.fixed_input_size),
    )


def _factory(model: str, inputs: tuple[Input, ...]) -> Definition:
    if not inputs:
        raise InputError(f"{model} needs the shape of each input, batch first, as in: --input 1,3,224,224")
    module_name, _, attribute = model.partition(":")
    # A console script, unlike `python -m`, does not look in the working folder.
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name.removesuffix(".py"))
        found: Any = functools.reduce(getattr, attribute.split("."), module)
    except Exception as error:  # Importing runs the user's code.
        raise InputError(f"Cannot import {model}: {type(error).__name__}: {error}") from error
    factory: Callable[[], nn.Module] = (lambda: found) if isinstance(found, nn.Module) else found
    return Definition(model, model, factory, inputs)
