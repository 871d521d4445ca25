"""Skimming an ONNX file before protobuf parses it.

The weights are stepped over, so a file of gigabytes costs no more than its structure. Fields are counted,
because two bytes of protobuf can become two hundred in memory.
"""

import math
from functools import cache
from typing import Any

import onnx

from cotenant.graphs import limits
from cotenant.graphs.onnx.model import SMALL, invalid
from cotenant.graphs.unpacking import Content

# Without `external_data`, nothing later can learn a path that the file names.
_DROPPED = {"doc_string", "external_data", "training_info", "quantization_annotation", "string_data"}
_DROPPED_METADATA = (b"pkg.torch.onnx.stack_trace", b"pkg.torch.onnx.class_hierarchy")
_FIXED_WIDTH_DATA = {"raw_data", "float_data", "double_data"}
_DOC_STRING = onnx.TensorProto.DOC_STRING_FIELD_NUMBER
_VARINT, _LENGTH_PREFIXED, _WIDTHS = 0, 2, {1: 8, 5: 4}
_TRUNCATED = "it is truncated or damaged"


def skim(content: Content) -> bytes:
    """The same model without comments or large data. In their place, `doc_string` holds the data's offset."""
    return _Skimmer(content).message(0, len(content), onnx.ModelProto.DESCRIPTOR, 0)


@cache
def _fields_of(descriptor: Any) -> dict[int, tuple[str, Any]]:
    return {
        each.number: (each.name, each.message_type) for each in descriptor.fields if each.name not in _DROPPED
    }


def _varint(number: int) -> bytes:
    groups = bytearray()
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    groups.append(number)
    return bytes(groups)


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | _LENGTH_PREFIXED) + _varint(len(payload)) + payload


class _Skimmer:
    def __init__(self, content: Content) -> None:
        self.content = content
        self.fields = self.nodes = self.kept_bytes = 0

    def message(self, start: int, end: int, descriptor: Any, depth: int) -> bytes:
        # A subgraph is three messages deep: node, attribute, graph.
        if depth > 3 * limits.MAX_NESTING + 8:
            raise invalid(f"it is nested too deeply; the limit is {limits.MAX_NESTING} levels of subgraphs")
        known = _fields_of(descriptor)
        pieces = []
        for number, first, payload, last in self._split(start, end, known):
            name, inner = known[number]
            if payload < 0:
                pass
            elif name == "metadata_props":
                if self.content[payload + 2 : payload + 40].startswith(_DROPPED_METADATA):
                    continue
            elif name == "type" and last - payload < 64:
                self.fields += (last - payload) // 8
            elif inner is not None:
                self.fields += 2
                pieces.append(_field(number, self.message(payload, last, inner, depth + 1)))
                continue
            elif name.endswith("_data") and last - payload > 10 * SMALL:
                if name in _FIXED_WIDTH_DATA:
                    pieces.append(_field(_DOC_STRING, f"{payload}:{last}".encode()))
                continue
            elif name in ("ints", "dims", "floats"):
                self.fields += last - payload
            self.kept_bytes += last - first
            if self.kept_bytes > limits.MAX_ONNX_STRUCTURE_BYTES:
                limits.check_file_size(
                    self.kept_bytes, limits.MAX_ONNX_STRUCTURE_BYTES, "Without its weights, the ONNX file"
                )
            pieces.append(self.content[first:last])
        return b"".join(pieces)

    def _split(self, at: int, end: int, known: dict[int, tuple[str, Any]]) -> list[tuple[int, int, int, int]]:
        """Each known field's number, start, start of payload (-1 for a number) and end."""
        found = []
        most = min(limits.MAX_ONNX_FIELDS, self.fields + limits.MAX_ONNX_FIELDS_IN_MESSAGE)
        while at < end:
            first, payload = at, -1
            key, at = self._read_varint(at, end)
            number, wire_type = key >> 3, key & 7
            if wire_type == _LENGTH_PREFIXED:
                length, payload = self._read_varint(at, end)
                at = payload + length
            elif wire_type == _VARINT:
                at = self._read_varint(at, end)[1]
            elif wire_type in _WIDTHS:
                at += _WIDTHS[wire_type]
            else:
                raise invalid(_TRUNCATED)
            if at > end or not number:
                raise invalid(_TRUNCATED)
            self.fields += 1
            if number in known:
                found.append((number, first, payload, at))
                self.nodes += known[number][0] == "node"
            if self.fields > most or self.nodes > limits.MAX_ONNX_NODES:
                limits.check_limit(self.nodes, limits.MAX_ONNX_NODES, "ONNX nodes")
                limits.check_limit(self.fields, limits.MAX_ONNX_FIELDS, "protobuf fields")
                limits.check_limit(math.inf, limits.MAX_ONNX_FIELDS_IN_MESSAGE, "fields in one message")
        return found

    def _read_varint(self, at: int, end: int) -> tuple[int, int]:
        number = shift = 0
        while at < end and shift < 70:
            byte = self.content[at]
            at += 1
            if byte < 0x80:
                return number | byte << shift, at
            number |= (byte & 0x7F) << shift
            shift += 7
        raise invalid(_TRUNCATED)
