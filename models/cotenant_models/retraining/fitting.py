"""One fit to a list of runs: the sites, the two networks and the links, in that order."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from cotenant.bundle.folder import Bundle
from cotenant.bundle.format import Calibration, Evidence, Site, Situation
from cotenant.engine.engine import Engine, GraphSource, networks_of
from cotenant.gpus.catalog import Catalog
from cotenant.model.estimator import Preparer
from cotenant.model.parameters import SHARING_PARAMETERS, SOLO_PARAMETERS
from cotenant.model.platform import Platform
from cotenant.table.runs import Run
from cotenant_models.networks.export import as_numpy, load_networks
from cotenant_models.networks.job import JobNetwork
from cotenant_models.networks.operator import OperatorNetwork
from cotenant_models.reports.measured import is_parallel
from cotenant_models.retraining.anchors import Anchors
from cotenant_models.retraining.head_fit import tune_head
from cotenant_models.retraining.plan import Plan
from cotenant_models.retraining.sharing_lessons import anchor_lessons, measured_lessons, teaches_sharing
from cotenant_models.retraining.site_records import joined
from cotenant_models.retraining.solo_labels import needs_inference, solo_examples
from cotenant_models.scaling.site import fit_site_links
from cotenant_models.training.examples import Example, ExampleMaker
from cotenant_models.training.job_fit import JobFit, train_jobs
from cotenant_models.training.operator_fit import OperatorFit, train_operator
from cotenant_models.training.site_fit import fit_site
from cotenant_models.training.sites import FAMILIAR, evidence_of, site_record

# Labels inferred from shared runs depend on the fit, so the two take turns this often.
ROUNDS = 3
_MEASURED: tuple[Situation, ...] = ("known_site", "unknown_site")
# At a familiarity of 0, which a card without measured sharing has, no gradient reaches the job network.
FIRST_FAMILIARITY = 0.5


@dataclass
class Fit:
    operator: OperatorNetwork
    job: JobNetwork
    calibration: Calibration


class Fitter:
    """Keeps what every fit to a part of the same runs shares."""

    def __init__(
        self, parent: Bundle, graphs: GraphSource, catalog: Catalog, runs: Sequence[Run], plan: Plan
    ) -> None:
        self.plan, self._graphs, self._catalog = plan, graphs, catalog
        models = {row.job.model for run in runs for row in run.rows}
        self._preparer = Preparer(256 + len(models))
        self._maker = ExampleMaker(graphs, catalog, self._preparer)
        self._networks = load_networks(parent)
        # Every run names its site, so that no site can stand for the population.
        self.parent = Engine(
            *networks_of(parent),
            parent.calibration.model_copy(update={"default_site": None}),
            graphs,
            catalog,
            preparer=self._preparer,
        )
        gpus = sorted({run.gpu for run in runs})
        self._anchors = Anchors(self.parent, self._maker, gpus, sorted(parent.local_graphs), plan.seed)

    def engine(self, fit: Fit) -> Engine:
        """A new one is needed whenever the fit has changed."""
        networks = as_numpy(fit.operator), as_numpy(fit.job)
        return Engine(*networks, fit.calibration, self._graphs, self._catalog, preparer=self._preparer)

    def earlier_setting(self, runs: Sequence[Run]) -> Platform:
        """How the parent sees the GPU and the mode that are most usual among one site's runs."""
        ((gpu, sharing), _), *_ = Counter((run.gpu, run.sharing) for run in runs).most_common()
        return self.parent.platform(gpu, sharing, runs[0].site)

    def fit(
        self,
        runs: Sequence[Run],
        loader_sites: set[str],
        stage: Callable[[str], None],
        *,
        sharing: bool = True,
    ) -> Fit:
        """Without `sharing` the job level is passed over, for a fit that is asked only about lone jobs."""
        fit = self._start(runs, loader_sites)
        one_gpu = [run for run in runs if not is_parallel(run)]
        self._fit_solo(fit, one_gpu, stage)
        if sharing and (shared := [run for run in one_gpu if teaches_sharing(run)]):
            stage("sharing")
            self._fit_sharing(fit, shared)
        if len(one_gpu) < len(runs):
            stage("links")
            links = fit.calibration.links | fit_site_links(self.engine(fit), runs)
            fit.calibration = fit.calibration.model_copy(update={"links": links})
        if self.plan.from_scratch:
            fit.calibration = _with_own_population(fit.calibration)
        return fit

    def _start(self, runs: Sequence[Run], loader_sites: set[str]) -> Fit:
        fit = Fit(*copy.deepcopy(self._networks), self.parent.calibration)
        if self.plan.from_scratch:
            torch.manual_seed(self.plan.seed)
            physics = site_record(torch.zeros(len(SOLO_PARAMETERS)), FAMILIAR, Evidence())
            # Such networks know no more of another site than the parent does of a card that nobody measured.
            bands = {
                quantity: situations | dict.fromkeys(_MEASURED, situations["unmeasured_gpu"])
                for quantity, situations in fit.calibration.bands.items()
                if "unmeasured_gpu" in situations
            }
            fit = Fit(OperatorNetwork(), JobNetwork(), Calibration(population=physics, sites={}, bands=bands))
        new = Site(parameters=fit.calibration.population.parameters, evidence=Evidence())
        for name in sorted({str(run.site) for run in runs}):
            site = fit.calibration.sites.get(name, new)
            gpus = tuple(run.gpu for run in runs if run.site == name)
            _record(
                fit, name, site.model_copy(update={"timed_loader": name in loader_sites}), Evidence(gpus=gpus)
            )
        return fit

    def _fit_solo(self, fit: Fit, runs: Sequence[Run], stage: Callable[[str], None]) -> None:
        stage("site")
        priors: dict[str | None, Tensor] = {
            name: _values(site, SOLO_PARAMETERS) for name, site in fit.calibration.sites.items()
        }
        state = OperatorFit(fit.operator, _values(fit.calibration.population, SOLO_PARAMETERS), {})
        examples: list[Example] = []
        for _ in range(ROUNDS if needs_inference(runs) else 1):
            examples = solo_examples(self.engine(fit), self._maker, runs)
            for name, own in _by_site(examples).items():
                state.sites[name] = fit_site(fit.operator, own, priors[name])
            _record_solo(fit, state, examples)
        if not examples or not self.plan.trains_operator:
            return
        stage("operator network")
        if self.plan.from_scratch:
            state = train_operator(state, examples, [1.0] * len(examples), self.plan.operator_schedule)
        else:
            priors = {name: priors[name] for name in state.sites}
            tune_head(state, priors, examples, self._anchors.examples, self.plan.head_schedule)
        _record_solo(fit, state, examples)

    def _fit_sharing(self, fit: Fit, runs: Sequence[Run]) -> None:
        by_site = {
            name: [run for run in runs if run.site == name] for name in sorted({str(r.site) for r in runs})
        }
        lessons = list(measured_lessons(self.engine(fit), runs))
        starts = dict.fromkeys(by_site, torch.tensor(FAMILIAR))
        if not self.plan.from_scratch:
            lessons += anchor_lessons(self._anchors, runs, for_other_sites=self.plan.trains_jobs)
            starts = {
                name: torch.tensor(self.earlier_setting(own).sharing_parameters, dtype=torch.float32)
                for name, own in by_site.items()
            }
        for start in starts.values() if self.plan.trains_jobs else ():
            start[0] = float(start[0]) or FIRST_FAMILIARITY
        fit.job.requires_grad_(self.plan.trains_jobs)
        fitted = train_jobs(JobFit(fit.job, starts), lessons, self.plan.job_schedule)
        for name, own in by_site.items():
            values = dict(zip(SHARING_PARAMETERS, fitted.sites[name].tolist(), strict=True))
            _record(fit, name, fit.calibration.sites[name], evidence_of([], own), values)


