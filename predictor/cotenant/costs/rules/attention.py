"""Scaled dot-product attention, as one fused kernel or spelled out."""

from cotenant.costs.amount import Amount, elements, total
from cotenant.costs.operation import Cost, Geometry, Operation, Rule


def attention(operation: Operation) -> Cost:
    """FLOPs = 2 x scores x (query width + value width), with one score for each query and key."""
    q, k, v = operation.inputs[:3]
    queries = elements(operation.y.shape[:-1])
    scores = queries * k.extent(-2)
    geometry = Geometry(
        rows=q.extent(-2), width=v.extent(-1), depth=q.extent(-1), window=k.extent(-2), groups=q.extent(-3)
    )
    form = _fused if operation.attrs.get("fused", True) else _eager
    return form(operation, queries, scores, geometry)


def _fused(operation: Operation, queries: Amount, scores: Amount, geometry: Geometry) -> Cost:
    """The scores never reach memory. The backward pass recomputes them from each query's log-sum-exp."""
    moved = operation.input_bytes + operation.y.bytes
    # The kernel takes an additive mask, so each call converts a boolean one and keeps the result.
    boolean = [mask for mask in operation.inputs[3:] if mask.itemsize == 1]
    return Cost(
        kind="fused_attention",
        flops=2 * scores * (geometry.depth + geometry.width),
        backward_flops=2 * scores * (3 * geometry.depth + 2 * geometry.width),
        bytes=moved,
        backward_bytes=3 * moved,
        backward_kernels=3,
        saved_inputs=tuple(range(3 if boolean else len(operation.inputs))),
        saved_outputs=(0,),
        saved_bytes=4 * queries + total(mask.elements * operation.x.itemsize for mask in boolean),
        backward_scratch_bytes=4 * operation.x.elements,
        geometry=geometry,
    )


def _eager(operation: Operation, queries: Amount, scores: Amount, geometry: Geometry) -> Cost:
    """Product, scale, mask, softmax, dropout, product: each reads and writes every score."""
    narrow = operation.x.itemsize
    wide = 4 if operation.autocast or operation.attrs.get("float32_softmax") else narrow
    masked = len(operation.inputs) > 3 or operation.attrs.get("causal", False)
    dropout = operation.attrs.get("dropout", False)
    cast = wide != narrow
    per_score = 4 * narrow + masked * 2 * narrow + (narrow + wide) + dropout * (2 * wide + 1)
    per_score += cast * (wide + narrow)
    # The products need each head's rows together, so they copy their factors, and keep the copies.
    factors = operation.x.bytes + elements(operation.y.shape[:-2]) * geometry.window * narrow * (
        geometry.depth + geometry.width
    )
    moved = scores * per_score + 3 * factors + total(mask.bytes for mask in operation.inputs[3:])
    q, k, v = (operand.grad for operand in operation.inputs[:3])
    return Cost(
        kind="eager_attention",
        flops=2 * scores * (geometry.depth + geometry.width),
        backward_flops=2 * scores * ((q + k) * geometry.depth + (v + (q or k)) * geometry.width),
        bytes=moved + operation.y.bytes,
        backward_bytes=moved + scores * (2 * narrow + wide) + 2 * operation.y.bytes,
        kernels=7 + masked + dropout + cast,
        backward_kernels=7 + dropout + cast,
        saved_bytes=factors + scores * (wide + dropout + (narrow if dropout or cast else 0)),
        scratch_bytes=scores * (narrow + wide),
        backward_scratch_bytes=scores * 2 * wide,
        geometry=geometry,
    )


RULES: dict[str, Rule] = {"attention": attention}
