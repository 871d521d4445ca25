"""The one place where an error becomes a reply."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from cotenant.errors import ErrorDetail, InputError, Location, quoted, suggestion

logger = logging.getLogger(__name__)

_STATUS_OF_TYPE = {"too_large": 413, "store_full": 413}
_LONGEST_NAME = 200


class HttpError(Exception):
    """A refusal with a status of its own. An `InputError` needs no wrapping: it is a 422 inside `body`."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        type: str,
        loc: Location = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers
        self.detail: list[ErrorDetail] = [{"loc": list(loc), "msg": message, "type": type}]

    @classmethod
    def of(cls, status: int, detail: list[ErrorDetail]) -> "HttpError":
        error = cls(status, detail[0]["msg"], type=detail[0]["type"])
        error.detail = detail
        return error


# FastAPI has handlers of its own for some of these, and takes one for `Exception` as the last resort only.
HANDLED_ERRORS = (HttpError, InputError, HTTPException, RequestValidationError, ClientDisconnect, Exception)


def busy(message: str, *, type: str = "overloaded") -> HttpError:
    return HttpError(503, f"{message} Try again shortly.", type=type, headers={"Retry-After": "1"})


async def error_response(request: Request, error: Exception) -> Response:
    """Also leaves the error's type in `request.state.cause`, for the metrics and the log."""
    refusal = _as_http_error(request, error)
    request.state.cause = refusal.detail[0]["type"]
    # ASCII, because a message may quote half a surrogate pair, which UTF-8 cannot hold.
    content = json.dumps({"detail": [_short(problem) for problem in refusal.detail]}, separators=(",", ":"))
    return Response(content, refusal.status, refusal.headers, "application/json")


def _as_http_error(request: Request, error: Exception) -> HttpError:
    path, request_id = request.scope["path"], request.state.request_id
    if isinstance(error, HttpError):
        return error
    if isinstance(error, InputError):
        return HttpError.of(_STATUS_OF_TYPE.get(error.detail[0]["type"], 422), error.within("body").detail)
    if isinstance(error, RequestValidationError):
        problems = list(error.errors())[:20]
        return HttpError.of(
            422, [{"loc": list(p["loc"]), "msg": p["msg"], "type": p["type"]} for p in problems]
        )
    if isinstance(error, ClientDisconnect):
        return HttpError(400, "The connection closed before the body ended.", type="disconnect", loc=["body"])
    if isinstance(error, HTTPException) and error.status_code == 404:
        nearest = suggestion(path, request.app.state.paths)
        message = f"There is no route {quoted(path)}.{nearest} /openapi.json lists them."
        return HttpError(404, message, type="not_found", loc=["path"])
    if isinstance(error, HTTPException) and error.status_code == 405:
        message = f"{path} takes {(error.headers or {}).get('Allow', 'another method')}."
        return HttpError(405, message, type="method_not_allowed", loc=["method"], headers=error.headers)
    if isinstance(error, HTTPException):
        return HttpError(error.status_code, str(error.detail), type="http_error", headers=error.headers)
    logger.error("A request failed.", exc_info=error, extra={"fields": {"request_id": request_id}})
    return HttpError(500, f"The service failed. Its log has request {request_id}.", type="internal_error")


def _short(problem: ErrorDetail) -> dict[str, Any]:
    """An unknown field's name is the caller's own text, of any length."""
    return {**problem, "loc": [p[:_LONGEST_NAME] if isinstance(p, str) else p for p in problem["loc"]]}
