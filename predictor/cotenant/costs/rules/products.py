"""Linear layers, batched matrix products and einsum."""

from cotenant.costs.amount import Amount, elements
from cotenant.costs.operation import Cost, Geometry, Operation, Rule
from cotenant.graphs.graph import Dim


def _product(operation: Operation, kind: str, flops: Amount, geometry: Geometry, factors: int = 2) -> Cost:
    """Each factor's gradient is a product of the same size, and needs the other factors."""
    grads = [operand.grad for operand in operation.inputs[:factors]]
    addend_gradient = any(operand.grad for operand in operation.inputs[factors:])
    moved = operation.input_bytes + operation.y.bytes
    return Cost(
        kind=kind,
        flops=flops,
        backward_flops=sum(grads) * flops,
        bytes=moved,
        backward_bytes=sum(grads) * moved + addend_gradient * operation.y.bytes,
        backward_kernels=sum(grads) + addend_gradient,
        saved_inputs=tuple(position for position, grad in enumerate(grads) if sum(grads) > grad),
        geometry=geometry,
    )


def linear(operation: Operation) -> Cost:
    x, y = operation.x, operation.y
    geometry = Geometry(rows=elements(y.shape[1:-1]), width=y.extent(-1), depth=x.extent(-1))
    return _product(operation, "linear", 2 * y.elements * x.extent(-1), geometry)


def matmul(operation: Operation) -> Cost:
    x, y = operation.x, operation.y
    geometry = Geometry(
        rows=y.extent(-2), width=y.extent(-1), depth=x.extent(-1), groups=elements(y.shape[1:-2])
    )
    return _product(operation, "matmul", 2 * y.elements * x.extent(-1), geometry)


def einsum(operation: Operation) -> Cost:
    """FLOPs = 2 x the product of the lengths of all distinct indices."""
    operands, _, result = operation.attrs["equation"].replace(" ", "").partition("->")
    lengths: dict[str, int | Dim] = {}
    for letters, operand in zip(operands.split(","), operation.inputs, strict=False):
        for letter, length in zip(letters, operand.shape, strict=False):
            if lengths.get(letter, 1) == 1:
                lengths[letter] = length
    depth = elements(tuple(length for letter, length in lengths.items() if letter not in result))
    y = operation.y
    geometry = Geometry(rows=y.extent(-2), width=y.extent(-1), depth=depth)
    return _product(operation, "matmul", 2 * y.elements * depth, geometry, factors=len(operation.inputs))


RULES: dict[str, Rule] = {"linear": linear, "matmul": matmul, "einsum": einsum}
