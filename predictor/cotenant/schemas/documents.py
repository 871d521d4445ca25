"""From the bytes of a request to plain values, which the schemas then check."""

import json
from typing import Any

from pydantic_core import from_json

from cotenant.errors import InputError

# Longer than any number that a field takes, and far below the length that Python refuses to convert.
_LONGEST_INTEGER = 40


def read_document(content: bytes) -> Any:
    """JSON in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark. Raises `InputError`."""
    try:
        return from_json(content)  # `json` alone adds 9% to a cached prediction
    except ValueError:
        return _read_unusual(content)


def _read_unusual(content: bytes) -> Any:
    """Integers are cut short, so that one of thousands of digits is refused by its field."""
    try:
        return json.loads(content, parse_int=lambda digits: int(digits[:_LONGEST_INTEGER]))
    except json.JSONDecodeError as error:
        problem = f"Invalid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        raise InputError(
            problem if error.doc.strip() else "Empty: a JSON object is expected.", type="json_invalid"
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(f"Invalid JSON: byte {error.start} is not UTF-8.", type="json_invalid") from None
    except RecursionError:
        raise too_deep() from None


def too_deep() -> InputError:
    return InputError("Invalid JSON: it is nested far deeper than any request.", type="json_invalid")
