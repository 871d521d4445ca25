"""The operator level: bounded factors on each operator's roofline terms."""

import torch
from torch import Tensor, nn

from cotenant.model.networks import EMBEDDING_WIDTH
from cotenant.model.parameters import LEARNED_PARAMETERS
from cotenant.model.roofline import CONTEXT_FEATURES, TERMS
from cotenant.model.topology import EDGE_FEATURES, NODE_FEATURES
from cotenant_models.networks.eggat import EGGAT, Parts

WIDTH, HEAD_WIDTH, LAYERS, HEADS = 32, 64, 2, 4
# The largest logarithm of a factor on compute, memory, wave, launch and host time, on reserved memory and on
# the loader's time; then the largest sensitivity to each of a site's learned parameters.
BOUNDS = (3.5, 3.5, 2.0, 1.5, 1.0, 2.5, 2.5, *(3.0 for _ in LEARNED_PARAMETERS))


class OperatorNetwork(nn.Module):
    """The trunk reads the graph alone, so that in training one pass serves all of a model's rows.

    The head adds the precision, the layout and the GPU. It starts at zero: the physics, unchanged.
    """

    bounds: Tensor

    def __init__(self, parts: Parts | None = None) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            nn.Linear(NODE_FEATURES, HEAD_WIDTH), nn.SiLU(), nn.Linear(HEAD_WIDTH, WIDTH), nn.Tanh()
        )
        self.layers = nn.ModuleList(
            EGGAT(WIDTH, EDGE_FEATURES, HEADS, parts or Parts()) for _ in range(LAYERS)
        )
        self.from_graph = nn.Linear(WIDTH + NODE_FEATURES, HEAD_WIDTH)
        self.from_context = nn.Linear(CONTEXT_FEATURES, HEAD_WIDTH, bias=False)
        self.hidden = nn.Linear(HEAD_WIDTH, HEAD_WIDTH // 2)
        self.output = nn.Linear(HEAD_WIDTH // 2, len(BOUNDS))
        nn.init.zeros_(self.output.weight[:TERMS])
        nn.init.zeros_(self.output.bias)
        self.register_buffer("bounds", torch.tensor(BOUNDS))

    def trunk(self, nodes: Tensor, edge_index: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """What the head needs of each node, and the node's embedding."""
        states = self.encode(nodes)
        for layer in self.layers:
            states = layer(states, edge_index, edges)
        return self.from_graph(torch.cat([states, nodes], dim=1)), states[:, :EMBEDDING_WIDTH]

    def head(self, from_graph: Tensor, context: Tensor) -> Tensor:
        hidden = nn.functional.silu(from_graph + self.from_context(context))
        return self.bounds * torch.tanh(self.output(nn.functional.silu(self.hidden(hidden))) / self.bounds)

    def forward(
        self, nodes: Tensor, edge_index: Tensor, edges: Tensor, context: Tensor
    ) -> tuple[Tensor, Tensor]:
        from_graph, embeddings = self.trunk(nodes, edge_index, edges)
        return self.head(from_graph, context), embeddings
