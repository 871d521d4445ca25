"""A model's repeated layers, from the module names that PyTorch's exporters record."""

import itertools
from collections import Counter
from collections.abc import Sequence

from cotenant.graphs.onnx.model import OperatorCall

_WITH_MATRICES = ("conv", "linear", "lstm", "gru", "rnn")


def find_blocks(calls: Sequence[OperatorCall]) -> list[int | None]:
    """Each call's block: the outermost numbered module with two weight matrices that is not a stage."""
    scopes = [call.node.op.provenance.scope[:32] for call in calls]
    matrices = Counter(
        name for call, scope in zip(calls, scopes, strict=True) if call.op in _WITH_MATRICES for name in scope
    )
    layers = {name for name, count in matrices.items() if count > 1 and name[-1:].isdigit()}
    chains = {scope: [name for name in scope if name in layers] for scope in set(scopes)}
    links = {link for chain in chains.values() for link in itertools.pairwise(chain)}
    children = Counter(outer for outer, _ in links)
    blocks: list[int | None] = []
    count, current, last = -1, None, 0
    for position, scope in enumerate(scopes):
        name = next((name for name in chains[scope] if children[name] < 2), None)
        if name is not None:
            if name != current:
                count, current = count + 1, name
            elif not any(scopes[last + 1 : position]):  # an optimizer's own nodes have no scope
                blocks[last:] = [count] * (position - last)
            last = position
        blocks.append(None if name is None else count)
    return blocks
