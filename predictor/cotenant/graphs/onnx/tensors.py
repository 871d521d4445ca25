"""The types and the few values that are read from an ONNX file's tensors."""

import math
from contextlib import suppress

import numpy as np
import onnx
from onnx import TensorProto

from cotenant.errors import quoted
from cotenant.graphs import limits
from cotenant.graphs.graph import DType
from cotenant.graphs.onnx.model import MALFORMED, SMALL, Array, Declared, Stored, invalid

_SAMPLE = 64
# What a `SMALL` tensor can take in the file.
_SMALL_BYTES = 10 * SMALL
# Every floating-point type is `float`: the request's precision decides, not the file's.
_DTYPES: dict[int, DType] = {
    TensorProto.BOOL: "bool",
    **dict.fromkeys((TensorProto.INT64, TensorProto.UINT64, TensorProto.STRING), "int64"),
    **dict.fromkeys((TensorProto.INT32, TensorProto.UINT32, TensorProto.INT16, TensorProto.UINT16), "int32"),
    **dict.fromkeys((TensorProto.INT8, TensorProto.UINT8, TensorProto.INT4, TensorProto.UINT4), "int8"),
}


def dtype_of(element_type: int) -> DType:
    return _DTYPES.get(element_type, "float")


def as_dtype(data: Array, dtype: DType) -> Array:
    """Shape arithmetic needs only three types."""
    with np.errstate(all="ignore"):
        return data.astype({"float": np.float64, "bool": np.bool_}.get(dtype, np.int64), copy=False)


def declared(info: onnx.ValueInfoProto) -> Declared:
    tensor = info.type.tensor_type
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    if not tensor.HasField("shape"):
        return Declared(None, dtype)
    # Some exporters write -1 or 0 for an axis of any length.
    return Declared(
        tuple(d.dim_value if d.dim_value > 0 else d.dim_param or None for d in tensor.shape.dim), dtype
    )


def stored(name: str, tensor: TensorProto, *, initializer: bool = False) -> Stored:
    shape, dtype = tuple(tensor.dims), dtype_of(tensor.data_type)
    if len(shape) > limits.MAX_RANK or not all(0 <= length <= limits.MAX_LENGTH for length in shape):
        raise invalid(f"the tensor {quoted(name)} has the shape {quoted(list(shape))}")
    data = head = None
    diagonal = b""
    # Values that cannot be read are treated like those in an absent weights file.
    with suppress(*MALFORMED):
        if tensor.data_location != TensorProto.EXTERNAL and tensor.data_type != TensorProto.STRING:
            flat = _values(tensor, math.prod(shape))
            head = as_dtype(flat[:_SAMPLE].copy(), dtype)
            if flat.size <= SMALL:
                data = as_dtype(flat.copy(), dtype).reshape(shape)
            if len(shape) == 2:
                diagonal = flat.reshape(shape).diagonal()[:_SAMPLE].tobytes()
    return Stored(name, shape, dtype, data, head, diagonal, initializer)


def _values(tensor: TensorProto, count: int) -> Array:
    """A large tensor's values count only if each takes whole bytes, the same number for all."""
    if len(raw := tensor.raw_data) > _SMALL_BYTES:
        return np.frombuffer(raw, onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)).reshape(count)
    is_listed = tensor.float_data or tensor.double_data
    if not is_listed and (count > _SMALL_BYTES or (count > SMALL and _varint_bytes(tensor) > _SMALL_BYTES)):
        raise ValueError("no values")
    return onnx.numpy_helper.to_array(tensor).reshape(count)


def _varint_bytes(tensor: TensorProto) -> int:
    numbers = tensor.int32_data or tensor.int64_data or tensor.uint64_data
    return sum(10 if number < 0 else (number.bit_length() + 6) // 7 or 1 for number in numbers)


def literal(name: str, values: object) -> Stored:
    """A constant given as numbers in an attribute."""
    data = np.array(values)
    dtype: DType = "float" if data.dtype.kind == "f" else "int64"
    known = data.size <= SMALL and data.dtype.kind in "fi"
    return Stored(name, data.shape, dtype, as_dtype(data, dtype) if known else None)
