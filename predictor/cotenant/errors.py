"""The errors that Cotenant raises.

* CotenantError
    * InputError: a request, table, graph or model is wrong; `detail` names the field and the fix
    * BundleError: a bundle is missing, corrupt or of a newer format
    * ServiceError: the client got no usable answer (defined in `cotenant.client`)
    * MissingExtraError: an optional dependency is not installed
"""

import difflib
from collections.abc import Iterable, Sequence
from typing import Self, TypedDict

Location = Sequence[str | int]


class ErrorDetail(TypedDict):
    """One problem, in FastAPI's form."""

    loc: list[str | int]
    msg: str
    type: str


class CotenantError(Exception):
    """The base of every error that Cotenant raises on purpose."""


class InputError(CotenantError, ValueError):
    """Bad input. `detail` has the same content as the body of the service's 4xx reply."""

    def __init__(self, message: str, *, loc: Location = (), type: str = "value_error") -> None:
        super().__init__(message)
        self.detail: list[ErrorDetail] = [{"loc": list(loc), "msg": message, "type": type}]

    @classmethod
    def from_detail(cls, detail: Sequence[ErrorDetail]) -> Self:
        error = cls(detail[0]["msg"])
        error.detail = list(detail)
        return error

    def within(self, *loc: str | int) -> Self:
        """The same error, located inside an enclosing field."""
        return self.from_detail([{**item, "loc": [*loc, *item["loc"]]} for item in self.detail])

    def __str__(self) -> str:
        return "; ".join(
            f"{'.'.join(map(str, item['loc']))}: {item['msg']}" if item["loc"] else item["msg"]
            for item in self.detail
        )


class BundleError(CotenantError):
    """A bundle cannot be used."""


class MissingExtraError(CotenantError, ImportError):
    """A feature needs an extra that is not installed."""


def quoted(value: object) -> str:
    """A user's value for a message: short, and printable whatever it holds."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def suggestion(value: object, choices: Iterable[str]) -> str:
    """' Did you mean ...?' for the nearest choice, or nothing when none is near."""
    nearest = difflib.get_close_matches(str(value)[:80].lower(), list(choices), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
