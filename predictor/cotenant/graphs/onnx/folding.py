"""What exporters fold away: batch norms into the layer before them, and biases that are all zero."""

from cotenant.graphs.onnx import kinds
from cotenant.graphs.onnx.model import Model, Op, OperatorCall
from cotenant.graphs.onnx.provenance import is_anonymous
from cotenant.graphs.onnx.weights import Weights

_TRAINING = "_native_batch_norm_legit_functional"
_FOLDED_INTO = ("Conv", "ConvTranspose", "Gemm")


def unfolded(call: OperatorCall, model: Model, weights: Weights) -> list[OperatorCall]:
    """PyTorch's newer exporter folds even in training mode, but says where, so those are put back."""
    provenance, y = call.node.op.provenance, call.outputs[0]
    if call.op not in ("conv", "linear") or call.node.op.kind not in _FOLDED_INTO:
        return [call]
    if provenance.call == _TRAINING:
        return _with_batch_norm(call, model, weights)
    if len(call.inputs) == len(provenance.parameters) == 2 and "batch_norm" not in provenance.call:
        return [
            call._replace(
                inputs=[*call.inputs, weights.new(provenance.parameters, y.shape[1:2], "parameter")]
            )
        ]
    return [call]


def _with_batch_norm(call: OperatorCall, model: Model, weights: Weights) -> list[OperatorCall]:
    y = call.outputs[0]
    between = y.reshaped(lambda shape: shape)
    own = [*call.inputs[:2], *(bias for bias in call.inputs[2:] if bias.name in model.roles)]
    affine = [weights.new((y.name, at), y.shape[1:2], "parameter") for at in (1, 2)]
    statistics = [weights.new((y.name, at), y.shape[1:2], "buffer") for at in (3, 4)]
    norm = OperatorCall("batch_norm", [between, *statistics, *affine], [y], call.node)
    return [call._replace(inputs=own, outputs=[between]), norm]


def lost_batch_norms(model: Model) -> bool:
    layers = [op for op in model.body.ops if op.kind in _FOLDED_INTO]
    if model.from_pytorch:
        return any(map(_shows_folding, layers))
    # Other exporters leave no trace, but their networks of several convolutions nearly always had norms.
    with_bias = [op for op in layers if op.kind == "Conv" and len(op.inputs) > 2]
    return len(with_bias) > 2 and not any(op.kind in kinds.NORMS for op in model.body.ops)


def _shows_folding(op: Op) -> bool:
    if op.provenance.call:
        return "batch_norm" in op.provenance.call and op.provenance.call != _TRAINING
    if op.kind == "Gemm" or len(op.inputs) < 3:
        return False
    _, weight, bias = op.inputs[:3]
    return bias == f"{weight}_bias" or all(is_anonymous(name) and name[0] != "/" for name in (weight, bias))
