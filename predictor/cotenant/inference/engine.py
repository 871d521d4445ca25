"""Both levels behind their caches. Every way in asks this, so all give the same answers."""

from collections.abc import Hashable
from typing import Protocol

from cotenant.bundles.contents import Calibration
from cotenant.bundles.folder import JOB_NETWORK, OPERATOR_NETWORK, Bundle
from cotenant.cache import BoundedCache
from cotenant.costs.amount import Floats
from cotenant.errors import InputError
from cotenant.gpus.catalog import Catalog
from cotenant.gpus.precision import check_precision
from cotenant.gpus.spec import GpuSpec
from cotenant.graphs.graph import Graph
from cotenant.inference.estimator import Estimator, Preparer
from cotenant.inference.groups import Groups, predict_groups
from cotenant.inference.networks import JOB_INPUTS, OPERATOR_INPUTS, Network, OnnxNetwork
from cotenant.inference.profile import SoloProfile, make_profile
from cotenant.inference.setting import Notice, Setting
from cotenant.schemas.request import Job, Sharing

DEFAULT_CACHE_SIZE = 16384


class GraphSource(Protocol):
    def identity(self, model: str) -> Hashable: ...
    def graph(self, model: str) -> Graph: ...


class Engine:
    def __init__(
        self,
        operator_network: Network,
        job_network: Network,
        calibration: Calibration,
        models: GraphSource,
        catalog: Catalog,
        *,
        cache_size: int = DEFAULT_CACHE_SIZE,
        preparer: Preparer | None = None,
    ) -> None:
        self.operator_network, self.job_network = operator_network, job_network
        self.calibration, self.models, self.catalog = calibration, models, catalog
        self.profiles: BoundedCache[SoloProfile] = BoundedCache(cache_size)
        self._estimator = Estimator(operator_network, preparer)
        self._settings: BoundedCache[Setting] = BoundedCache(4096)

    @classmethod
    def of(
        cls, bundle: Bundle, models: GraphSource, catalog: Catalog, *, cache_size: int = DEFAULT_CACHE_SIZE
    ) -> "Engine":
        operator_network = OnnxNetwork(bundle.files[OPERATOR_NETWORK], OPERATOR_INPUTS)
        job_network = OnnxNetwork(bundle.files[JOB_NETWORK], JOB_INPUTS)
        return cls(operator_network, job_network, bundle.calibration, models, catalog, cache_size=cache_size)

    def setting(self, gpu: str | GpuSpec, sharing: Sharing, site: str | None) -> Setting:
        """Raises `InputError` at `gpu`."""
        return self._settings.get((gpu, sharing, site), lambda: self._setting(gpu, sharing, site))

    def profile(self, job: Job, setting: Setting, *, timed_loader: bool = False) -> SoloProfile:
        """Raises `InputError` at one of the job's fields.

        `timed_loader` adds the site's own input pipeline, to match a measurement that includes it.
        """
        key = self.profile_key(job, setting, timed_loader=timed_loader)
        return self.profiles.get(key, lambda: self._profile(job, setting, timed_loader))

    def profile_key(self, job: Job, setting: Setting, *, timed_loader: bool = False) -> Hashable:
        solo = job.solo
        return (
            setting,
            self.models.identity(job.model),
            job.batch_size,
            job.accumulation_steps,
            job.precision,
            job.optimizer,
            job.phase,
            job.seq_len,
            job.image_size,
            job.attention,
            job.channels_last,
            job.activation_checkpointing,
            job.loader_samples_per_s,
            solo and (solo.step_time_ms, solo.memory_mib, solo.utilization_pct),
            timed_loader,
        )

    def groups(self, profiles: Floats, background: Floats | None = None) -> Groups:
        """For groups of one size: `SoloProfile.values` as [groups, jobs, width], and [groups, (MiB, %)]."""
        return predict_groups(self.job_network, profiles, background)

    def _setting(self, gpu: str | GpuSpec, sharing: Sharing, site: str | None) -> Setting:
        spec = self.catalog.resolve(gpu)
        try:
            listed = isinstance(gpu, str) or self.catalog.resolve(spec.name) == spec
        except InputError:  # a card of the caller's own, which a retrained bundle may have measured
            listed = True
        return Setting(self.calibration, spec, sharing, site, listed=listed)

    def _profile(self, job: Job, setting: Setting, timed_loader: bool) -> SoloProfile:
        graph = self.models.graph(job.model)
        notices = []
        if fallback := check_precision(setting.gpu, job.precision):
            notices.append(Notice("precision_fallback", fallback))
        if graph.inference_export and job.phase == "training":
            message = "The file was exported for inference and has lost its batch norms: training costs more."
            notices.append(Notice("inference_export", message))
        estimate = self._estimator.estimate(graph, job, setting, timed_loader=timed_loader)
        return make_profile(estimate, job, setting, notices)
