"""Both levels behind their caches. Every way in asks this, so all give the same answers."""

from collections.abc import Hashable
from typing import Protocol

from cotenant.bundle.folder import JOB_NETWORK, OPERATOR_NETWORK, Bundle
from cotenant.bundle.format import Calibration
from cotenant.cache import BoundedCache
from cotenant.costs.amount import Floats
from cotenant.engine.models import Models
from cotenant.errors import InputError
from cotenant.gpus.catalog import Catalog
from cotenant.gpus.precision import check_precision
from cotenant.graphs.graph import Graph
from cotenant.model.estimator import Estimator, Preparer, SoloEstimate
from cotenant.model.groups import Groups, predict_groups
from cotenant.model.networks import JOB_INPUTS, OPERATOR_INPUTS, Network, OnnxNetwork
from cotenant.model.parallel.buckets import late_share
from cotenant.model.parallel.constants import Constants, shipped_constants
from cotenant.model.parallel.job import DataParallel, Placed
from cotenant.model.parallel.links import Links
from cotenant.model.platform import Platform
from cotenant.model.profile import SoloProfile, make_profile
from cotenant.schemas.gpu import GpuSpec
from cotenant.schemas.interconnect import Interconnect
from cotenant.schemas.reply import Notice
from cotenant.schemas.request import Job, Sharing

DEFAULT_CACHE_SIZE = 16384


class GraphSource(Protocol):
    def identity(self, model: str) -> Hashable: ...
    def graph(self, model: str) -> Graph: ...


