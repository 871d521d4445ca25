"""`python -m cotenant_models.shipping MEASUREMENTS`: rebuild the shipped bundle, and study its accuracy."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress

from cotenant.bundle.folder import SHIPPED, write_bundle
from cotenant.errors import CotenantError
from cotenant_models.shipping import holdouts, tasks
from cotenant_models.shipping.corpus import Corpus
from cotenant_models.shipping.rebuild import Schedules, bundle_of, calibration_trials, run_trials
from cotenant_models.shipping.report import task_table, write_report
from cotenant_models.splits import FOLDS


def main(
    measurements: Annotated[Path, typer.Argument(help="The folder that `cotenant sources download` filled.")],
    out: Annotated[Path, typer.Option(help="Where the bundle goes.")] = SHIPPED,
    study: Annotated[
        Path | None, typer.Option(help="Also run the whole evaluation, and rewrite this page's figures.")
    ] = None,
    pair_folds: Annotated[
        Path | None, typer.Option(help="Also write a bundle for each fold of pairs, not trained on it.")
    ] = None,
    seed: int = 0,
) -> None:
    defaults = Schedules()
    schedules = Schedules(replace(defaults.operator, seed=seed), replace(defaults.job, seed=seed))
    corpus = Corpus(measurements)
    # Workers are forked, which a thread that redraws the bar would make unsafe.
    with Progress(console=Console(stderr=True), auto_refresh=False) as progress:
        corpus.prepare(progress)
        trials = calibration_trials(corpus, schedules, progress)
        bundle = bundle_of(corpus, trials)
        write_bundle(bundle, out)
        for fold in range(FOLDS if pair_folds else 0):
            write_bundle(bundle_of(corpus, trials, f"pair-{fold}"), Path(pair_folds or ".") / f"fold-{fold}")
        if study:
            further = holdouts.operator_studies(corpus), holdouts.job_studies(corpus)
            run_trials(corpus, trials, *further, schedules, progress)
            write_report(study, corpus, trials, bundle)
    print(task_table(tasks.cross_validated(trials)))
    print(f"\nBundle {bundle.card.version} is in {out}.")


if __name__ == "__main__":
    try:
        typer.run(main)
    except CotenantError as error:
        sys.exit(f"error: {error}")
