"""One module for each policy, named after it, that defines

    def choose(offers: Offers) -> int | None

It gives the offer to take, or nothing to leave every job waiting, and is asked again after each start.
A constant such as `SHARES = False` sets the field of that name in `Policy`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from typing import NamedTuple

from cotenant.errors import InputError, quoted, suggestion
from cotenant_service.simulator.offers import Offers


class Policy(NamedTuple):
    name: str
    choose: Callable[[Offers], int | None]
    shares: bool = True
    checks_memory: bool = True
    """Otherwise it is also offered groups that may not fit."""
    sees_truth: bool = False


def policy_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def policy_named(name: str) -> Policy:
    if name not in (known := policy_names()):
        raise InputError(
            f"Unknown policy {quoted(name)}.{suggestion(name, known)} There are {', '.join(known)}."
        )
    module = importlib.import_module(f"{__name__}.{name}")
    flags = {f: bool(getattr(module, f.upper(), usual)) for f, usual in Policy._field_defaults.items()}
    return Policy(name, module.choose, **flags)
