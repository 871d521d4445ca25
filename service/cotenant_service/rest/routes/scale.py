"""`POST /scale`."""

from fastapi import APIRouter

from cotenant.engine.engine import BundleEngine
from cotenant.scaling.advice import scale
from cotenant.schemas.scaling import ScaleRequest, Scaling
from cotenant_service.rest.json_routes import add_json_route

router = APIRouter(tags=["placement"])

_THROUGHPUT = {
    "gpu": "Tesla T4",
    "interconnect": {"intra_node": "pcie3", "inter_node": "aws_g4dn"},
    "job": {"model": "resnet50", "batch_size": 64, "precision": "amp_fp16", "optimizer": "sgd_momentum"},
    "placements": [[1], [4], [4, 4]],
}
_GOODPUT = {**_THROUGHPUT, "gradient_noise_scale": 3000, "initial_batch_size": 256}
_OBSERVED = {**_GOODPUT, "observations": [{"placement": [2], "batch_size": 64, "step_time_ms": 310}]}


def _scale(engine: BundleEngine, request: ScaleRequest) -> Scaling:
    return scale(engine, request, engine.version)


add_json_route(
    router,
    "/scale",
    _scale,
    request=ScaleRequest,
    reply=Scaling,
    summary="Choose a multi-GPU job's batch size at each placement",
    examples={"throughput": _THROUGHPUT, "goodput": _GOODPUT, "goodput, with an observed step": _OBSERVED},
)
