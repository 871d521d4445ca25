"""LSTM, GRU and plain recurrent layers and cells, as cuDNN runs them."""

from cotenant.costs.amount import elements, total
from cotenant.costs.operation import Cost, Geometry, Operation, Rule

GATES = {"lstm": 4, "gru": 3, "rnn": 1}
# Values kept for each hidden unit and time step: the gates, and the states that they act on.
KEPT = {"lstm": 6, "gru": 5, "rnn": 2}


def recurrent(operation: Operation) -> Cost:
    """FLOPs = 2 x gates x hidden x (input + hidden), for each token, layer and direction."""
    x, attrs = operation.x, operation.attrs
    hidden, layers = attrs["hidden_size"], attrs.get("layers", 1)
    directions = 2 if attrs.get("bidirectional") else 1
    steps = x.extent(attrs["time_axis"]) if "time_axis" in attrs else 1
    tokens = elements(x.shape[:-1])
    gates = GATES[operation.op] * hidden * directions
    from_input = gates * x.extent(-1)
    from_states = gates * hidden * (layers + (layers - 1) * directions)
    kept = tokens * (KEPT[operation.op] * hidden * directions * layers * x.itemsize)
    # The input's product is one kernel; the state's weights are read again at every step.
    weights_read = (from_input + from_states + steps * gates * hidden * layers) * x.itemsize
    moved = x.bytes + 2 * kept + weights_read
    trained = any(operand.grad and operand.weight for operand in operation.inputs)
    sequential_kernels = (2 * steps + 1) * layers * directions
    return Cost(
        kind="recurrent",
        flops=2 * tokens * (from_input + from_states),
        backward_flops=2 * tokens * ((x.grad + trained) * from_input + (1 + trained) * from_states),
        bytes=moved,
        backward_bytes=2 * moved,
        kernels=sequential_kernels,
        backward_kernels=sequential_kernels + 3 * layers * directions,
        saved_inputs=tuple(range(len(operation.inputs))),
        saved_outputs=(0,),
        saved_bytes=kept,
        scratch_bytes=tokens * gates * x.itemsize,
        backward_scratch_bytes=tokens * gates * x.itemsize + total(y.bytes for y in operation.outputs),
        geometry=Geometry(rows=steps, width=gates / directions, depth=hidden, groups=layers * directions),
    )


RULES: dict[str, Rule] = dict.fromkeys(GATES, recurrent)
