"""The JSON documents of a bundle."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from cotenant.model.parallel.constants import SiteLinks
from cotenant.schemas.request import Sharing

FORMAT = "cotenant-bundle"
FORMAT_VERSION = 1

Quantity = Literal[
    "step_time", "memory", "utilization", "slowdown", "slowdown_given_solo", "device_utilization"
]
# In order of falling evidence. The last is an unmeasured GPU that is not NVIDIA's.
Situation = Literal["known_site", "unknown_site", "unmeasured_gpu", "other_maker"]
Width = Annotated[float, Field(ge=0)]


class Document(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Band(Document):
    """How far a 90% interval reaches below and above the value: constant + slope x a covariate.

    quantity             error                  covariate
    step_time            log(measured / value)  the host's share of the step
    memory               MiB                    the value
    utilization          share, 0 to 1          the idle share
    slowdown             log(measured / value)  log(the sharing formula's slowdown)
    device_utilization   share, 0 to 1          none
    """

    low: tuple[Width, Width]
    high: tuple[Width, Width]


class Evidence(Document):
    """What was measured."""

    gpus: tuple[str, ...] = ()
    quantities: tuple[Literal["step_time", "memory", "utilization"], ...] = ()
    sharing: dict[Sharing, tuple[str, ...]] = {}
    """The GPUs on which each mode was measured."""
    largest_group: int = 1
    largest_weights_mib: float = 0
    longest_pass_ms: float = 0


class Site(Document):
    parameters: dict[str, float]
    """Every one of `cotenant.model.parameters.PARAMETERS`."""
    evidence: Evidence
    timed_loader: bool = False
    """Whether every step time of this site included its input pipeline, so that its answers do too."""
    bands: dict[Quantity, Band] = {}
    """From this site's own held-out runs. Where one is absent, the bundle's applies."""


class Calibration(Document):
    population: Site
    """For callers with no site. Its evidence is that of the sites it was fitted on; retraining keeps it."""
    sites: dict[str, Site]
    default_site: str | None = None
    bands: dict[Quantity, dict[Situation, Band]]
    links: dict[str, SiteLinks] = {}
    """The interconnect of each site that measured jobs on several GPUs."""


class DataSource(Document):
    name: str
    rows: int
    credit: str | None = None
    licence: str | None = None


class StoredFile(Document):
    name: Annotated[str, Field(pattern=r"^[a-z]+-[0-9a-f]{12}\.[a-z.]+$")]
    sha256: str


class ModelCard(Document):
    """`card.json`: what the bundle is, and the hash of each of its other files."""

    format: Literal["cotenant-bundle"] = "cotenant-bundle"
    format_version: int = FORMAT_VERSION
    version: str
    """A digest of the files, which replies give as `bundle_version`."""
    parent_version: str | None = None
    """The bundle that it was retrained from."""
    files: dict[str, StoredFile]
    sources: tuple[DataSource, ...] = ()
    errors: dict[str, dict[str, Any]] = {}
    """Held-out errors, by task."""
