"""What the call stack says about the operator that is running."""

import functools
import re
import sys
from types import FrameType
from typing import NamedTuple

import torch.utils.checkpoint

# Stochastic depth and auxiliary heads, by the names that torchvision, timm and transformers give them.
_TRAINING_ONLY = re.compile(r"(drop_path|stochastic_depth|drop_block\w*|\w*(DropPath|InceptionAux)\.forward)")


class Callers(NamedTuple):
    checkpoint: FrameType | None
    """The outermost call of `torch.utils.checkpoint`."""
    training_only: bool


def callers() -> Callers:
    checkpoint, training_only, frame = None, False, sys._getframe().f_back
    while frame:
        code = frame.f_code
        if code.co_name == "checkpoint" and code.co_filename == torch.utils.checkpoint.__file__:
            checkpoint = frame
        training_only = training_only or _is_training_only(code.co_qualname)
        frame = frame.f_back
    return Callers(checkpoint, training_only)


@functools.cache
def _is_training_only(name: str) -> bool:
    return bool(_TRAINING_ONLY.fullmatch(name))
