"""Edge-fusion gated graph attention, after ISACPP (Liu et al., IEEE TPDS 2025)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing
from torch_geometric.utils import softmax


@dataclass(frozen=True)
class Parts:
    """Which parts of the layer are on. Only the ablation turns any off."""

    messages: bool = True
    edge_features: bool = True
    gate: bool = True


class EGGAT(MessagePassing):  # type: ignore[misc]
    """For an edge from j to i with features e, and for each head:

    m_ji = W h_j + U e_ji
    a_ji = softmax over j of  w . leaky_relu(m_ji + Q h_i)
    h_i' = GRU(sum over j of a_ji m_ji, h_i)
    """

    def __init__(self, width: int, edge_width: int, heads: int, parts: Parts) -> None:
        super().__init__(aggr="add", node_dim=0)
        self.heads, self.parts = heads, parts
        self.source = nn.Linear(width, width)
        self.target = nn.Linear(width, width, bias=False)
        self.edge = nn.Linear(edge_width, width, bias=False)
        self.score = nn.Linear(width, heads, bias=False)
        self.gate = nn.GRUCell(width, width)

    def forward(self, nodes: Tensor, edge_index: Tensor, edges: Tensor) -> Tensor:
        heard: Tensor = self.source(nodes)
        if self.parts.messages:
            heard = self.propagate(edge_index, source=heard, target=self.target(nodes), edges=edges)
        updated: Tensor = self.gate(heard, nodes) if self.parts.gate else nodes + torch.tanh(heard)
        return updated

    def message(
        self, source_j: Tensor, target_i: Tensor, edges: Tensor, index: Tensor, size_i: int
    ) -> Tensor:
        message = source_j + self.edge(edges) if self.parts.edge_features else source_j
        scores = self.score(nn.functional.leaky_relu(message + target_i, 0.2))
        weights: Tensor = softmax(scores, index, num_nodes=size_i)
        weighted: Tensor = message.unflatten(1, (self.heads, -1)) * weights.unsqueeze(2)
        return weighted.flatten(1)
