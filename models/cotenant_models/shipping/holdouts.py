"""What each training run leaves out. Everything is fixed by hashes of names."""

from collections.abc import Callable
from dataclasses import dataclass, field

from cotenant.table.runs import Run
from cotenant_models.networks.eggat import Parts
from cotenant_models.shipping.corpus import Corpus, label
from cotenant_models.shipping.recipe import kind_of
from cotenant_models.splits import FOLDS, VALIDATION_FOLD, digest, fold_of, group_name

FINAL = "final"
TEST_FOLDS = [fold for fold in range(FOLDS) if fold != VALIDATION_FOLD]
LEFT_OUT_GPUS = ("h100-sxm5-80gb", "l40s")
ABLATIONS: dict[str, Parts | None] = {
    "physics alone": None,
    "no message passing": Parts(messages=False),
    "no edge features": Parts(edge_features=False),
    "no gate": Parts(gate=False),
}


def _nothing(run: Run) -> bool:
    return False


@dataclass(frozen=True)
class Holdout:
    name: str
    hides: Callable[[Run], bool] = _nothing
    """The runs that are predicted at their own site, which is known from its other runs."""
    sites: frozenset[str] = frozenset()
    """The campaigns that are predicted as a caller with no site would get them."""
    parts: Parts | None = field(default_factory=Parts)
    operator: str = FINAL
    """For the job level: the operator fit that gives the solo profiles."""
    operator_counts: bool = False
    """For the job level: describe a job by how many operators of each kind it has, as ISACPP does."""

    def trains_on(self, run: Run) -> bool:
        return not self.hides(run) and run.site not in self.sites


def pair_fold(run: Run) -> int:
    return fold_of(group_name([row.job for row in run.rows]))


def _in_fold(key: str, fold: int) -> Callable[[Run], bool]:
    return lambda run: fold_of(label(run, key)) == fold


def _pairs_in_fold(fold: int) -> Callable[[Run], bool]:
    return lambda run: pair_fold(run) == fold


def _campaigns_in_fold(corpus: Corpus, fold: int) -> frozenset[str]:
    """Each source's campaigns are dealt out in the order of their hashes.

    timm's three training campaigns stay in: they share one host, so leaving one out would flatter.
    """
    kinds = {str(run.site): kind_of(run) for run in corpus.solo}
    dealt = sorted((site for site in kinds if kinds[site] != "timm"), key=lambda s: (kinds[s], digest(s)))
    return frozenset(dealt[fold::FOLDS])


def operator_calibration(corpus: Corpus) -> list[Holdout]:
    """Each fold leaves out a fifth of the architectures and a fifth of the campaigns."""
    folds = range(FOLDS)
    return [Holdout(f"model-{k}", _in_fold("architecture", k), _campaigns_in_fold(corpus, k)) for k in folds]


def operator_studies(corpus: Corpus) -> list[Holdout]:
    studies = [Holdout(f"family-{fold}", _in_fold("family", fold)) for fold in TEST_FOLDS]
    for gpu in LEFT_OUT_GPUS:
        studies.append(
            Holdout(f"gpu-{gpu}", sites=frozenset(str(r.site) for r in corpus.solo if r.gpu == gpu))
        )
    validation = operator_calibration(corpus)[VALIDATION_FOLD]
    return studies + [
        Holdout(name, validation.hides, validation.sites, parts) for name, parts in ABLATIONS.items()
    ]


def job_calibration(corpus: Corpus) -> list[Holdout]:
    """Folds of pairs; then each year's campaigns left out, and each GPU's."""
    sites = {str(run.site): run.gpu for run in corpus.shared}
    holdouts = [Holdout(f"pair-{fold}", _pairs_in_fold(fold)) for fold in range(FOLDS)]
    for year in ("2019", "2020"):
        holdouts.append(Holdout(f"year-{year}", sites=frozenset(site for site in sites if year in site)))
    for gpu in sorted(set(sites.values())):
        holdouts.append(Holdout(f"gpu-{gpu}", sites=frozenset(site for site in sites if sites[site] == gpu)))
    return holdouts


def job_studies(corpus: Corpus) -> list[Holdout]:
    """An unseen model is unseen at both levels: its profiles come from the fold that left it out."""

    def involving(architecture: str) -> Callable[[Run], bool]:
        return lambda run: any(row.other["architecture"] == architecture for row in run.rows)

    rows = (row for run in corpus.shared for row in run.rows if not row.other.get("black_box"))
    architectures = sorted({str(row.other["architecture"]) for row in rows})
    studies = [Holdout(f"unseen-{a}", involving(a), operator=f"model-{fold_of(a)}") for a in architectures]
    validation = _pairs_in_fold(VALIDATION_FOLD)
    studies += [Holdout(name, validation, parts=parts) for name, parts in ABLATIONS.items() if parts]
    return [*studies, Holdout("ISACPP's way", validation, operator_counts=True)]
