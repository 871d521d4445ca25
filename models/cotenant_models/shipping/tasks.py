"""The accuracy tasks: which held-out predictions each one counts."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from cotenant.table.runs import Run
from cotenant_models.evaluation.comparisons import Measure
from cotenant_models.evaluation.errors import Errors, errors_of
from cotenant_models.shipping.corpus import flagged, label
from cotenant_models.shipping.holdouts import LEFT_OUT_GPUS, TEST_FOLDS
from cotenant_models.shipping.recipe import kind_of
from cotenant_models.shipping.trials import Scored, Trials
from cotenant_models.splits import VALIDATION_FOLD, fold_of

# Each card of Gavel's 2020 campaign, with its target for unseen pairs.
GAVEL_CARDS = {"k80": 5.0, "p100": 4.0, "v100": 8.0}


@dataclass(frozen=True)
class Task:
    name: str
    scored: list[Scored]
    target: float | None = None

    @property
    def errors(self) -> Errors:
        return errors_of([each.comparison for each in self.scored])

    def baseline(self, name: str) -> float:
        """The mean error of `plain` or of `trees`."""
        guesses = [each.comparison._replace(value=getattr(each, name)) for each in self.scored]
        return errors_of(guesses).mean

    def figures(self) -> dict[str, Any]:
        unit = "points" if "utilization" in self.scored[0].comparison.measure else "percent"
        baselines = {
            "plain_formula_mean": self.baseline("plain"),
            "boosted_trees_mean": self.baseline("trees"),
        }
        return {
            "unit": unit,
            **self.errors._asdict(),
            **{k: v for k, v in baselines.items() if not math.isnan(v)},
        }


def select(
    scored: Iterable[Scored],
    measure: Measure,
    where: Callable[[Run], bool] = lambda run: True,
    *,
    known_site: bool = True,
    given_solo: bool = False,
) -> list[Scored]:
    return [
        each
        for each in scored
        if (each.comparison.measure, each.known_site, each.given_solo) == (measure, known_site, given_solo)
        and where(each.comparison.run)
    ]


def of_kind(*kinds: str, unless: str = "") -> Callable[[Run], bool]:
    return lambda run: kind_of(run) in kinds and not flagged(run, unless)


def is_amd(run: Run) -> bool:
    return run.gpu.startswith("mi")


def at_gavel(card: str = "", *, unless: str = "black_box") -> Callable[[Run], bool]:
    return lambda run: str(run.site).startswith(f"gavel-2020-{card}") and not flagged(run, unless)


def cross_validated(trials: Trials) -> Iterator[Task]:
    """From the test folds of the trials that every rebuild runs."""
    models = [each for fold in TEST_FOLDS for each in trials.operator[f"model-{fold}"].scored]
    yield Task("step time, unseen model (timm training)", select(models, "step_time", of_kind("timm")), 5)
    for kind, name in (("timm-infer", "timm inference"), ("torchvision",) * 2, ("milabench",) * 2):
        yield Task(f"step time, unseen model ({name})", select(models, "step_time", of_kind(kind)))
    campaigns = [
        each for fold in (VALIDATION_FOLD, *TEST_FOLDS) for each in trials.operator[f"model-{fold}"].scored
    ]
    described = select(campaigns, "step_time", lambda run: not flagged(run, "black_box"), known_site=False)
    yield Task("step time, no site given (every left-out campaign)", described)
    yield Task("peak allocated memory (pepr)", select(models, "allocated_memory"), 2)
    memory = select(models, "memory", of_kind("milabench", unless="clipped"))
    yield Task("device memory, unseen model (milabench, not clipped)", memory, 7)
    nvidia = [each for each in memory if not is_amd(each.comparison.run)]
    yield Task("device memory, the same milabench rows on NVIDIA cards only", nvidia)
    yield Task(
        "device memory, unseen model (gpumemnet CNNs)", select(models, "memory", of_kind("gpumemnet-cnn"))
    )
    for kind, name in (("gpumemnet-cnn", "gpumemnet CNNs"), ("milabench", "milabench logs")):
        yield Task(f"utilization, unseen model ({name})", select(models, "utilization", of_kind(kind)), 6.5)

    pairs = [each for fold in TEST_FOLDS for each in trials.job[f"pair-{fold}"].scored]
    for card, target in GAVEL_CARDS.items():
        scored = select(pairs, "slowdown", at_gavel(card), given_solo=True)
        yield Task(f"slowdown, unseen pair (Gavel 2020, {card.upper()})", scored, target)
    for card in GAVEL_CARDS:
        scored = select(pairs, "slowdown", at_gavel(card, unless=""), given_solo=True)
        yield Task(f"slowdown, unseen pair, with Recommendation and A3C ({card.upper()})", scored)


def studied(trials: Trials) -> Iterator[Task]:
    """From the further trials of the accuracy study."""
    families = [each for fold in TEST_FOLDS for each in trials.operator[f"family-{fold}"].scored]
    yield Task("step time, unseen family (timm training)", select(families, "step_time", of_kind("timm")), 8)
    for gpu in LEFT_OUT_GPUS:
        where = of_kind("milabench", unless="loader_bound")
        scored = select(trials.operator[f"gpu-{gpu}"].scored, "step_time", where, known_site=False)
        yield Task(f"step time, {gpu} left out (milabench, not loader-bound)", scored, 15)

    unseen = [
        each
        for name, trial in trials.job.items()
        if (model := name.removeprefix("unseen-")) != name and fold_of(model) != VALIDATION_FOLD
        for each in select(trial.scored, "slowdown", at_gavel(), given_solo=True)
        if label(each.comparison.run, "architecture") != each.comparison.run.rows[1].other["architecture"]
    ]
    yield Task("slowdown, one job's model unseen (Gavel 2020)", unseen, 14)
    left_out = [
        each for name, trial in trials.job.items() if name.startswith("gpu-") for each in trial.scored
    ]
    scored = select(left_out, "slowdown", at_gavel(), known_site=False, given_solo=True)
    yield Task("slowdown, GPU left out (Gavel 2020)", scored)
