"""Cotenant predicts step time, memory and utilization of deep-learning jobs that share a GPU."""

from cotenant.errors import BundleError, CotenantError, InputError
from cotenant.graphs.graph import Graph
from cotenant.graphs.pytorch import capture
from cotenant.inference.predictor import Predictor
from cotenant.schemas.reply import Prediction
from cotenant.schemas.request import Job, PredictRequest

__all__ = [
    "BundleError",
    "CotenantError",
    "Graph",
    "InputError",
    "Job",
    "PredictRequest",
    "Prediction",
    "Predictor",
    "capture",
]
