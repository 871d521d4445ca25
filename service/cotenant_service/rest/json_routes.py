"""Routes that take a JSON body. They check it themselves, so that errors are the same as in Python."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from cotenant.engine.engine import BundleEngine
from cotenant.schemas.base import SchemaT, parse
from cotenant.schemas.documents import read_document
from cotenant_service.rest.bodies import json_response, read_body
from cotenant_service.rest.openapi import BODY_REFUSALS, json_body
from cotenant_service.rest.service import service_of

Endpoint = Callable[[Request], Awaitable[Response]]

DIRECT: set[Endpoint] = set()
"""Endpoints that need nothing of FastAPI but its documentation. The gateway calls them itself."""


def add_json_route(
    router: APIRouter,
    path: str,
    answer: Callable[[BundleEngine, SchemaT], object],
    *,
    request: type[SchemaT],
    reply: type[BaseModel],
    summary: str,
    examples: Mapping[str, Any],
) -> None:
    """`POST path`. `answer` runs in a thread, and gives a `reply` or plain values in its form."""

    def work(engine: BundleEngine, body: bytes) -> bytes:
        result = answer(engine, parse(request, read_document(body)))
        return result if isinstance(result, bytes) else to_json(result)

    async def endpoint(http: Request) -> Response:
        service = service_of(http)
        body = await read_body(http)
        return json_response(await service.run(work, service.engine, body))

    add_endpoint(router, path, endpoint, request=request, reply=reply, summary=summary, examples=examples)


def add_endpoint(
    router: APIRouter,
    path: str,
    endpoint: Endpoint,
    *,
    request: type[BaseModel],
    reply: type[BaseModel],
    summary: str,
    examples: Mapping[str, Any],
) -> None:
    """For a route that reads its body, and chooses where to compute, itself."""
    DIRECT.add(endpoint)
    router.add_api_route(
        path,
        endpoint,
        methods=["POST"],
        operation_id=path.strip("/").replace("/", "_").replace("-", "_"),
        summary=summary,
        response_model=reply,
        responses=BODY_REFUSALS,
        openapi_extra=json_body(request, examples),
    )
