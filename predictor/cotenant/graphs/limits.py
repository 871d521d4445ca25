"""How large a model's file may be. `docs/graph-format.md` and `docs/onnx.md` state the same figures."""

from cotenant.errors import InputError

MAX_GRAPH_FILE_BYTES = 64 * 2**20
"""After decompression."""
MAX_ONNX_FILE_BYTES = 2 * 2**30
"""Protobuf's own limit; larger models keep their weights in another file."""
MAX_ONNX_STRUCTURE_BYTES = 256 * 2**20
"""What is left of an ONNX file without its weights and comments."""
MAX_ONNX_FIELDS = 8_000_000
MAX_ONNX_FIELDS_IN_MESSAGE = 1_000_000
MAX_ONNX_NODES = 250_000
"""After local functions are expanded."""
MAX_ONNX_INPUTS = 2_000
MAX_NESTING = 16
"""Of subgraphs, and of calls to local functions."""

MAX_NODES = 250_000
MAX_TENSORS = 750_000
MAX_LINKS = 2_000_000
"""The inputs and outputs of all nodes together."""
MAX_RANK = 16
MAX_LENGTH = 2**40
"""Of one axis."""
MAX_ELEMENTS = 2**56
"""Of one tensor, for one sample at the graph's own sizes."""
MAX_VARIABLE_SHAPES = 10_000
"""Different products of variable dimensions. The cost rules keep one term for each."""


def check_limit(count: float, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"The model is too large: it has more than {limit:,} {what}.", type="too_large")


def check_file_size(size_bytes: int, limit_bytes: int, what: str) -> None:
    if size_bytes > limit_bytes:
        raise InputError(
            f"{what} is larger than the limit of {limit_bytes // 2**20:,} MiB.", type="too_large"
        )
