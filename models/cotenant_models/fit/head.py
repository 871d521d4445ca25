"""Fine-tuning the operator network's head, together with the sites.

The trunk stays as it is. So it runs once for each graph, and the embeddings that the job level reads keep
their meaning.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from cotenant.model.roofline import HOST
from cotenant_models.data.examples import Example, ExampleBatch
from cotenant_models.fit.operator import OperatorFit
from cotenant_models.fit.optimizer import Optimizer
from cotenant_models.fit.site import ROW_NOISE, SPREADS
from cotenant_models.fit.solo_loss import absolute, predict_alone, solo_errors
from cotenant_models.networks.operator import OperatorNetwork

HEAD = ("from_context", "hidden", "output")


@dataclass(frozen=True)
class HeadSchedule:
    steps: int = 300
    rows_per_step: int = 48
    anchor_nodes_per_step: int = 768
    learning_rate: float = 1.5e-2
    site_learning_rate: float = 3e-2
    anchor_weight: float = 0.4
    """On the anchors' squared change, against the mean error of a row."""
    anchor_rows: float = 12.0
    """Further weight on it, against the summed error: it counts for less as rows accrue."""
    seed: int = 0


def tune_head(
    fit: OperatorFit,
    priors: Mapping[str | None, Tensor],
    examples: Sequence[Example],
    anchors: Sequence[Example],
    schedule: HeadSchedule,
) -> None:
    """Changes `fit` in place. `priors` are what each site's parameters were before these rows."""
    torch.manual_seed(schedule.seed)
    network, names = fit.network, list(priors)
    prior = torch.stack(list(priors.values()))
    offsets = ((torch.stack([fit.sites[name] for name in names]) - prior) / SPREADS).requires_grad_()

    order = np.random.default_rng(schedule.seed).permutation(len(examples))
    parts = np.array_split(order, -(-len(order) // schedule.rows_per_step))[: schedule.steps]
    batches = []
    for part in parts:
        batch = ExampleBatch([examples[position] for position in part])
        sites = torch.tensor([names.index(examples[position].run.site) for position in part])
        batches.append((batch, _from_graph(network, batch), sites))
    anchor = ExampleBatch(anchors)
    anchor_graph, anchor_weights = _from_graph(network, anchor), _importance(anchor)
    with torch.no_grad():
        anchor_targets = network.head(anchor_graph, anchor.context)
    pull = schedule.anchor_weight + schedule.anchor_rows / len(examples)

    optimizer = Optimizer(
        nn.ModuleDict({name: getattr(network, name) for name in HEAD}),
        [offsets],
        steps=schedule.steps,
        learning_rate=schedule.learning_rate,
        site_learning_rate=schedule.site_learning_rate,
        weight_decay=0,
    )
    for step in range(schedule.steps):
        batch, from_graph, sites = batches[step % len(batches)]
        corrections = network.head(from_graph, batch.context)
        errors = solo_errors(batch, predict_alone(batch, corrections, (prior + offsets * SPREADS)[sites]))
        nodes = torch.multinomial(anchor_weights, schedule.anchor_nodes_per_step, replacement=True)
        change = network.head(anchor_graph[nodes], anchor.context[nodes]) - anchor_targets[nodes]
        loss = absolute(errors).sum() / batch.size + pull * change.square().sum(dim=1).mean()
        optimizer.step(loss + ROW_NOISE * offsets.square().sum() / 2 / len(examples))
    fit.sites.update(zip(names, (prior + offsets * SPREADS).detach(), strict=True))


@torch.no_grad()
def _from_graph(network: OperatorNetwork, batch: ExampleBatch) -> Tensor:
    return network.trunk(batch.nodes, batch.edge_index, batch.edges)[0][batch.node_of]


def _importance(batch: ExampleBatch) -> Tensor:
    """Each node's shares of its job's times and memory, so that every job and every term count alike."""
    terms = torch.cat([batch.terms[:, :HOST].sum(dim=1, keepdim=True), batch.terms[:, HOST:]], dim=1)
    totals = torch.zeros(batch.size, terms.shape[1]).index_add(0, batch.example_of, terms)
    shares = terms / totals[batch.example_of].clamp(min=1e-12)
    return shares[:, 0] + shares[:, 1:].mean(dim=1)
