"""Which gradients are ready too late to be sent behind the backward pass."""

import math

from cotenant.graphs.graph import Graph, concrete

# DistributedDataParallel's smallest bucket, 1 MiB of fp32.
SMALLEST_BUCKET = 2**18


def late_share(graph: Graph) -> float:
    """The share of the trained weights that are embedding tables or in the first bucket to be used.

    The backward pass reaches these last, so nothing is left to hide their all-reduce.
    """
    sizes = graph.default_sizes
    weights = {
        index: math.prod(concrete(tensor.shape, 1, sizes))
        for index, tensor in enumerate(graph.tensors)
        if tensor.role == "parameter"
    }
    everything, late = sum(weights.values()), 0
    for node in graph.nodes:
        if node.op == "embedding" or late < SMALLEST_BUCKET:
            late += sum(weights.pop(index, 0) for index in node.inputs)
    return late / everything if everything else 0.0
