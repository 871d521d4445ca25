"""The tables and plots of the accuracy page."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from cotenant.bundle.folder import Bundle
from cotenant.engine.engine import Engine
from cotenant.errors import InputError
from cotenant.files import write_atomically
from cotenant_models.evaluation.bands import covers, reach
from cotenant_models.evaluation.comparisons import predict_run
from cotenant_models.evaluation.errors import errors_of
from cotenant_models.scaling.evaluation import evaluate_scaling
from cotenant_models.shipping import intervals, plots, tasks
from cotenant_models.shipping.corpus import Corpus, flagged, label
from cotenant_models.shipping.holdouts import ABLATIONS
from cotenant_models.shipping.intervals import Bands
from cotenant_models.shipping.outside import outside_tasks
from cotenant_models.shipping.recipe import kind_of
from cotenant_models.shipping.tasks import Task, at_gavel, of_kind, select
from cotenant_models.shipping.trials import Scored, Trials
from cotenant_models.splits import VALIDATION_FOLD

Cell = str | int | float


def write_report(page: Path, corpus: Corpus, trials: Trials, bundle: Bundle) -> None:
    """Replaces what stands between each `<!-- NAME -->` and the next `<!-- end -->`."""
    engine = Engine.of(bundle, corpus.graphs, corpus.catalog)
    every = [*tasks.cross_validated(trials), *tasks.studied(trials), *outside_tasks(corpus, engine)]
    calibrating = {name: trial.scored for name, trial in trials.calibrating(corpus).items()}
    bands = dict(intervals.cross_calibrated(calibrating))
    banded = [(each, bands[name]) for name, scored in calibrating.items() for each in scored]
    blocks = {
        "bundle": f"These figures are of bundle `{bundle.card.version}`.",
        "targets": task_table(task for task in every if task.target),
        "others": task_table(task for task in every if not task.target),
        "worst": _worst_table(task for task in every if task.target and task.errors.mean > task.target),
        "coverage": _coverage_table(banded),
        "fits": _fits_table(corpus, trials, bands, engine),
        "ablation": _ablation_table(trials),
        "scaling": evaluate_scaling(engine, corpus.folder)[1].strip(),
    }
    text = page.read_text(encoding="utf-8")
    for name, block in blocks.items():
        found = re.search(rf"<!-- {name} -->\n(.*?)<!-- end -->", text, flags=re.DOTALL)
        if not found:
            raise InputError(f"{page} has no block from <!-- {name} --> to <!-- end -->.")
        text = f"{text[: found.start(1)]}{block}\n{text[found.end(1) :]}"
    write_atomically(page, text.encode())
    plots.predicted_against_measured(every, page.parent / "images" / "predicted-against-measured.png")
    plots.slowdown_heat_maps(trials, page.parent / "images" / "slowdown-heat-maps.png")


def task_table(shown: Iterable[Task]) -> str:
    rows: list[Sequence[Cell]] = []
    for task in sorted(shown, key=lambda task: _ORDER.index(task.scored[0].comparison.measure)):
        errors = task.errors
        target = f"{task.target:g}{' missed' if errors.mean > task.target else ''}" if task.target else ""
        # A second decimal where one would hide on which side of the target the figure is.
        mean = f"**{errors.mean:.{2 if round(errors.mean, 1) == task.target else 1}f}**"
        baselines = task.baseline("plain"), task.baseline("trees")
        rows.append((task.name, errors.rows, mean, *errors[2:], *baselines, target))
    header = ["task", "rows", "mean", "median", "90th", "max", "plain", "trees", "target"]
    return _table(header if any(row[-1] for row in rows) else header[:-1], rows)


_ORDER = (
    *("step_time", "allocated_memory", "memory", "device_memory"),
    *("utilization", "device_utilization", "slowdown"),
)


def _worst_table(missed: Iterable[Task]) -> str:
    """For each missed target, the models that add most to its mean error."""
    rows = []
    for task in missed:
        by_model: dict[str, list[float]] = {}
        for each in task.scored:
            row = each.comparison.run.rows[each.comparison.row or 0]
            key = "family" if label(each.comparison.run, "source") == "timm" else "architecture"
            by_model.setdefault(str(row.other[key]), []).append(each.comparison.error)
        excess = {name: float(np.sum(np.abs(e) - (task.target or 0))) for name, e in by_model.items()}
        worst = sorted(excess, key=excess.__getitem__, reverse=True)[:3]
        listed = (
            f"{n} {np.abs(by_model[n]).mean():.0f}% ({len(by_model[n])} rows)" for n in worst if excess[n] > 0
        )
        rows.append((task.name, ", ".join(listed)))
    return _table(["missed target", "models that add most to it, with their mean error"], rows)


def _coverage_table(banded: Sequence[tuple[Scored, Bands]]) -> str:
    bands_of = {id(each): bands for each, bands in banded}
    rows = []
    for quantity, situation, scored in intervals.grouped([each for each, _ in banded]):
        if not scored:
            continue
        pairs = [(bands_of[id(each)].of(each), each.comparison) for each in scored]
        inside = [covers(*pair) for pair in pairs]
        reaches = np.array([reach(*pair) for pair in pairs]) * (-1, 1)
        if quantity == "memory":
            reaches /= np.array([[comparison.value] for _, comparison in pairs])
        elif quantity != "utilization":
            reaches = np.expm1(reaches)
        down, up = 100 * np.median(reaches, axis=0)
        rows.append(
            (
                quantity.replace("_", " "),
                situation.replace("_", " "),
                len({comparison.run.site for _, comparison in pairs}),
                len(scored),
                100 * float(np.mean(inside)),
                100 * float(np.average(inside, weights=intervals.weights_of(scored))),
                f"{down:+.0f} to {up:+.0f}{' points' if quantity == 'utilization' else '%'}",
            )
        )
    header = [
        "quantity",
        "situation",
        "campaigns",
        "rows",
        "rows covered, %",
        "weighted, %",
        "median interval",
    ]
    return _table(header, rows)


def _fits_table(corpus: Corpus, trials: Trials, bands: dict[str, Bands], engine: Engine) -> str:
    """The MLPs, which all fit with ease, are left out: they would only flatter the second figure."""
    verdicts: dict[tuple[bool, str], list[bool]] = {}
    for name in trials.operator.keys() & bands.keys():
        trial = trials.operator[name]
        for each in (*trial.out_of_memory, *(s for s in trial.scored if s.comparison.measure == "memory")):
            run = each.comparison.run
            if kind_of(run) in ("gpumemnet-cnn", "milabench"):
                high = each.comparison.value + reach(bands[name].of(each), each.comparison)[1]
                fits = high <= corpus.catalog.resolve(run.gpu).memory_mib
                verdicts.setdefault((each.known_site, run.status), []).append(fits)
    for run in corpus.runs:
        if len(run.rows) > 1 and not flagged(run, "black_box"):
            fits = bool(predict_run(engine, run, site=None, given_solo=False)[1].fits[0])
            verdicts.setdefault((False, f"pair {run.status}"), []).append(fits)
    cases = (
        ("gpumemnet CNNs and milabench, unseen model, known site", True, "oom", "ok"),
        ("the same, no site given", False, "oom", "ok"),
        ("Gavel's pairs, whose cause of failure is not recorded", False, "pair failed", "pair ok"),
    )
    rows = []
    for name, known, *outcomes in cases:
        failed, succeeded = (np.array(verdicts[known, outcome]) for outcome in outcomes)
        rows.append((name, len(failed), 100 * failed.mean(), len(succeeded), 100 * (~succeeded).mean()))
    return _table(["runs", "failed", "called fitting, %", "succeeded", "rejected, %"], rows)


def _ablation_table(trials: Trials) -> str:
    def mean(scored: Sequence[Scored]) -> float:
        return errors_of([each.comparison for each in scored]).mean

    full = trials.job[f"pair-{VALIDATION_FOLD}"].scored
    variants = {"E-GGAT, as shipped": (trials.operator[f"model-{VALIDATION_FOLD}"].scored, full)}
    formula = [each._replace(comparison=each.comparison._replace(value=each.plain)) for each in full]
    for name in (*ABLATIONS, "ISACPP's way"):
        operator, job = trials.operator.get(name), trials.job.get(name)
        variants[name] = (operator.scored if operator else [], job.scored if job else formula)
    rows: list[Sequence[Cell]] = [
        (
            name,
            *(
                mean(select(alone, "step_time", of_kind(kind)))
                for kind in ("timm", "timm-infer", "torchvision")
            ),
            *(
                mean(select(shared, "slowdown", at_gavel(card), given_solo=True))
                for card in tasks.GAVEL_CARDS
            ),
        )
        for name, (alone, shared) in variants.items()
    ]
    solo = [f"step time, {name}" for name in ("timm training", "timm inference", "torchvision")]
    return _table(["variant", *solo, *(f"slowdown, {card.upper()}" for card in tasks.GAVEL_CARDS)], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    def cell(value: Cell) -> str:
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.1f}"
        return f"{value:,}" if isinstance(value, int) else value

    lines = [header, ["---"] * len(header), *([cell(value) for value in row[: len(header)]] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
