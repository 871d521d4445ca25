"""Which stored tensors are parameters, and which of them are one and the same.

Exporters transpose weights ahead of time, store equal ones once, and store tied ones twice.
"""

import re
from collections.abc import Hashable

import numpy as np

from cotenant.graphs.graph import Role
from cotenant.graphs.onnx import kinds
from cotenant.graphs.onnx.model import SMALL, Lengths, Model, ShapedNode, Stored, Value
from cotenant.graphs.onnx.provenance import is_anonymous, placeholder

_REARRANGES = (*kinds.RESHAPES, "Transpose", "QuantizeLinear", "DequantizeLinear")
_LONGEST_CHAIN = 8
_BUFFER_NAME = re.compile(
    r"(^|[._/])(running_\w+|mean|std|var|\w*mask\w*|tril|inv_freq|(cos|sin|freqs)(_\w+)?|pe|pos_table|anchors?)$"
)
# The newer exporter merges equal tensors up to this size.
_MERGED_ELEMENTS = 1024


def is_python_number(stored: Stored, model: Model) -> bool:
    """Whether it stands for a number, or a list of whole numbers, in the model's code."""
    if stored.dtype != "float":
        return len(stored.shape) <= 1 and sum(stored.shape) <= SMALL
    if any(length > 1 for length in stored.shape):
        return False
    return not (stored.initializer and model.from_pytorch and _is_module_tensor(stored.name, model))


def _is_module_tensor(name: str, model: Model) -> bool:
    if model.roles:
        return name in model.roles or bool(model.folded_from.get(name))
    return not is_anonymous(name) or name.startswith("onnx::PRelu")


def stored_source(value: Value) -> Value | None:
    """The stored tensor of which this is only a rearrangement."""
    for _ in range(_LONGEST_CHAIN):
        if value.stored or not (node := value.made_by(*_REARRANGES)):
            break
        value = node[0]
    return value if value.stored else None


class Weights:
    """Gives one `Value` for each parameter or buffer of the original model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.roles: dict[Value, Role] = {}
        self._known: dict[Hashable, Value] = {}
        self._matrices = {
            (each.shape, each.diagonal): each
            for each in model.stored.values()
            if each.initializer and not is_anonymous(each.name) and len(set(each.diagonal)) > 4
        }

    def new(self, key: Hashable, shape: Lengths, role: Role, like: Value | None = None) -> Value:
        if key not in self._known:
            dtype = like.dtype if like and role == "buffer" else "float"
            self._known[key] = Value("", shape, dtype)
            self.roles[self._known[key]] = role
        value = self._known[key]
        if role == "parameter":
            self.roles[value] = role
        return value

    def as_weight(self, value: Value, node: ShapedNode, position: int) -> Value | None:
        """What a layer is given as its weight, if that is stored."""
        source = stored_source(value)
        if source is None or source.stored is None:
            return self._regrouped(value) if node.op.kind in kinds.RECURRENT else None
        stored = source.stored
        # PyTorch writes its parameters as initializers, and nothing else as one under a buffer's name.
        is_buffer = self._listed_role(stored) == "buffer" or (
            self.model.from_pytorch and not stored.initializer
        )
        if len(stored.shape) == 2 and is_anonymous(stored.name):
            stored = self._matrices.get((stored.shape[::-1], stored.diagonal), stored)
        key = self._key(source.name if stored is source.stored else stored.name, stored, node, position)
        shape = stored.shape if len(stored.shape) == len(value.shape) == 2 else value.shape
        return self.new(
            (key, shape if len(shape) > 2 else None), shape, "buffer" if is_buffer else "parameter"
        )

    def as_operand(self, value: Value, stored: Stored, node: ShapedNode, position: int) -> Value:
        """A stored tensor that is not a layer's weight: a position table, a scale, a mask."""
        is_statistic = node.op.kind == "BatchNormalization"
        role: Role = "parameter" if not is_statistic and self._is_trained(value.name, stored) else "buffer"
        key = self._key(value.name, stored, node, position)
        shape = value.shape if len(value.shape) > 2 else None
        return self.new(
            (key, shape, is_statistic) if is_statistic else (key, shape), value.shape, role, value
        )

    def _regrouped(self, value: Value) -> Value | None:
        """A recurrent layer's weights, which the file slices and joins into ONNX's order of gates."""
        names, pending = set(), [value]
        for _ in range(200):
            if not pending or value.from_input:
                break
            part = pending.pop()
            if part.stored and not part.host:
                names.add(part.name)
            elif part.node and not part.host:
                pending += part.node.inputs
        return self.new((frozenset(names), value.shape), value.shape, "parameter") if names else None

    def _sources(self, stored: Stored) -> list[str]:
        """The module's own tensors that it was computed from."""
        names = (stored.name, *self.model.folded_from.get(stored.name, ()))
        return [name for name in names if name in self.model.roles]

    def _listed_role(self, stored: Stored) -> str | None:
        roles = {self.model.roles[name] for name in self._sources(stored)}
        return "parameter" if "parameter" in roles else "buffer" if roles else None

    def _is_trained(self, name: str, stored: Stored) -> bool:
        if stored.dtype != "float" or (self.model.from_pytorch and not stored.initializer):
            return False
        if self.model.roles:
            return self._listed_role(stored) == "parameter"
        if _BUFFER_NAME.search(name[-100:].lower()):
            return False
        is_vector = sum(length > 1 for length in stored.shape) <= 1
        head = stored.head
        if head is not None and not (np.abs(head) < 1e4).all():
            return False
        if self.model.from_pytorch and not is_anonymous(name):
            # GPT-2 calls its causal mask `bias`.
            return not (name.endswith(".bias") and len(stored.shape) == 4 and not is_vector)
        if head is None:
            return is_vector or not self.model.from_pytorch
        # Masks and tables of sines start with repeated values, and trained weights do not.
        return is_vector or len(np.unique(head)) > 0.75 * len(head)

    def _key(self, name: str, stored: Stored, node: ShapedNode, position: int) -> Hashable:
        provenance = node.op.provenance
        if not self.model.from_pytorch:
            return stored.name
        if self.model.roles:
            own = self._sources(stored)
            merged = np.prod(stored.shape, dtype=float) <= _MERGED_ELEMENTS and provenance.parameters
            if merged and provenance.parameters.isdisjoint(map(placeholder, own)):
                return stored.name, provenance.parameters, position
            is_whole = len(own) == 1 and node.op.kind in ("MatMul", "Gemm", "Add", "Gather")
            return (own[0], np.prod(stored.shape, dtype=float)) if is_whole else stored.name
        if is_anonymous(name) and provenance.scope:
            # A module that runs again gets a suffix: `ffn`, `ffn_1`.
            return stored.name, re.sub(r"_\d+(?=\.|$)", "", provenance.scope[-1]), position
        return name
