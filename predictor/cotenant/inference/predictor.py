"""The library's way in."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cotenant.bundles.folder import SHIPPED, read_bundle
from cotenant.errors import InputError
from cotenant.gpus.catalog import Catalog
from cotenant.inference.engine import Engine
from cotenant.inference.models import Models
from cotenant.schemas.base import parse
from cotenant.schemas.reply import Prediction
from cotenant.schemas.request import PredictRequest

_JOB_ESTIMATES = (
    *("step_time_ms", "solo_step_time_ms", "slowdown", "samples_per_s", "memory_mib", "utilization_pct"),
)


class Predictor:
    """Predicts from the shipped bundle, or from the one in the folder `bundle`. Threads may share it."""

    def __init__(self, bundle: str | os.PathLike[str] | None = None) -> None:
        self._bundle = read_bundle(SHIPPED if bundle is None else Path(bundle))
        self._engine = Engine.of(self._bundle, Models(self._bundle.local_graphs), Catalog())

    def predict(self, request: PredictRequest | Mapping[str, Any]) -> Prediction:
        """How these jobs run when they share this GPU. Raises `InputError`."""
        request = parse(PredictRequest, request)
        setting = self._engine.setting(request.gpu, request.sharing, request.site)
        profiles = []
        for position, job in enumerate(request.jobs):
            try:
                profiles.append(self._engine.profile(job, setting))
            except InputError as error:
                raise error.within("jobs", position) from None
        load = request.background
        background = np.array([[load.memory_mib, load.utilization_pct]]) if load else None
        groups = self._engine.groups(np.array([[profile.values for profile in profiles]]), background)

        def estimate(values: Any) -> dict[str, float]:
            return dict(zip(("value", "low", "high"), values.tolist(), strict=True))

        shared = setting.notices(len(profiles), background=bool(load and load.utilization_pct))
        return Prediction.model_validate(
            {
                "gpu": setting.gpu.name,
                "sharing": setting.sharing,
                "site": setting.site,
                "fits": bool(groups.fits[0]),
                "capacity_mib": setting.gpu.memory_mib,
                "memory_mib": estimate(groups.device_memory_mib[0]),
                "utilization_pct": estimate(groups.device_utilization_pct[0]),
                "jobs": [
                    {"id": job.id, "bottleneck": profile.bottleneck}
                    | {name: estimate(getattr(groups, name)[0, position]) for name in _JOB_ESTIMATES}
                    for position, (job, profile) in enumerate(zip(request.jobs, profiles, strict=True))
                ],
                "warnings": [notice._asdict() for notice in shared]
                + [
                    {**notice._asdict(), "job": position}
                    for position, profile in enumerate(profiles)
                    for notice in profile.notices
                ],
                "bundle_version": self._bundle.card.version,
            }
        )
