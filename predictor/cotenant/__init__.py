"""Cotenant predicts step time, memory and utilization of deep-learning jobs that share a GPU."""

from cotenant.client import Client, ServiceError
from cotenant.errors import BundleError, CotenantError, InputError
from cotenant.graphs.graph import Graph
from cotenant.graphs.pytorch import capture
from cotenant.predictor import Predictor
from cotenant.recording import record
from cotenant.schemas.batch import BatchPrediction, BatchRequest, Refusal
from cotenant.schemas.largest_batch import MaxBatchSize, MaxBatchSizeRequest
from cotenant.schemas.placement import Placement, PlaceRequest
from cotenant.schemas.reply import Prediction
from cotenant.schemas.request import Job, PredictRequest
from cotenant.schemas.scaling import ScaleRequest, Scaling

__all__ = [
    "BatchPrediction",
    "BatchRequest",
    "BundleError",
    "Client",
    "CotenantError",
    "Graph",
    "InputError",
    "Job",
    "MaxBatchSize",
    "MaxBatchSizeRequest",
    "PlaceRequest",
    "Placement",
    "PredictRequest",
    "Prediction",
    "Predictor",
    "Refusal",
    "ScaleRequest",
    "Scaling",
    "ServiceError",
    "capture",
    "record",
]
