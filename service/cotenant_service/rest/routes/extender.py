"""`POST /extender/filter` and `/extender/prioritize`, for kube-scheduler."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from fastapi import APIRouter
from prometheus_client import Counter
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from cotenant.engine.engine import Engine
from cotenant.schemas.base import parse
from cotenant.schemas.documents import read_document
from cotenant.schemas.request import Background
from cotenant_service.extender.cluster import Cluster
from cotenant_service.extender.pods import JOB_ANNOTATION
from cotenant_service.extender.verbs import FALLBACKS, Extender
from cotenant_service.extender.watch import start_watches
from cotenant_service.extender.wire import ExtenderArguments, FilterResult, HostScores
from cotenant_service.rest.bodies import json_response, read_body
from cotenant_service.rest.json_routes import add_endpoint
from cotenant_service.rest.service import Service, service_of
from cotenant_service.rest.settings.extender import ExtenderSettings

router = APIRouter(tags=["scheduler extender"])
logger = logging.getLogger(__name__)

FALLBACK_COUNT = Counter("cotenant_extender_fallbacks", "What the extender could not predict.", ["reason"])

_FIRST_LIST_WAIT_S = 3
# Without `nodeCacheCapable` the body holds every candidate node in full.
_BODY_LIMIT_MIB = 128
_EXAMPLE = {
    "Pod": {
        "metadata": {"name": "a", "annotations": {JOB_ANNOTATION: '{"model": "resnet50", "batch_size": 64}'}}
    },
    "NodeNames": ["node-1", "node-2"],
}
_extenders: WeakKeyDictionary[Service, Extender] = WeakKeyDictionary()


@asynccontextmanager
async def lifespan(service: Service) -> AsyncIterator[None]:
    settings, cluster = ExtenderSettings.load(), Cluster()
    assumed = Background(
        memory_mib=settings.unannotated_memory_mib, utilization_pct=settings.unannotated_utilization_pct
    )
    _extenders[service] = Extender(cluster, assumed, lambda reason: FALLBACK_COUNT.labels(reason).inc())
    watches = []
    if api := settings.api():
        for reason in FALLBACKS:
            FALLBACK_COUNT.labels(reason)
        if service.settings.workers > 1:
            logger.warning("Each worker knows only the pods that it has just placed itself. Use --workers 1.")
        if service.settings.token:
            logger.warning("kube-scheduler cannot send a token, so the extender will refuse its calls.")
        watches = start_watches(api, cluster)
    try:
        deadline_s = time.monotonic() + _FIRST_LIST_WAIT_S
        while watches and not cluster.is_current and time.monotonic() < deadline_s:
            await asyncio.sleep(0.02)
        yield
    finally:
        for watch in watches:
            watch.stop()


def _add_verb(
    verb: Callable[[Extender, Engine, ExtenderArguments], object], reply: type[BaseModel], summary: str
) -> None:
    def work(service: Service, body: bytes) -> Response:
        arguments = parse(ExtenderArguments, read_document(body))
        return json_response(verb(_extenders[service], service.engine, arguments))

    async def endpoint(http: Request) -> Response:
        service = service_of(http)
        limit_mib = max(service.settings.max_body_mib, _BODY_LIMIT_MIB if _extenders[service].watching else 0)
        return await service.run(work, service, await read_body(http, limit_mib=limit_mib))

    path, examples = f"/extender/{verb.__name__}", {"with nodeCacheCapable": _EXAMPLE}
    add_endpoint(
        router, path, endpoint, request=ExtenderArguments, reply=reply, summary=summary, examples=examples
    )


_add_verb(Extender.filter, FilterResult, "Refuse the nodes where the pod's job must not run")
_add_verb(Extender.prioritize, HostScores, "Score the nodes by the cost of the pod's job there")
