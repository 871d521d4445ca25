"""From one evaluation to the nodes of the graph.

It works back from the outputs, so shape arithmetic and the insides of a fused operator are never reached.
"""

from collections.abc import Callable
from typing import NamedTuple

from cotenant.errors import InputError
from cotenant.graphs import limits
from cotenant.graphs.graph import Graph, Node, Role, Tensor
from cotenant.graphs.onnx.blocks import find_blocks
from cotenant.graphs.onnx.evaluation import Evaluation, misfit
from cotenant.graphs.onnx.folding import unfolded
from cotenant.graphs.onnx.fusions import fused
from cotenant.graphs.onnx.model import MALFORMED, Lengths, Model, OperatorCall, Value, invalid
from cotenant.graphs.onnx.recurrent import without_wrapping_views
from cotenant.graphs.onnx.rules import calls_for
from cotenant.graphs.onnx.strides import Strides
from cotenant.graphs.onnx.weights import Weights

# These need every operand, even a single number.
_STRUCTURED = frozenset({"conv", "linear", "matmul", "einsum", "attention", "embedding"})


class GraphTemplate(NamedTuple):
    """A graph's structure, which takes the shapes of any evaluation of the same model."""

    nodes: tuple[Node, ...]
    tensors: list[tuple[Value, Role]]
    outputs: tuple[int, ...]

    def graph(self, shape_of: Callable[[str], Lengths]) -> Graph:
        def shape(value: Value) -> Lengths:
            if value.like:
                return value.like[1](shape(value.like[0]))
            return shape_of(value.name) if value.name else value.shape

        return Graph(
            tuple([Tensor(shape(v), v.dtype, role) for v, role in self.tensors]), self.nodes, self.outputs
        )


def lower(model: Model, evaluation: Evaluation) -> GraphTemplate:
    weights = Weights(model)
    returned = [evaluation.values[name] for name in model.body.outputs]
    returned = [each for each in dict.fromkeys(returned) if not (each.host or each.stored)]
    calls = _with_drops_marked(_joined_parts(_needed_calls(model, evaluation, weights, set(returned))))
    calls = without_wrapping_views(calls, set(returned))
    if not calls:
        raise invalid("it is empty: it computes nothing from its inputs")
    limits.check_limit(len(calls), limits.MAX_NODES, "operators")
    tensors: list[tuple[Value, Role]] = [(evaluation.values[name], "input") for name in model.inputs]
    numbers = {value: index for index, (value, _) in enumerate(tensors)}

    def number(value: Value, role: Role) -> int:
        if value not in numbers:
            numbers[value] = len(tensors)
            tensors.append((value, weights.roles.get(value, role)))
        return numbers[value]

    strides = Strides()
    nodes = []
    for call, block in zip(calls, find_blocks(calls), strict=True):
        try:
            call = strides.follow(call)
        except MALFORMED as error:
            raise misfit(call.node.op, error) from None
        inputs = tuple([number(each, "buffer") for each in call.inputs])
        outputs = tuple([number(each, "activation") for each in call.outputs])
        nodes.append(Node(call.op, inputs, outputs, dict(call.attrs), block))
    return GraphTemplate(tuple(nodes), tensors, tuple(number(each, "buffer") for each in returned))


def _needed_calls(
    model: Model, evaluation: Evaluation, weights: Weights, needed: set[Value]
) -> list[OperatorCall]:
    calls: list[OperatorCall] = []
    for node in reversed(evaluation.nodes):
        if node.outputs[0].host or needed.isdisjoint(node.outputs):
            continue
        try:
            parts = [whole] if (whole := fused(node, model)) else calls_for(node)
            for call in reversed([call for part in parts for call in unfolded(part, model, weights)]):
                calls.append(_with_operands(call, weights))
                needed.difference_update(call.outputs)
                needed.update(calls[-1].inputs)
        except InputError:
            raise
        except MALFORMED as error:
            raise misfit(node.op, error) from None
    return calls[::-1]


def _with_operands(call: OperatorCall, weights: Weights) -> OperatorCall:
    """The call on the model's own parameters and buffers, and without Python numbers."""
    inputs = []
    for position, value in enumerate(call.inputs):
        if position in call.weights and (weight := weights.as_weight(value, call.node, position)):
            inputs.append(weight)
        elif value.is_scalar and call.op not in _STRUCTURED:
            continue
        elif value.stored:
            inputs.append(weights.as_operand(value, value.stored, call.node, position))
        else:
            inputs.append(value)
    if inputs or "::" in call.op:
        return call._replace(inputs=inputs)
    return call if call.op == "constant" else OperatorCall("constant", [], call.outputs, call.node)


def _joined_parts(calls: list[OperatorCall]) -> list[OperatorCall]:
    """Slices that were one split in PyTorch become one again, whose gradient is written once."""
    joined = []
    parts: dict[Value, list[Value]] = {}
    for call in calls:
        if not call.is_part:
            joined.append(call)
        elif call.inputs[0] in parts:
            parts[call.inputs[0]] += call.outputs
        else:
            parts[call.inputs[0]] = list(call.outputs)
            joined.append(call._replace(op="split", outputs=parts[call.inputs[0]]))
    return joined


def _with_drops_marked(calls: list[OperatorCall]) -> list[OperatorCall]:
    """Stochastic depth multiplies by a random mask, which inference does not do."""
    masks: set[Value] = set()
    marked = []
    for call in calls:
        is_mask = call.attrs.get("training_only") or (len(call.inputs) == 1 and call.inputs[0] in masks)
        if is_mask:
            masks.update(call.outputs)
        applies_mask = call.op == "mul" and len(call.inputs) == 2 and call.inputs[1] in masks
        marked.append(
            call._replace(attrs={**call.attrs, "training_only": True}) if is_mask or applies_mask else call
        )
    return marked
