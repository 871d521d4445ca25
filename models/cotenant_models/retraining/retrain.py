"""Retraining from start to end: a trial on held-out runs, then the bundle from all of them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import torch

from cotenant.bundle.folder import Bundle, assemble
from cotenant.bundle.format import Band, DataSource, Quantity
from cotenant.engine.engine import GraphSource
from cotenant.errors import InputError, quoted
from cotenant.gpus.catalog import Catalog
from cotenant.table.runs import Run
from cotenant_models.reports.measured import completed, rows_by_table
from cotenant_models.reports.scorecard import Scorecard
from cotenant_models.retraining.fitting import Fit, Fitter
from cotenant_models.retraining.holdout import Split, splits
from cotenant_models.retraining.intervals import site_bands
from cotenant_models.retraining.local_graphs import LocalGraphs
from cotenant_models.retraining.plan import Plan
from cotenant_models.retraining.sharing_lessons import teaches_sharing
from cotenant_models.retraining.site_records import always_times_loader
from cotenant_models.retraining.solo_labels import runs_in_solo_columns
from cotenant_models.retraining.weights import files_for
from cotenant_models.splits import FOLDS

UNNAMED_SITE = "local"
# A fit from scratch takes several times as long as any other.
MOST_SCRATCH_TRIALS = 2
Progress = Callable[[str, int, int], None]
"""Told what begins now, how many fits are done, and how many there are."""


def retrain(
    runs: Sequence[Run],
    parent: Bundle,
    graphs: GraphSource,
    catalog: Catalog,
    *,
    from_scratch: bool = False,
    seed: int = 0,
) -> Bundle:
    """A bundle fitted to all the runs, with no trial: its sites keep the intervals that they had."""
    return Retraining(runs, parent, graphs, catalog, from_scratch=from_scratch, seed=seed).bundle()


class Retraining:
    """`runs` can all be predicted, and name their GPUs as the catalog does."""

    def __init__(
        self,
        runs: Sequence[Run],
        parent: Bundle,
        graphs: GraphSource,
        catalog: Catalog,
        *,
        from_scratch: bool = False,
        seed: int = 0,
        progress: Progress = lambda *_: None,
    ) -> None:
        if not runs:
            raise InputError("There is no run to train on.")
        self._parent, self._progress = parent, progress
        self._sources = [DataSource(name=name, rows=rows) for name, rows in rows_by_table(runs).items()]
        self.graphs = LocalGraphs(graphs, parent.local_graphs)
        self._has_unnamed = any(run.site is None for run in runs)
        self._unnamed = parent.calibration.default_site or UNNAMED_SITE
        runs = self.graphs.adopt([replace(run, site=run.site or self._unnamed) for run in runs])
        self.sites = sorted({str(run.site) for run in runs})
        self.plan = Plan.of(runs, from_scratch=from_scratch, seed=seed)
        self._earlier_sites = {} if from_scratch else parent.calibration.sites
        self._loader_sites = {
            name for name in self.sites if always_times_loader(_at(name, runs), self._earlier_sites.get(name))
        }
        runs = completed([_with_loader(run) if run.site in self._loader_sites else run for run in runs])
        self._implicit = runs_in_solo_columns(runs)
        self.runs = runs + self._implicit
        self._fitter = Fitter(parent, self.graphs, catalog, self.runs, self.plan)
        self._splits: list[Split] = []
        self.old, self.new = Scorecard(), Scorecard()
        """The held-out runs as the parent predicts them, and as fits that never saw them do."""

    @property
    def default_site(self) -> str | None:
        """The site that rows without one were given, or the only one; else the parent's."""
        if self._has_unnamed:
            return self._unnamed
        if len(self.sites) == 1:
            return self.sites[0]
        earlier = self._parent.calibration.default_site
        return earlier if earlier in (*self._earlier_sites, *self.sites) else None

    @property
    def is_worse(self) -> bool:
        """On the held-out runs, by the mean of all errors."""
        return (self.new.overall() or 0) > (self.old.overall() or 0)

    def hold_trial(self) -> None:
        """Fills `old` and `new`, from which `bundle` then sets the intervals."""
        most = MOST_SCRATCH_TRIALS if self.plan.from_scratch else FOLDS
        self._splits = splits(self.runs, seed=self.plan.seed, most=most)
        fits = []
        for done, (training, held_out) in enumerate(self._splits):
            fits.append(self._fit(training, done, sharing=any(len(run.rows) > 1 for run in held_out)))
            self.old.add(self._fitter.parent, held_out)
            self.new.add(self._fitter.engine(fits[-1]), held_out)
        # Once more, now with the intervals that those errors give.
        bands, self.new = self._bands(), Scorecard()
        for fit, split in zip(fits, self._splits, strict=True):
            self.new.add(self._fitter.engine(_with_bands(fit, bands)), split.held_out)

    def bundle(self) -> Bundle:
        fit = _with_bands(self._fit(self.runs, len(self._splits)), self._bands())
        self._progress("Packing the networks", len(self._splits) + 1, len(self._splits) + 1)
        inherited = () if self.plan.from_scratch else self._parent.card.sources
        return assemble(
            files_for(fit.operator, fit.job, self._parent) | self.graphs.files,
            fit.calibration.model_copy(update={"default_site": self.default_site}),
            sources=list(dict.fromkeys((*inherited, *self._sources))),
            errors=self.new.figures(),
            parent_version=None if self.plan.from_scratch else self._parent.card.version,
        )

    def notes(self) -> Iterator[str]:
        """What the user should know of how their runs are used."""
        for name in self.sites:
            own = _at(name, self.runs)
            implicit = len(_at(name, self._implicit))
            more = f", and {implicit:,} more in the solo columns" if implicit else ""
            default = " It answers requests that name no site." if name == self.default_site else ""
            yield f"Site {quoted(name)}: runs in the tables {len(own) - implicit:,}{more}.{default}"
            if name in self._loader_sites:
                yield (
                    "All of its step times include the input pipeline (timed_loader), so its answers do too."
                )
            elif any(row.timed_loader and row.step_time_ms for run in own for row in run.rows):
                yield (
                    "Some of its step times include the input pipeline (timed_loader). That wait is fitted, "
                    "but answers leave it out: give a job that waits its loader_samples_per_s."
                )
        if self.default_site not in self.sites:
            default = "a typical site" if self.default_site is None else quoted(self.default_site)
            yield f"Requests that name no site are answered for {default}."
        yield self.plan.description()

    def _fit(self, runs: Sequence[Run], done: int, *, sharing: bool = True) -> Fit:
        fits = len(self._splits) + 1
        title = "All runs" if done == fits - 1 else f"Trial {done + 1} of {fits - 1}"
        with _repeatable():
            return self._fitter.fit(
                runs,
                self._loader_sites,
                lambda stage: self._progress(f"{title}: {stage}", done, fits),
                sharing=sharing,
            )

    def _bands(self) -> dict[str, dict[Quantity, Band]]:
        bands = {}
        for name in self.sites:
            own = _at(name, self.runs)
            earlier = [*self._fitter.earlier_setting(own).solo_bands.items()]
            shared = list(filter(teaches_sharing, own))
            sharing = self._fitter.earlier_setting(shared).sharing_bands.items() if shared else ()
            bands[name] = site_bands(self.new, name, cast(dict[Quantity, Band], dict([*earlier, *sharing])))
        return bands


def _at(site: str, runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if run.site == site]


def _with_loader(run: Run) -> Run:
    return replace(run, rows=tuple(replace(row, timed_loader=True) for row in run.rows))


def _with_bands(fit: Fit, bands: dict[str, dict[Quantity, Band]]) -> Fit:
    sites = {
        name: site.model_copy(update={"bands": site.bands | bands.get(name, {})})
        for name, site in fit.calibration.sites.items()
    }
    return replace(fit, calibration=fit.calibration.model_copy(update={"sites": sites}))


@contextmanager
def _repeatable() -> Iterator[None]:
    """Sums depend on how they are divided among threads, and networks this small gain little from more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(threads)
