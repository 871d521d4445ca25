"""Normalization layers."""

from cotenant.costs.amount import Amount, elements
from cotenant.costs.operation import Cost, Geometry, Operation, Rule


def _norm(operation: Operation, kind: str, statistics: Amount, reads: int, geometry: Geometry) -> Cost:
    """Keeps its input and two fp32 statistics for each set that it normalizes."""
    x, y = operation.x, operation.y
    return Cost(
        kind=kind,
        flops=5 * x.elements,
        backward_flops=9 * x.elements,
        bytes=reads * x.bytes + y.bytes,
        backward_bytes=3 * x.bytes + 2 * y.bytes,
        kernels=reads,
        backward_kernels=2,
        saved_inputs=tuple(range(len(operation.inputs))),
        saved_bytes=8 * statistics,
        geometry=geometry,
    )


def batch_norm(operation: Operation) -> Cost:
    x = operation.x
    geometry = Geometry(rows=elements(x.shape[2:]), width=x.extent(1))
    # With nothing to train it uses the running statistics, and reads its input once.
    return _norm(operation, "batch_norm", x.extent(1), 2 if operation.y.grad else 1, geometry)


def group_norm(operation: Operation) -> Cost:
    x = operation.x
    groups = x.extent(1) if operation.op == "instance_norm" else operation.attrs.get("groups", 1)
    geometry = Geometry(rows=elements(x.shape[2:]), width=x.extent(1), groups=groups)
    return _norm(operation, "group_norm", x.extent(0) * groups, 2, geometry)


def layer_norm(operation: Operation) -> Cost:
    shape, axes = operation.x.shape, operation.attrs.get("axes", 1)
    geometry = Geometry(rows=elements(shape[1:-axes]), width=elements(shape[-axes:]))
    statistics = elements(shape[:-axes]) / (2 if operation.op == "rms_norm" else 1)
    return _norm(operation, "layer_norm", statistics, 1, geometry)


RULES: dict[str, Rule] = {
    "batch_norm": batch_norm,
    "group_norm": group_norm,
    "instance_norm": group_norm,
    "layer_norm": layer_norm,
    "rms_norm": layer_norm,
}
