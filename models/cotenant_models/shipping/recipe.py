"""How the shipped networks are trained: how much each source counts, and for how long."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch

from cotenant.bundle.format import Calibration, Site
from cotenant.engine.engine import Engine
from cotenant.model.parameters import SHARING_PARAMETERS, SOLO_PARAMETERS
from cotenant.table.runs import Run
from cotenant_models.networks.eggat import Parts
from cotenant_models.networks.export import as_numpy
from cotenant_models.networks.job import JobNetwork
from cotenant_models.networks.operator import OperatorNetwork
from cotenant_models.shipping.corpus import Corpus, flagged
from cotenant_models.training.examples import Example
from cotenant_models.training.groups import group_example
from cotenant_models.training.job_fit import JobFit, JobSchedule, Lesson, train_jobs
from cotenant_models.training.operator_fit import OperatorFit, OperatorSchedule, train_operator
from cotenant_models.training.site_fit import fit_site
from cotenant_models.training.sites import FAMILIAR, evidence_of, site_record

# Each kind of row's share of the draws. Allocated memory has nothing learned in it, so it has none.
SHARES = {
    "timm": 0.48,
    "timm-infer": 0.12,
    "milabench": 0.14,
    "torchvision": 0.09,
    "gpumemnet-cnn": 0.06,
    "gpumemnet-mlp": 0.03,
    "gavel": 0.03,
    "pepr": 0.03,
    "schedtune": 0.02,
}
# Campaigns on PyTorch 2, by part of their names. The population leans their way, as callers do.
RECENT = ("-pt2", "milabench-", "-rtx4060", "-rtx5090")
RECENT_ANONYMOUS_SHARE, OLD_ANONYMOUS_SHARE = 0.25, 0.03


def kind_of(run: Run) -> str:
    return max((kind for kind in SHARES if str(run.site).startswith(kind)), key=len, default="")


def fit_operator(
    examples: Sequence[Example], parts: Parts | None, schedule: OperatorSchedule, advance: Callable[[], None]
) -> OperatorFit:
    """With `parts` of `None` only the sites are fitted, which leaves the physics alone."""
    examples = [example for example in examples if example.run.rows[0].memory_kind != "allocated"]
    rows = Counter(example.run.site for example in examples)
    # Within a source, a small campaign counts for more than its rows.
    weights = np.array([rows[example.run.site] ** -0.5 for example in examples])
    kinds = np.array([kind_of(example.run) for example in examples])
    for kind in set(kinds):
        weights[kinds == kind] *= SHARES[kind] / weights[kinds == kind].sum()
    shares = {
        site: RECENT_ANONYMOUS_SHARE if any(part in str(site) for part in RECENT) else OLD_ANONYMOUS_SHARE
        for site in rows
    }
    schedule = replace(schedule, anonymous_share=shares)
    if parts is None:
        schedule = replace(schedule, learning_rate=0, steps=math.ceil(schedule.steps / 8))
    torch.manual_seed(schedule.seed)
    network = OperatorNetwork(parts)
    if parts is None:
        torch.nn.init.zeros_(network.output.weight)
    start = OperatorFit(network, torch.zeros(len(SOLO_PARAMETERS)), {})
    return train_operator(start, examples, weights.tolist(), schedule, advance)


def site_records(
    corpus: Corpus, operator: OperatorFit, usable: Sequence[Example], left_out: frozenset[str] = frozenset()
) -> Calibration:
    """With no intervals yet. A site that was left out of training is fitted as a user's would be."""
    sites = {}
    for name in corpus.sites:
        own = [example for example in usable if example.run.site == name]
        if name not in operator.sites and own:
            operator.sites[name] = fit_site(operator.network, own, operator.population)
        evidence = evidence_of(own, [run for run in corpus.shared if run.site == name])
        sites[name] = site_record(operator.sites.get(name, operator.population), FAMILIAR, evidence)
    evidence = evidence_of([example for example in usable if example.run.site not in left_out], corpus.shared)
    return Calibration(population=site_record(operator.population, FAMILIAR, evidence), sites=sites, bands={})


def with_sharing(calibration: Calibration, jobs: JobFit, runs: Sequence[Run]) -> Calibration:
    """The calibration with the sites' sharing parameters, and with only these runs as its evidence."""

    def updated(site: Site, values: Sequence[float], shared: Sequence[Run]) -> Site:
        seen = evidence_of([], shared)
        evidence = site.evidence.model_copy(
            update={"sharing": seen.sharing, "largest_group": seen.largest_group}
        )
        rounded = {name: round(value, 6) for name, value in zip(SHARING_PARAMETERS, values, strict=True)}
        return Site(parameters=site.parameters | rounded, evidence=evidence)

    sites = {
        name: updated(
            site,
            jobs.sites[name].tolist() if name in jobs.sites else FAMILIAR,
            [r for r in runs if r.site == name],
        )
        for name, site in calibration.sites.items()
    }
    population = updated(calibration.population, FAMILIAR, runs)
    return calibration.model_copy(update={"population": population, "sites": sites})


def engine_for(corpus: Corpus, operator: OperatorFit, jobs: JobNetwork, calibration: Calibration) -> Engine:
    networks = as_numpy(operator.network), as_numpy(jobs)
    return Engine(*networks, calibration, corpus.graphs, corpus.catalog, preparer=corpus.preparer)


def sharing_lessons(engine: Engine, runs: Sequence[Run]) -> list[Lesson]:
    """Each run four times: with and without solo values, for its own site and for none."""
    lessons = []
    for run in runs:
        # The earlier campaign's sharing mode is not recorded, and its solo times are doubtful.
        early = "2019" in str(run.site)
        weight = (0.5 if early else 1) * (0.3 if flagged(run, "black_box") else 1)
        for given_solo, own, anonymous in ((True, 1, 0.15), (False, 0.25, 0.1)):
            at_site = group_example(engine, run, site=run.site, given_solo=given_solo)
            elsewhere = group_example(engine, run, site=None, given_solo=given_solo)
            lessons += [
                Lesson(at_site, run.site, weight * own),
                Lesson(elsewhere, None, weight * anonymous * (0.3 if early else 1), caution=0.05),
            ]
    return lessons


def fit_jobs(
    lessons: Sequence[Lesson], parts: Parts, schedule: JobSchedule, advance: Callable[[], None]
) -> JobFit:
    torch.manual_seed(schedule.seed)
    network = JobNetwork(parts)
    # Sites start apart, so that the network can tell them apart from the first step.
    learned = torch.arange(len(FAMILIAR)) > 0
    names = sorted({lesson.site for lesson in lessons if lesson.site})
    sites = {name: torch.tensor(FAMILIAR) + 0.3 * torch.randn(len(FAMILIAR)) * learned for name in names}
    return train_jobs(JobFit(network, sites), lessons, schedule, advance)
