"""One training run with something left out, and its predictions of what was left out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cotenant.bundle.format import Calibration
from cotenant.costs.amount import Floats
from cotenant.costs.kinds import KINDS
from cotenant.costs.step import Mode, cost_step
from cotenant.engine.engine import Engine
from cotenant.model import profile
from cotenant.model.networks import EMBEDDING_WIDTH
from cotenant.model.roofline import GPU_FEATURES
from cotenant.table.runs import Run
from cotenant_models.evaluation.comparisons import Comparison, compare, predict_run
from cotenant_models.networks.eggat import Parts
from cotenant_models.networks.job import JobNetwork
from cotenant_models.shipping import baselines, recipe
from cotenant_models.shipping.corpus import Corpus, label
from cotenant_models.shipping.holdouts import Holdout, job_calibration, operator_calibration
from cotenant_models.training.groups import GroupExample, group_example
from cotenant_models.training.job_fit import JobFit, JobSchedule
from cotenant_models.training.operator_fit import OperatorFit, OperatorSchedule

Advance = Callable[[], None]


class Scored(NamedTuple):
    """A held-out comparison, the situation that it was made in, and the baselines' answers."""

    comparison: Comparison
    known_site: bool
    measured_gpu: bool
    given_solo: bool = False
    plain: float = math.nan
    trees: float = math.nan


@dataclass
class OperatorTrial:
    fit: OperatorFit
    calibration: Calibration
    scored: list[Scored] = field(default_factory=list)
    out_of_memory: list[Scored] = field(default_factory=list)
    """The predicted memory of held-out runs that did not fit; `measured` is the card's capacity."""


@dataclass
class JobTrial:
    fit: JobFit
    calibration: Calibration
    scored: list[Scored] = field(default_factory=list)


@dataclass
class Trials:
    """By the holdout's name."""

    operator: dict[str, OperatorTrial] = field(default_factory=dict)
    job: dict[str, JobTrial] = field(default_factory=dict)

    def calibrating(self, corpus: Corpus) -> dict[str, OperatorTrial | JobTrial]:
        """The ones whose errors set the intervals."""
        return {
            **{each.name: self.operator[each.name] for each in operator_calibration(corpus)},
            **{each.name: self.job[each.name] for each in job_calibration(corpus)},
        }


def operator_trial(
    corpus: Corpus, holdout: Holdout, schedule: OperatorSchedule, advance: Advance
) -> OperatorTrial:
    training = [example for example in corpus.examples if holdout.trains_on(example.run)]
    fit = recipe.fit_operator(training, holdout.parts, schedule, advance)
    usable = [example for example in corpus.examples if not holdout.hides(example.run)]
    trial = OperatorTrial(fit, recipe.site_records(corpus, fit, usable, holdout.sites))
    engine = recipe.engine_for(corpus, fit, JobNetwork(), trial.calibration)

    asked = [(example, site) for example in corpus.examples for site in _sites_asked(holdout, example.run)]
    if not asked:
        return trial
    # The baselines know what the network does: a left-out campaign's other rows only when its site is named.
    plain = {True: baselines.plain_solo(usable), False: baselines.plain_solo(training)}
    trees = {
        named: baselines.trees_solo(usable if named else training, asked)
        for named in {site is not None for _, site in asked}
    }
    measured_gpus = trial.calibration.population.evidence.gpus
    for position, (example, site) in enumerate(asked):
        run, named = example.run, site is not None
        if run.status == "oom":
            groups = predict_run(engine, run, site=site, given_solo=False)[1]
            capacity, value = corpus.catalog.resolve(run.gpu).memory_mib, groups.memory_mib[0, 0, 0]
            needed = Comparison("memory", run, 0, capacity, value, covariate=value)
            trial.out_of_memory.append(Scored(needed, named, run.gpu in measured_gpus))
        guesses = plain[named](example, site)
        trial.scored += [
            Scored(each, named, run.gpu in measured_gpus, False, guesses[name], trees[named][name][position])
            for each in compare(engine, run, site=site)
            if (name := each.measure) in guesses
        ]
    return trial


