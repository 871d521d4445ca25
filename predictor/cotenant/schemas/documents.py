"""From the bytes of a request to plain values, which the schemas then check."""

import json
from typing import Any

from pydantic_core import from_json

from cotenant.errors import InputError

# Longer than any number that a field takes, and far below the length that Python refuses to convert.
_LONGEST_INTEGER = 40


def read_document(content: bytes) -> Any:
    """Raises `InputError` for anything that is not JSON."""
    try:
        return from_json(content)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise _too_deep() from None
    # The quick parser also stops at a byte-order mark, UTF-16, half a surrogate pair and a huge integer.
    # This one reads them, so that the request is either answered or refused by the name of a field.
    try:
        return json.loads(content, parse_int=_integer)
    except json.JSONDecodeError as error:
        problem = f"Invalid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        raise InputError(
            problem if error.doc.strip() else "Empty: a JSON object is expected.", type="json_invalid"
        ) from None
    except UnicodeDecodeError as error:
        raise InputError(f"Invalid JSON: byte {error.start} is not UTF-8.", type="json_invalid") from None
    except RecursionError:
        raise _too_deep() from None


def _integer(digits: str) -> int:
    return int(digits[:_LONGEST_INTEGER])


def _too_deep() -> InputError:
    return InputError("Invalid JSON: it is nested far deeper than any request.", type="json_invalid")
