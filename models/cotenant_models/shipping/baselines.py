"""What the networks have to beat: a plain formula, and boosted trees on summary features."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from cotenant.costs.amount import Floats
from cotenant.costs.kinds import LIBRARIES
from cotenant.model import profile
from cotenant.model.groups import formula_slowdowns
from cotenant.model.roofline import COMPUTE, GPU_FEATURES, HOST, MEMORY
from cotenant_models.evaluation.comparisons import Measure
from cotenant_models.training.examples import MEMORY_KINDS, Example
from cotenant_models.training.groups import GroupExample

Guess = Callable[[Example, str | None], dict[Measure, float]]
"""From an example, and the site that the caller names, to each measure's value."""

_MEMORY_MEASURES: tuple[Measure, ...] = ("memory", "reserved_memory", "allocated_memory")


def plain_solo(examples: Sequence[Example]) -> Guess:
    """The roofline times a site's median ratio; tensors plus a site's median overhead; a constant load.

    Allocated memory is four times the weights, the usual rule of thumb.
    """
    differences: dict[str | None, list[tuple[float, float, float]]] = {}
    for each in examples:
        overhead = each.labels.memory_mib - each.footprint.allocated_mib
        overhead = math.nan if each.labels.memory_is_lower_bound else overhead
        values = (each.labels.step_ms / _roofline_ms(each), overhead, each.labels.utilization)
        differences.setdefault(each.run.site, []).append(values)
    medians = {site: _medians(values) for site, values in differences.items()}
    typical = _medians(list(medians.values()))

    def guess(example: Example, site: str | None) -> dict[Measure, float]:
        own = medians.get(site, typical)
        ratio, overhead, utilization = np.where(np.isnan(own), typical, own).tolist()
        return {
            "step_time": ratio * _roofline_ms(example),
            "memory": example.footprint.allocated_mib + overhead,
            "reserved_memory": example.footprint.allocated_mib + overhead,
            "allocated_memory": 4 * example.weights_mib,
            "utilization": 100 * utilization,
        }

    return guess


def trees_solo(
    examples: Sequence[Example], asked: Sequence[tuple[Example, str | None]]
) -> dict[Measure, Floats]:
    """Time and memory are learned as ratios to the roofline and to the tensors, which suits trees best."""
    sites = {site: at for at, site in enumerate(dict.fromkeys(example.run.site for example in examples))}
    known = np.array([_summary(each, sites[each.run.site]) for each in examples])
    unknown = np.array([_summary(each, sites.get(site, math.nan)) for each, site in asked])
    step, memory, utilization, _, is_lower_bound, _ = np.array([each.labels for each in examples]).T
    memory = np.where(is_lower_bound > 0, np.nan, memory)
    step_ms = np.exp(_boosted(known, np.log(step) - known[:, 1], unknown) + unknown[:, 1])
    memory_mib = np.exp(_boosted(known, np.log(memory) - known[:, 2], unknown) + unknown[:, 2])
    guesses: dict[Measure, Floats] = dict.fromkeys(_MEMORY_MEASURES, memory_mib)
    return guesses | {"step_time": step_ms, "utilization": 100 * _boosted(known, utilization, unknown)}


def plain_slowdowns(example: GroupExample) -> Floats:
    slowdowns: Floats = formula_slowdowns(example.profiles[None], np.array([[example.background]]))[0]
    return slowdowns


def trees_slowdowns(examples: Sequence[GroupExample], asked: Sequence[GroupExample]) -> list[Floats]:
    """From each job's solo features and the sum of its neighbours', and the site."""
    sites = {site: at for at, site in enumerate(dict.fromkeys(example.run.site for example in examples))}

    def table(groups: Sequence[GroupExample]) -> Floats:
        rows = []
        for group in groups:
            own = group.profiles[:, profile.FEATURES][:, : profile.PHYSICAL_FEATURES + GPU_FEATURES]
            site = np.full((len(own), 1), sites.get(group.run.site, math.nan))
            rows.append(np.hstack([site, own, own.sum(axis=0) - own]))
        return np.concatenate(rows)

    measured = np.log(np.concatenate([example.slowdowns for example in examples]))
    guesses = np.maximum(np.exp(_boosted(table(examples), measured, table(asked))), 1)
    return np.split(guesses, np.cumsum([len(group.profiles) for group in asked])[:-1])


def _boosted(known: Floats, targets: Floats, unknown: Floats) -> Floats:
    """The first column is the site."""
    labelled = ~np.isnan(targets)
    trees = HistGradientBoostingRegressor(
        max_iter=300, min_samples_leaf=5, categorical_features=[0], early_stopping=False, random_state=0
    )
    guesses: Floats = trees.fit(known[labelled], targets[labelled]).predict(unknown)
    return guesses


def _roofline_ms(example: Example) -> float:
    return float(np.maximum(example.terms[:, COMPUTE], example.terms[:, MEMORY]).sum())


def _summary(example: Example, site: float) -> list[float]:
    job, roofline = example.run.rows[0].job, _roofline_ms(example)
    by_library = example.site_design[:, 1 : 1 + len(LIBRARIES)].T @ example.terms[:, (COMPUTE, MEMORY)]
    sizes = (roofline, example.footprint.allocated_mib, example.weights_mib + 1e-3, job.batch_size)
    return [
        site,
        *map(math.log, sizes),
        *(by_library / roofline).ravel().tolist(),
        example.terms[:, HOST].sum() / roofline,
        example.terms[0, -1] * example.footprint.timed_loader / roofline,
        example.footprint.largest_tensor_mib / example.footprint.allocated_mib,
        MEMORY_KINDS.index(example.run.rows[0].memory_kind),
        example.context[:, 0].mean(),
        *example.context[0, 5:].tolist(),
    ]


def _medians(rows: Sequence[Sequence[float] | Floats]) -> Floats:
    columns = (column[~np.isnan(column)] for column in np.array(rows).T)
    return np.array([np.median(column) if len(column) else math.nan for column in columns])
