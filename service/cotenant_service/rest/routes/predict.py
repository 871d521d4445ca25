"""`POST /predict`, `/predict/batch` and `/max-batch-size`."""

import json

from fastapi import APIRouter
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from cotenant.engine.batch import batch_results
from cotenant.engine.engine import BundleEngine
from cotenant.engine.largest_batch import max_batch_size
from cotenant.engine.replies import Document
from cotenant.schemas.base import parse
from cotenant.schemas.batch import BatchPrediction, BatchRequest
from cotenant.schemas.documents import read_document
from cotenant.schemas.largest_batch import MaxBatchSize, MaxBatchSizeRequest
from cotenant.schemas.reply import Prediction
from cotenant.schemas.request import PredictRequest
from cotenant_service.rest import metrics
from cotenant_service.rest.bodies import json_response, read_body
from cotenant_service.rest.json_routes import add_endpoint, add_json_route
from cotenant_service.rest.service import service_of

router = APIRouter(tags=["predictions"])

_LARGEST_BODY_ON_THE_LOOP_BYTES = 16_384
_GPU = "NVIDIA A100-SXM4-40GB"
_RESNET = {
    "id": "a",
    "model": "resnet50",
    "batch_size": 64,
    "precision": "amp_fp16",
    "optimizer": "sgd_momentum",
}
_BERT = {"id": "b", "model": "bert-base", "batch_size": 16, "seq_len": 128}
_MEASURED = {"solo": {"step_time_ms": 95, "memory_mib": 5200, "utilization_pct": 88}}
_BACKGROUND = {"memory_mib": 4000, "utilization_pct": 30}


async def _predict(http: Request) -> Response:
    service = service_of(http)
    body = await read_body(http)
    request = (
        _parse(body) if len(body) <= _LARGEST_BODY_ON_THE_LOOP_BYTES else await service.run(_parse, body)
    )
    reply = await service.predictions.predict(service.engine, request)
    metrics.count_results([reply])
    return json_response(reply)


def _parse(body: bytes) -> PredictRequest:
    return parse(PredictRequest, read_document(body))


def _predict_batch(engine: BundleEngine, batch: BatchRequest) -> bytes:
    """Encoded a part at a time, since no other thread runs during one call of the encoder."""
    parts = []
    for results in batch_results(engine, batch.requests, within=["body"]):
        metrics.count_results(results)
        try:
            parts.append(to_json(results)[1:-1])
        except ValueError:  # a refusal quotes half a surrogate pair
            parts.append(json.dumps(results).encode()[1:-1])
    return b'{"results":[%b]}' % b",".join(parts)


def _max_batch_size(engine: BundleEngine, request: MaxBatchSizeRequest) -> Document:
    reply = max_batch_size(engine, request)
    metrics.count_results([reply["prediction"]])
    return reply


add_endpoint(
    router,
    "/predict",
    _predict,
    request=PredictRequest,
    reply=Prediction,
    summary="How these jobs run when they share this GPU",
    examples={
        "two jobs": {"gpu": _GPU, "sharing": "time_slice", "jobs": [_RESNET, _BERT | _MEASURED]},
        "one job beside unknown load": {"gpu": "Tesla T4", "background": _BACKGROUND, "jobs": [_RESNET]},
    },
)
add_json_route(
    router,
    "/predict/batch",
    _predict_batch,
    request=BatchRequest,
    reply=BatchPrediction,
    summary="Many predictions at once",
    examples={"two GPUs": {"requests": [{"gpu": gpu, "jobs": [_RESNET, _BERT]} for gpu in (_GPU, "L40S")]}},
)
add_json_route(
    router,
    "/max-batch-size",
    _max_batch_size,
    request=MaxBatchSizeRequest,
    reply=MaxBatchSize,
    summary="The largest batch of one job that fits beside its neighbours",
    examples={"beside one job": {"gpu": _GPU, "job": {"model": "resnet50"}, "jobs": [_BERT]}},
)
