"""The shipped bundle: networks trained on every row, with intervals from the trials that left rows out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from rich.progress import Progress

from cotenant.bundle.folder import Bundle, assemble
from cotenant.bundle.format import DataSource
from cotenant_datasets.public import sources
from cotenant_models.networks.export import network_files
from cotenant_models.shipping import holdouts, tasks
from cotenant_models.shipping.corpus import Corpus, label
from cotenant_models.shipping.holdouts import FINAL, Holdout
from cotenant_models.shipping.intervals import fit_bands, with_bands
from cotenant_models.shipping.trials import JobTrial, OperatorTrial, Trials, job_trial, operator_trial
from cotenant_models.shipping.workers import run_all
from cotenant_models.training.job_fit import JobSchedule
from cotenant_models.training.operator_fit import OperatorSchedule


@dataclass(frozen=True)
class Schedules:
    operator: OperatorSchedule = field(default_factory=OperatorSchedule)
    job: JobSchedule = field(default_factory=JobSchedule)


def run_trials(
    corpus: Corpus,
    trials: Trials,
    operator_holdouts: Sequence[Holdout],
    job_holdouts: Sequence[Holdout],
    schedules: Schedules,
    progress: Progress,
) -> None:
    """Adds the results to `trials`."""
    operator = {h.name: partial(operator_trial, corpus, h, schedules.operator) for h in operator_holdouts}
    trials.operator |= run_all(operator, schedules.operator.steps, progress, "Operator level")
    job = {
        h.name: partial(job_trial, corpus, h, trials.operator[h.operator], schedules.job)
        for h in job_holdouts
    }
    trials.job |= run_all(job, schedules.job.steps, progress, "Job level")


def calibration_trials(corpus: Corpus, schedules: Schedules, progress: Progress) -> Trials:
    trials = Trials()
    operator = [Holdout(FINAL), *holdouts.operator_calibration(corpus)]
    run_trials(
        corpus, trials, operator, [Holdout(FINAL), *holdouts.job_calibration(corpus)], schedules, progress
    )
    return trials


def bundle_of(corpus: Corpus, trials: Trials, job: str = FINAL) -> Bundle:
    """`job` names the job-level trial to take, such as one that has not seen a fold of the pairs."""
    calibrating: Mapping[str, OperatorTrial | JobTrial] = trials.calibrating(corpus)
    bands = fit_bands([each for trial in calibrating.values() for each in trial.scored])
    rows = Counter(label(run, "source") for run in (*corpus.solo, *corpus.shared) for _ in run.rows)
    return assemble(
        network_files(trials.operator[FINAL].fit.network, trials.job[job].fit.network),
        with_bands(trials.job[job].calibration, bands),
        sources=[
            DataSource(name=name, rows=count, credit=sources()[name].credit, licence=sources()[name].licence)
            for name, count in sorted(rows.items())
        ],
        errors={task.name: task.figures() for task in tasks.cross_validated(trials) if task.scored},
    )