def _sites_asked(holdout: Holdout, run: Run) -> Iterator[str | None]:
    if holdout.hides(run):
        yield run.site
    # A large campaign is represented by its hidden models, which are plenty.
    if run.site in holdout.sites and (
        holdout.hides(run) or label(run, "source") not in ("timm", "gpumemnet")
    ):
        yield None


def job_trial(
    corpus: Corpus, holdout: Holdout, operator: OperatorTrial, schedule: JobSchedule, advance: Advance
) -> JobTrial:
    training = [run for run in corpus.shared if holdout.trains_on(run)]
    before = recipe.with_sharing(operator.calibration, JobFit(JobNetwork(), {}), training)
    engine = recipe.engine_for(corpus, operator.fit, JobNetwork(), before)
    describe = _by_operator_counts(engine) if holdout.operator_counts else _unchanged
    lessons = [
        each._replace(example=describe(each.example)) for each in recipe.sharing_lessons(engine, training)
    ]
    fit = recipe.fit_jobs(lessons, holdout.parts or Parts(), schedule, advance)
    trial = JobTrial(fit, recipe.with_sharing(operator.calibration, fit, training))

    held_out = [run for run in corpus.shared if not holdout.trains_on(run)]
    if not held_out:
        return trial
    named = not holdout.sites
    engine = recipe.engine_for(corpus, operator.fit, fit.network, trial.calibration)
    measured = trial.calibration.population.evidence.sharing
    for given_solo in (True, False):
        known, asked = (
            [group_example(engine, r, site=r.site if named else None, given_solo=given_solo) for r in runs]
            for runs in (training, held_out)
        )
        trees = baselines.trees_slowdowns(known, asked) if given_solo else [np.full(2, np.nan)] * len(asked)
        for example, guessed in zip(asked, trees, strict=True):
            run, plain = example.run, baselines.plain_slowdowns(example)
            situation = named, run.gpu in measured.get(run.sharing, ()), given_solo
            values = engine.groups(describe(example).profiles[None]).slowdown[0, :, 0]
            trial.scored += [
                Scored(each._replace(value=values[each.row]), *situation, plain[each.row], guessed[each.row])
                for each in compare(engine, run, site=run.site if named else None, given_solo=given_solo)
                if each.measure == "slowdown" and each.row is not None
            ]
    return trial


def _unchanged(example: GroupExample) -> GroupExample:
    return example


def _by_operator_counts(engine: Engine) -> Callable[[GroupExample], GroupExample]:
    """For the ablation: no operator level and no formula, only operator counts, batch size and solo time."""
    counted: dict[str, Floats] = {}

    def counts(model: str) -> Floats:
        if model not in counted:
            kinds: Sequence[str] = [c.cost.kind for c in cost_step(engine.models.graph(model), Mode()).calls]
            totals = np.array([kinds.count(kind) for kind in KINDS])
            counted[model] = np.log1p(np.bincount(np.arange(len(KINDS)) % EMBEDDING_WIDTH, totals)) / 3
        return counted[model]

    def describe(example: GroupExample) -> GroupExample:
        profiles = example.profiles.copy()
        for values, row in zip(profiles, example.run.rows, strict=True):
            features = values[profile.FEATURES]
            features[: profile.PHYSICAL_FEATURES] = 0
            features[:2] = math.log(row.job.batch_size) / 3, math.log(values[profile.STEP_MS][0] / 100) / 2
            first = profile.PHYSICAL_FEATURES + GPU_FEATURES
            features[first : first + EMBEDDING_WIDTH] = counts(row.job.model)
            # With these the formula says 2 for every pair, and the network has to learn the rest.
            values[[profile.BUSY, profile.FILLED, profile.PRIORITY]] = 1, 0, 0
        return replace(example, profiles=profiles)

    return describe
