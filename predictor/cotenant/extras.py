"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from cotenant.errors import MissingExtraError


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of a feature, so that a missing package gives one line with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{feature} needs {error.name}. In a clone of Cotenant, run: pip install '.[{extra}]'"
        ) from None
