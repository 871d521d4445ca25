"""What every request passes: its id, the token, the limit on work in flight, errors, metrics and the log."""

import hmac
import logging
import random
import re
import time
from collections.abc import Collection, Mapping

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cotenant_service.rest import metrics
from cotenant_service.rest.errors import HttpError, as_http_error, busy
from cotenant_service.rest.json_routes import Endpoint
from cotenant_service.rest.logs import Log
from cotenant_service.rest.service import SCOPE_KEY, Service

HEALTH_CHECKS = frozenset({"/healthz", "/readyz"})
# An overloaded service is when its metrics are wanted most.
_NEVER_SHED = HEALTH_CHECKS | {"/metrics"}
_REQUEST_ID = re.compile(rb"[\w.:/+=-]{1,128}")
_LONGEST_LOGGED_PATH = 200


class Gateway:
    """Plain ASGI around the FastAPI application, whose own layers would cost as much as a prediction."""

    def __init__(
        self,
        app: ASGIApp,
        service: Service,
        *,
        paths: Collection[str],
        direct: Mapping[str, Endpoint],
        log: Log | None,
    ) -> None:
        self.service = service
        self._app, self._paths, self._direct, self._log = app, frozenset(paths), direct, log
        token = service.settings.token
        self._token = token.get_secret_value().encode() if token else None
        self._log_level = logging.getLevelNamesMapping()[service.settings.log_level.upper()]
        self._in_flight = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.perf_counter()
        scope[SCOPE_KEY] = self.service
        path, headers = scope["path"], dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not request_id or not _REQUEST_ID.fullmatch(request_id):
            request_id = b"%016x" % random.getrandbits(64)
        status, cause = 0, None

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id)]
            await send(message)

        counted = path not in _NEVER_SHED
        self._in_flight += counted
        try:
            if self._token and path not in HEALTH_CHECKS:
                _check_token(headers.get(b"authorization", b""), self._token)
            if counted and self._in_flight > self.service.settings.max_in_flight:
                raise busy(f"The service has {self.service.settings.max_in_flight} requests in hand.")
            if scope["method"] == "POST" and (endpoint := self._direct.get(path)):
                await (await endpoint(Request(scope, receive)))(scope, receive, send_with_id)
            else:
                await self._app(scope, receive, send_with_id)
        except Exception as error:
            refusal = as_http_error(error, path=path, paths=self._paths, request_id=request_id.decode())
            cause = refusal.detail[0]["type"]
            if not status:
                await refusal.response()(scope, receive, send_with_id)
        finally:
            self._in_flight -= counted
        self._record(scope, request_id, status, cause, time.perf_counter() - began)
        return None

    def _record(self, scope: Scope, request_id: bytes, status: int, cause: str | None, took_s: float) -> None:
        path = scope["path"]
        route = path if path in self._paths else "other"
        metrics.series(metrics.REQUESTS, route, status).inc()
        metrics.series(metrics.LATENCY, route).observe(took_s)
        self.service.bundle.cache_counter.update()
        if cause:
            metrics.series(metrics.ERRORS, cause).inc()
            level, name = (logging.ERROR, "error") if status == 500 else (logging.WARNING, "warning")
        else:
            level, name = (logging.DEBUG, "debug") if path in _NEVER_SHED else (logging.INFO, "info")
        if self._log and level >= self._log_level:
            fields = {
                "request_id": request_id.decode(),
                "method": scope["method"],
                "path": path[:_LONGEST_LOGGED_PATH],
                "status": status,
                "duration_ms": int(took_s * 1e6) / 1000,
            }
            if cause:
                fields["cause"] = cause
            self._log.add((time.time(), name, "request", fields))


def _check_token(authorization: bytes, token: bytes) -> None:
    scheme, _, given = authorization.partition(b" ")
    if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token):
        raise HttpError(
            401,
            "The token is wrong." if given else "Send the token, as `Authorization: Bearer TOKEN`.",
            type="unauthorized",
            loc=["header", "authorization"],
            headers={"WWW-Authenticate": "Bearer"},
        )
