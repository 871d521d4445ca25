"""Predictions as plain values in the form of `Prediction`. Every way in shares them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cotenant.engine.engine import BundleEngine
from cotenant.engine.requests import ProfiledRequest
from cotenant.schemas.reply import PLACED_ESTIMATES

Document = dict[str, Any]


def replies(engine: BundleEngine, requests: Sequence[ProfiledRequest]) -> list[Document]:
    """One for each candidate. Those with equally many jobs go through the job level together."""
    by_size: defaultdict[int, list[int]] = defaultdict(list)
    for position, each in enumerate(requests):
        by_size[len(each.profiles)].append(position)
    if len(by_size) == 1:
        return list(_of_one_size(engine, requests))
    documents: dict[int, Document] = {}
    for positions in by_size.values():
        alike = [requests[position] for position in positions]
        documents.update(zip(positions, _of_one_size(engine, alike), strict=True))
    return [documents[position] for position in range(len(requests))]


def _of_one_size(engine: BundleEngine, requests: Sequence[ProfiledRequest]) -> Iterator[Document]:
    rows = np.array([profile.values for each in requests for profile in each.profiles])
    loads = [each.device.background for each in requests]
    background = None
    if any(loads):
        background = np.array([(load.memory_mib, load.utilization_pct) if load else (0, 0) for load in loads])
    groups = engine.groups(rows.reshape(len(requests), -1, rows.shape[1]), background)
    per_job = (
        *(groups.step_time_ms, groups.solo_step_time_ms, groups.slowdown),
        *(groups.samples_per_s, groups.memory_mib, groups.utilization_pct),
    )
    per_device = (groups.device_memory_mib, groups.device_utilization_pct)
    for each, fits, totals, figures in zip(
        requests,
        groups.fits.tolist(),
        np.concatenate(per_device, axis=1).tolist(),
        np.concatenate(per_job, axis=2).tolist(),
        strict=True,
    ):
        yield _reply(engine, each, fits, totals, figures)


def _reply(
    engine: BundleEngine, each: ProfiledRequest, fits: bool, totals: list[float], rows: list[list[float]]
) -> Document:
    device, setting, jobs, profiles = each
    load = device.background
    warnings: list[Document] = [
        {"code": code, "job": None, "message": message}
        for code, message in setting.notices(len(jobs), background=bool(load and load.utilization_pct))
    ]
    documents: list[Document] = []
    # Spelled out, because loops over the names would double the cost of a large batch.
    for position, row in enumerate(rows):
        job, profile = jobs[position], profiles[position]
        documents.append(
            {
                "id": job.id,
                "step_time_ms": {"value": row[0], "low": row[1], "high": row[2]},
                "solo_step_time_ms": {"value": row[3], "low": row[4], "high": row[5]},
                "slowdown": {"value": row[6], "low": row[7], "high": row[8]},
                "samples_per_s": {"value": row[9], "low": row[10], "high": row[11]},
                "memory_mib": {"value": row[12], "low": row[13], "high": row[14]},
                "utilization_pct": {"value": row[15], "low": row[16], "high": row[17]},
                "bottleneck": profile.bottleneck,
                "sync_time_ms": None,
                "scaling_efficiency": None,
            }
        )
        if job.placement:
            documents[-1] |= {name: _estimate(getattr(profile, name)) for name in PLACED_ESTIMATES}
        for code, message in profile.notices:
            warnings.append({"code": code, "job": position, "message": message})
    return {
        "gpu": setting.gpu.name,
        "sharing": setting.sharing,
        "site": setting.site,
        "fits": fits,
        "capacity_mib": setting.gpu.memory_mib,
        "memory_mib": {"value": totals[0], "low": totals[1], "high": totals[2]},
        "utilization_pct": {"value": totals[3], "low": totals[4], "high": totals[5]},
        "jobs": documents,
        "warnings": warnings,
        "bundle_version": engine.version,
    }


def _estimate(ends: Sequence[float]) -> Document:
    return dict(zip(("value", "low", "high"), map(float, ends), strict=True))
