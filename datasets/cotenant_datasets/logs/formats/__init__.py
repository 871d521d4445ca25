"""One module for each log format, that defines

    def recognizes(text: str) -> bool
    def read(text: str) -> Iterator[Sample]

`read` raises `InputError`, inside `at_line`, for what it cannot understand.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from cotenant.errors import InputError

# A format shows in the first lines, below any title or shell prompt.
HEAD_CHARACTERS = 50_000


@contextmanager
def at_line(number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"line {number}: {error}") from None
