"""Exports without parameters (`export_params=False`), which list each weight as one more input."""

import re

from cotenant.graphs.onnx import kinds
from cotenant.graphs.onnx.model import Model, Stored

_WEIGHT_NAME = re.compile(r"\.\w{0,20}(weight|bias|running_)\w{0,20}$")
_WEIGHT_POSITIONS = {
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm", "PRelu", *kinds.NORMS), slice(1, None)),
    **dict.fromkeys(kinds.RECURRENT, slice(1, 4)),
}


def with_weight_inputs_stored(model: Model) -> Model:
    first, *others = model.inputs or [""]
    shapes = {}
    for name in others:
        shape = model.inputs[name].shape
        lengths = tuple(length for length in shape or () if isinstance(length, int))
        if shape is not None and len(lengths) == len(shape):
            shapes[name] = lengths
    weights = {name for name in shapes if name in model.roles or _WEIGHT_NAME.search(name[-50:])}
    for op in model.body.ops if shapes else ():
        given = op.inputs[_WEIGHT_POSITIONS.get(op.kind, slice(0))]
        if op.kind == "MatMul":
            given = tuple(name for name in op.inputs[1:] if len(shapes.get(name, ())) == 2)
        weights.update(name for name in given if name in shapes)
    if not weights:
        return model
    # Then so is any other that cannot have the batch, such as a class token.
    batch = (model.inputs[first].shape or (None,))[0]
    weights |= {
        name for name, shape in shapes.items() if "." in name.rstrip(".0123456789") or shape[:1] != (batch,)
    }
    stored = {
        name: Stored(name, shapes[name], model.inputs[name].dtype or "float", initializer=True)
        for name in weights
    }
    inputs = {name: each for name, each in model.inputs.items() if name not in weights}
    return model._replace(inputs=inputs, stored={**model.stored, **stored})
