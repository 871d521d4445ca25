"""Activations, softmax, dropout and arithmetic."""

from cotenant.costs.amount import total
from cotenant.costs.operation import Cost, Operation, Rule, layout_of
from cotenant.graphs.operators import BINARY, UNARY

# Whose derivative is written in terms of the result, and whose needs nothing. The rest keep their input.
KEEPS_OUTPUT = frozenset(
    {"relu", "sigmoid", "tanh", "exp", "sqrt", "rsqrt", "reciprocal", "softmax", "log_softmax"}
)
KEEPS_NOTHING = frozenset({"neg", "round", "cumsum", "dropout"})
# In place, these can still work from the result. The others first copy their input.
INVERTIBLE = frozenset({"leaky_relu", "elu"})


def unary(operation: Operation) -> Cost:
    x, y, op = operation.x, operation.y, operation.op
    inplace = operation.attrs.get("inplace", False)
    keeps_output = op in KEEPS_OUTPUT or (inplace and op in INVERTIBLE)
    keeps_input = not keeps_output and op not in KEEPS_NOTHING
    copies = keeps_input and inplace and y.grad
    mask = y.elements if op == "dropout" else 0
    return Cost(
        kind="softmax" if "softmax" in op else "activation",
        flops=4 * x.elements,
        backward_flops=4 * x.elements,
        bytes=x.bytes + y.bytes + mask + copies * 2 * x.bytes,
        backward_bytes=x.bytes + y.bytes + mask + (keeps_input or keeps_output) * y.bytes,
        kernels=1 + copies,
        saved_inputs=tuple(range(len(operation.inputs))) if keeps_input and not copies else (),
        saved_outputs=(0,) if keeps_output else (),
        saved_bytes=mask + copies * x.bytes,
        geometry=layout_of(y),
    )


def binary(operation: Operation) -> Cost:
    """An operand that was broadcast gets its gradient by a sum over the result."""
    inputs, y, op = operation.inputs, operation.y, operation.op
    trained = [operand for operand in inputs if operand.grad]
    # Addition hands its gradient on untouched.
    products = 0 if op in ("add", "sub") else len(trained)
    sums = sum(operand.shape != y.shape for operand in trained)
    return Cost(
        kind="broadcast" if any(operand.shape != y.shape for operand in inputs) else "arithmetic",
        flops=y.elements,
        backward_flops=(products + sums) * y.elements,
        bytes=operation.input_bytes + y.bytes,
        backward_bytes=products * (operation.input_bytes + y.bytes) * (2 if op in ("div", "pow") else 1)
        + sums * y.bytes,
        backward_kernels=products + sums,
        saved_inputs=_kept_operands(operation),
        backward_scratch_bytes=total(y.bytes for _ in range(min(products, sums))),
        geometry=layout_of(y),
    )


def _kept_operands(operation: Operation) -> tuple[int, ...]:
    grads = [operand.grad for operand in operation.inputs]
    everything = tuple(range(len(grads)))
    match operation.op:
        case "mul":
            return tuple(position for position in everything if sum(grads) > grads[position])
        case "addcmul":
            return tuple(position for position in everything[1:] if sum(grads[1:]) > grads[position])
        case "div":
            return everything if any(grads[1:]) else everything[1:]
        case "pow" | "maximum" | "minimum":
            return everything
        case "where":
            return (0,)
        case "masked_fill":
            return everything[1:2]
    return ()


RULES: dict[str, Rule] = {**dict.fromkeys(UNARY, unary), **dict.fromkeys(BINARY, binary)}
