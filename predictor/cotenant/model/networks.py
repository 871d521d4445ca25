"""The two networks, run by onnxruntime."""

import os
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from cotenant.errors import BundleError

Array = NDArray[np.float32] | NDArray[np.int64]
Network = Callable[..., Sequence[NDArray[np.float32]]]

OPERATOR_INPUTS = ("nodes", "edge_index", "edges", "context")
OPERATOR_OUTPUTS = ("corrections", "embeddings")
JOB_INPUTS = ("jobs", "edge_index")
JOB_OUTPUTS = ("corrections",)
EMBEDDING_WIDTH = 16


class OnnxNetwork:
    def __init__(self, content: bytes, inputs: Sequence[str]) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read on import
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # The networks are small: threads cost more than they save, and callers bring their own.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        # Both keep memory for every input size that they have seen.
        options.enable_mem_pattern = options.enable_cpu_mem_arena = False
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise BundleError(f"A network of the bundle cannot be loaded: {error}") from None
        self._inputs = inputs
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, *arrays: Array) -> list[NDArray[np.float32]]:
        outputs: list[NDArray[np.float32]]
        outputs = self._session.run(self._outputs, dict(zip(self._inputs, arrays, strict=True)))
        return outputs