def networks_of(bundle: Bundle) -> tuple[Network, Network]:
    """The operator level and the job level."""
    return (
        OnnxNetwork(bundle.files[OPERATOR_NETWORK], OPERATOR_INPUTS),
        OnnxNetwork(bundle.files[JOB_NETWORK], JOB_INPUTS),
    )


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
        self._estimates: BoundedCache[SoloEstimate] = BoundedCache(cache_size)
        self._platforms: BoundedCache[Platform] = BoundedCache(4096)
        self._placed: BoundedCache[Placed] = BoundedCache(cache_size)
        self._late_shares: BoundedCache[float] = BoundedCache(4096)

    @classmethod
    def of(
        cls, bundle: Bundle, models: GraphSource, catalog: Catalog, *, cache_size: int = DEFAULT_CACHE_SIZE
    ) -> "Engine":
        return cls(*networks_of(bundle), bundle.calibration, models, catalog, cache_size=cache_size)

    def platform(self, gpu: str | GpuSpec, sharing: Sharing, site: str | None) -> Platform:
        """Raises `InputError` at `gpu`."""
        return self._platforms.get((gpu, sharing, site), lambda: self._platform(gpu, sharing, site))

    def profile(
        self,
        job: Job,
        platform: Platform,
        *,
        timed_loader: bool = False,
        interconnect: Interconnect | None = None,
    ) -> SoloProfile:
        """The job with no card shared, at its placement. Raises `InputError` at one of the job's fields.

        `timed_loader` adds the site's own input pipeline, to match a measurement that includes it.
        """
        if job.placement is None:
            return self._single(job, platform, timed_loader)
        key = self.profile_key(job, platform, timed_loader=timed_loader, interconnect=interconnect)
        return self.profiles.get(
            key, lambda: self.placed(job, platform, interconnect, timed_loader=timed_loader).profile
        )

    def profile_key(
        self,
        job: Job,
        platform: Platform,
        *,
        timed_loader: bool = False,
        interconnect: Interconnect | None = None,
    ) -> Hashable:
        key = self._single_key(job, platform, timed_loader)
        return key if job.placement is None else (key, tuple(job.placement), interconnect)

    def placed(
        self, job: Job, platform: Platform, interconnect: Interconnect | None, *, timed_loader: bool = False
    ) -> Placed:
        """The profile, with what the job's placement costs it."""
        placement = job.placement or [1]
        return self._placed.get(
            self.profile_key(job, platform, timed_loader=timed_loader, interconnect=interconnect),
            lambda: self.data_parallel(job, platform, interconnect, timed_loader=timed_loader).placed(
                placement
            ),
        )

    def data_parallel(
        self,
        job: Job,
        platform: Platform,
        interconnect: Interconnect | None,
        *,
        timed_loader: bool = False,
        constants: Constants | None = None,
    ) -> DataParallel:
        """The job at any placement, whatever its own. `constants` stand in for the shipped ones."""
        single = self._single(job, platform, timed_loader)
        late = self._late_shares.get(
            self.models.identity(job.model), lambda: late_share(self.models.graph(job.model))
        )
        site = None if platform.site is None else self.calibration.links.get(platform.site)
        links = Links(constants or shipped_constants(), site, platform.gpu.name, interconnect)
        return DataParallel(job, single, late, links)

    def cache_counts(self) -> tuple[int, int]:
        """How many profiles were found in the cache, and how many were computed."""
        return self.profiles.hits, self.profiles.misses

    def groups(self, profiles: Floats, background: Floats | None = None) -> Groups:
        """For groups of one size: `SoloProfile.values` as [groups, jobs, width], and [groups, (MiB, %)]."""
        return predict_groups(self.job_network, profiles, background)

    def _single(self, job: Job, platform: Platform, timed_loader: bool) -> SoloProfile:
        key = self._single_key(job, platform, timed_loader)
        return self.profiles.get(key, lambda: self._profile(job, platform, timed_loader))

    def _single_key(self, job: Job, platform: Platform, timed_loader: bool) -> Hashable:
        solo = job.solo and (job.solo.step_time_ms, job.solo.memory_mib, job.solo.utilization_pct)
        return self._estimate_key(job, platform, timed_loader), job.loader_samples_per_s, solo

    def _estimate_key(self, job: Job, platform: Platform, timed_loader: bool) -> Hashable:
        return (
            platform,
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
            timed_loader,
        )

    def _platform(self, gpu: str | GpuSpec, sharing: Sharing, site: str | None) -> Platform:
        spec = self.catalog.resolve(gpu)
        try:
            listed = isinstance(gpu, str) or self.catalog.resolve(spec.name) == spec
        except InputError:  # a card of the caller's own, which a retrained bundle may have measured
            listed = True
        return Platform(self.calibration, spec, sharing, site, listed=listed)

    def _profile(self, job: Job, platform: Platform, timed_loader: bool) -> SoloProfile:
        graph = self.models.graph(job.model)
        notices = []
        if fallback := check_precision(platform.gpu, job.precision):
            notices.append(Notice("precision_fallback", fallback))
        if graph.inference_export and job.phase == "training":
            message = "The file was exported for inference and has lost its batch norms: training costs more."
            notices.append(Notice("inference_export", message))
        timed_loader = timed_loader or (platform.timed_loader and job.loader_samples_per_s is None)
        # Measured solo values and the loader's ceiling only finish an estimate, so they share one.
        estimate = self._estimates.get(
            self._estimate_key(job, platform, timed_loader),
            lambda: self._estimator.estimate(graph, job, platform, timed_loader=timed_loader),
        )
        return make_profile(estimate, job, platform, notices)


class BundleEngine(Engine):
    models: Models

    def __init__(
        self,
        bundle: Bundle,
        models: Models,
        catalog: Catalog,
        *,
        cache_size: int = DEFAULT_CACHE_SIZE,
        preparer: Preparer | None = None,
    ) -> None:
        self.bundle = bundle
        self.version = bundle.card.version
        self._preparer = preparer or Preparer()
        super().__init__(
            *networks_of(bundle),
            bundle.calibration,
            models,
            catalog,
            cache_size=cache_size,
            preparer=self._preparer,
        )

    def successor(self, bundle: Bundle) -> "BundleEngine":
        """An engine for another bundle. It keeps what was derived from the graphs, which is the slow part."""
        models = self.models.with_local(bundle.local_graphs)
        return BundleEngine(
            bundle, models, self.catalog, cache_size=self.profiles.capacity, preparer=self._preparer
        )