def _by_site(examples: Sequence[Example]) -> dict[str, list[Example]]:
    by_site: dict[str, list[Example]] = {}
    for example in examples:
        by_site.setdefault(str(example.run.site), []).append(example)
    return by_site


def _values(site: Site, names: Iterable[str]) -> Tensor:
    return torch.tensor([site.parameters[name] for name in names])


def _record_solo(fit: Fit, state: OperatorFit, examples: Sequence[Example]) -> None:
    for name, own in _by_site(examples).items():
        values = dict(zip(SOLO_PARAMETERS, state.sites[name].tolist(), strict=True))
        _record(fit, name, fit.calibration.sites[name], evidence_of(own, []), values)


def _record(
    fit: Fit, name: str, site: Site, evidence: Evidence, values: dict[str, float] | None = None
) -> None:
    parameters = site.parameters | {key: round(value, 6) for key, value in (values or {}).items()}
    site = site.model_copy(update={"parameters": parameters, "evidence": joined(site.evidence, evidence)})
    fit.calibration = fit.calibration.model_copy(update={"sites": fit.calibration.sites | {name: site}})


def _with_own_population(calibration: Calibration) -> Calibration:
    """With no public data behind the networks, a typical site is the mean of the user's."""
    sites = list(calibration.sites.values())
    evidence = Evidence()
    for site in sites:
        evidence = joined(evidence, site.evidence)
    solo, sharing = (
        torch.stack([_values(site, names) for site in sites]).mean(dim=0)
        for names in (SOLO_PARAMETERS, SHARING_PARAMETERS)
    )
    return calibration.model_copy(update={"population": site_record(solo, sharing.tolist(), evidence)})
