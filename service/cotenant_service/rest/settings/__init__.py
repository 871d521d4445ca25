"""The settings. Each module here defines a subclass of `SettingsGroup`.

A field `max_things` is the variable `COTENANT_MAX_THINGS` and the flag `--max-things` of `cotenant serve`,
with its docstring as the help.
"""

import difflib
import importlib
import os
import pkgutil
from typing import Any, Self

from pydantic import ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from cotenant.errors import InputError

PREFIX = "COTENANT_"


class SettingsGroup(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_ignore_empty=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        frozen=True,
    )

    @classmethod
    def load(cls, **values: Any) -> Self:
        """From `values`, then the environment, then the defaults. Raises `InputError`."""
        try:
            return cls(**values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0]) if problem["loc"] else None
            where = f"{flag(name)} or {variable(name)}: " if name else ""
            raise InputError(f"{where}{problem['msg'].removeprefix('Value error, ').rstrip('.')}.") from None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(name: str) -> str:
    return PREFIX + name.upper()


def groups() -> list[type[SettingsGroup]]:
    for module in sorted((found.name for found in pkgutil.iter_modules(__path__)), key="server".__ne__):
        importlib.import_module(f"{__name__}.{module}")
    return SettingsGroup.__subclasses__()


def misspelt_variables() -> dict[str, str]:
    """Variables that are nearly a setting's, each with the one that it resembles."""
    known = [name.upper() for group in groups() for name in group.model_fields]
    given = {name.removeprefix(PREFIX) for name in os.environ if name.startswith(PREFIX)}.difference(known)
    nearest = {name: difflib.get_close_matches(name, known, n=1, cutoff=0.75) for name in sorted(given)}
    return {PREFIX + name: PREFIX + close[0] for name, close in nearest.items() if close}
