"""The `seq_len` and `image_size` at which a request asks for a graph."""

from cotenant.errors import InputError
from cotenant.graphs.graph import Axis, Graph, SizeRange


def resolve_sizes(
    graph: Graph, *, seq_len: int | None = None, image_size: int | None = None
) -> dict[Axis, int]:
    """A value for each of the graph's axes: the one asked for, or else the graph's own."""
    sizes = graph.default_sizes
    asked: dict[Axis, int | None] = {"seq_len": seq_len, "image_size": image_size}
    for axis, value in asked.items():
        if value is None:
            continue
        if axis not in sizes:
            other = f" It takes {' and '.join(sizes)}." if sizes else ""
            raise InputError(f"This model has no {axis}: leave the field out.{other}", loc=(axis,))
        allowed = graph.sizes[axis]
        if value != allowed.default and (nearest := nearest_size(allowed, value)) != value:
            raise InputError(
                f"This model cannot take {axis} {value}: it takes {describe_sizes(allowed)}. "
                f"The nearest valid value is {nearest}.",
                loc=(axis,),
            )
        sizes[axis] = value
    return sizes


def nearest_size(allowed: SizeRange, value: int) -> int:
    if allowed.minimum == allowed.maximum:
        return allowed.minimum
    step = allowed.multiple_of
    steps = max((value + step // 2) // step, -(-allowed.minimum // step))
    return step * (steps if allowed.maximum is None else min(steps, allowed.maximum // step))


def describe_sizes(allowed: SizeRange) -> str:
    if allowed.minimum == allowed.maximum:
        return f"only {allowed.minimum}"
    values = f"multiples of {allowed.multiple_of}" if allowed.multiple_of > 1 else "values"
    return f"{values} from {allowed.minimum} " + (f"to {allowed.maximum}" if allowed.maximum else "up")
