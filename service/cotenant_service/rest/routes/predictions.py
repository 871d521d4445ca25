"""`POST /predict`, `/predict/batch` and `/max-batch-size`."""

from fastapi import APIRouter, Request, Response

from cotenant.engine.batch import batch_results
from cotenant.engine.engine import BundleEngine
from cotenant.engine.largest_batch import max_batch_size as largest_batch
from cotenant.engine.replies import Document
from cotenant.schemas.base import parse
from cotenant.schemas.batch import BatchPrediction, BatchRequest
from cotenant.schemas.documents import read_document
from cotenant.schemas.largest_batch import MaxBatchSize, MaxBatchSizeRequest
from cotenant.schemas.reply import Prediction
from cotenant.schemas.request import PredictRequest
from cotenant_service.rest import metrics
from cotenant_service.rest.bodies import answer_in_thread, encode, json_response, read_body
from cotenant_service.rest.openapi import json_operation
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
_PREDICT_EXAMPLES = {
    "two jobs": {"gpu": _GPU, "sharing": "time_slice", "jobs": [_RESNET, _BERT | _MEASURED]},
    "one job beside unknown load": {"gpu": "Tesla T4", "background": _BACKGROUND, "jobs": [_RESNET]},
}
_BATCH_EXAMPLES = {
    "two GPUs": {"requests": [{"gpu": gpu, "jobs": [_RESNET, _BERT]} for gpu in (_GPU, "L40S")]}
}
_SIZING_EXAMPLES = {"beside one job": {"gpu": _GPU, "job": {"model": "resnet50"}, "jobs": [_BERT]}}


@router.post(
    "/predict",
    summary="How these jobs run when they share this GPU",
    **json_operation(PredictRequest, Prediction, _PREDICT_EXAMPLES),
)
async def predict(http: Request) -> Response:
    service = service_of(http)
    body = await read_body(http)
    is_small = len(body) <= _LARGEST_BODY_ON_THE_LOOP_BYTES
    request = _parse(body) if is_small else await service.run(_parse, body)
    reply = await service.batcher.predict(service.engine, request)
    metrics.count_results([reply])
    return json_response(reply)


@router.post(
    "/predict/batch",
    summary="Many predictions at once",
    **json_operation(BatchRequest, BatchPrediction, _BATCH_EXAMPLES),
)
async def predict_batch(http: Request) -> Response:
    return await answer_in_thread(http, BatchRequest, _predict_batch)


@router.post(
    "/max-batch-size",
    summary="The largest batch of one job that fits beside its neighbours",
    **json_operation(MaxBatchSizeRequest, MaxBatchSize, _SIZING_EXAMPLES),
)
async def max_batch_size(http: Request) -> Response:
    return await answer_in_thread(http, MaxBatchSizeRequest, _max_batch_size)


def _parse(body: bytes) -> PredictRequest:
    return parse(PredictRequest, read_document(body))


def _predict_batch(engine: BundleEngine, batch: BatchRequest) -> bytes:
    """Encoded a part at a time, since no other thread runs during one call of the encoder."""
    parts = []
    for results in batch_results(engine, batch.requests, within=["body"]):
        metrics.count_results(results)
        parts.append(encode(results)[1:-1])
    return b'{"results":[%b]}' % b",".join(parts)


def _max_batch_size(engine: BundleEngine, request: MaxBatchSizeRequest) -> Document:
    reply = largest_batch(engine, request)
    metrics.count_results([reply["prediction"]])
    return reply
