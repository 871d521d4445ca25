"""A GPU, a sharing mode and a site together, and how much evidence the bundle has for them."""

import numpy as np

from cotenant.errors import quoted, suggestion
from cotenant.model.calibration import Calibration
from cotenant.model.features import gpu_features
from cotenant.model.intervals import SHARING_BANDS, SOLO_BANDS, UNBOUNDED, Band, situation_of
from cotenant.model.sites import KERNEL_PARAMETERS, LEARNED_PARAMETERS, SHARING_PARAMETERS, Evidence
from cotenant.schemas.gpu import GpuSpec
from cotenant.schemas.reply import Notice
from cotenant.schemas.request import Sharing


class Platform:
    """Compared by identity: the engine makes one for each distinct combination."""

    def __init__(
        self, calibration: Calibration, gpu: GpuSpec, sharing: Sharing, site: str | None, *, listed: bool
    ) -> None:
        """`listed` says that the card is the catalog's, and not another specification under its name."""
        self.gpu, self.gpu_features, self.sharing = gpu, gpu_features(gpu), sharing
        self.site = calibration.default_site if site is None else site
        self._calibration, self.constants = calibration, calibration.constants
        self._known = calibration.sites.get(self.site) if self.site is not None else None
        self.site_links = None if self.site is None else calibration.links.get(self.site)
        self.evidence = calibration.population.evidence
        own = self._known.evidence if self._known else self.evidence
        self.largest_weights_mib = max(self.evidence.largest_weights_mib, own.largest_weights_mib)
        self.longest_pass_ms = max(self.evidence.longest_pass_ms, own.longest_pass_ms)
        self.timed_loader = self._known is not None and self._known.timed_loader
        self.parameters = (self._known or calibration.population).parameters
        self.kernel_parameters = np.array(
            [self.parameters[n] for n in KERNEL_PARAMETERS | LEARNED_PARAMETERS]
        )

        self._listed = listed
        gpu_measured = listed and gpu.name in self.evidence.gpus
        sharing_measured = listed and gpu.name in self.evidence.sharing.get(sharing, ())
        here = self._known.evidence if self._known and listed else None
        measured_here = here.quantities if here and gpu.name in here.gpus else ()
        shared_here = here is not None and gpu.name in here.sharing.get(sharing, ())
        # What a site learned about sharing holds for the cards and the mode that it measured.
        source = self.parameters if shared_here else calibration.population.parameters
        applies = shared_here or sharing_measured
        self.sharing_parameters = [source[name] * applies for name in SHARING_PARAMETERS]
        self.largest_group = (here if here and shared_here else self.evidence).largest_group

        self.bands = {
            **{name: self._band(name, name in measured_here, gpu_measured) for name in SOLO_BANDS},
            **{name: self._band(name, shared_here, sharing_measured) for name in SHARING_BANDS},
        }
        self._notices = tuple(self._own_notices())
        self._sharing_seen = any(gpu.name in each.sharing.get(sharing, ()) for each in self._all_evidence())

    def notices(self, jobs: int, *, background: bool) -> tuple[Notice, ...]:
        """The warnings about the device, for a group of this many jobs."""
        notices = self._notices
        if jobs + background > 1 and not self._sharing_seen:
            message = f"No {self.sharing} sharing was measured on {self.gpu.name}; slowdowns are inferred."
            notices += (Notice("unmeasured_sharing", message),)
        if jobs + background > max(self.largest_group, 2):
            message = f"No group of more than {self.largest_group} was measured; slowdowns are extrapolated."
            notices += (Notice("unmeasured_group_size", message),)
        return notices

    def _all_evidence(self) -> list[Evidence]:
        sites = [self._calibration.population, *self._calibration.sites.values()]
        return [site.evidence for site in sites if self._listed]

    def _own_notices(self) -> list[Notice]:
        notices = []
        if not any(self.gpu.name in evidence.gpus for evidence in self._all_evidence()):
            message = f"Nothing was measured on {self.gpu.name}; the answer rests on its specification."
            notices.append(Notice("unmeasured_gpu", message))
        if self.site is not None and self._known is None:
            message = f"The bundle has no site {quoted(self.site)}; the answer is for a typical one."
            notices.append(Notice("unknown_site", message + suggestion(self.site, self._calibration.sites)))
        return notices

    def _band(self, name: str, measured_here: bool, measured: bool) -> Band:
        if measured_here and self._known and name in self._known.bands:
            return self._known.bands[name]
        situation = situation_of(self.gpu, known_site=measured_here, measured_gpu=measured)
        return self._calibration.bands.get(name, {}).get(situation, UNBOUNDED)
