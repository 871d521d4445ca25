"""`POST /place`."""

from fastapi import APIRouter

from cotenant.engine.engine import BundleEngine
from cotenant.placement.ranking import place
from cotenant.schemas.placement import Placement, PlaceRequest
from cotenant_service.rest.json_routes import add_json_route

router = APIRouter(tags=["placement"])

_JOB = {"id": "new", "model": "resnet50", "batch_size": 64, "remaining_steps": 20_000}
_RESIDENT = {"id": "old", "model": "bert-base", "batch_size": 16, "seq_len": 128, "remaining_steps": 5000}
_DEVICES = [{"id": "idle", "gpu": "Tesla T4"}, {"id": "busy", "gpu": "a100-sxm4-40gb", "jobs": [_RESIDENT]}]


def _place(engine: BundleEngine, request: PlaceRequest) -> object:
    return place(engine, request) | {"bundle_version": engine.version}


add_json_route(
    router,
    "/place",
    _place,
    request=PlaceRequest,
    reply=Placement,
    summary="Rank GPUs for a new job",
    examples={"a slow idle card and a fast busy one": {"job": _JOB, "devices": _DEVICES}},
)
