"""What was fitted on multi-GPU measurements: the shipped constants, and a site's own links."""

from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from cotenant.schemas.interconnect import InterNodeLink, IntraNodeLink

SHIPPED = Path(__file__).with_name("constants.json")

AboveZero = Annotated[float, Field(gt=0)]
Width = Annotated[float, Field(ge=0)]


class Fitted(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)


class Link(Fitted):
    gb_per_s: AboveZero
    latency_ms: AboveZero
    two_node_factor: AboveZero = 1
    """On the transfer time with exactly two nodes, for which NCCL may pick another algorithm."""
    measured: bool = True
    """False where it was inferred from other links."""


class Reach(Fitted):
    """A 90% interval, in logarithms: the links are this much faster or slower, and then the whole step."""

    links: Width
    down: Width
    up: Width


class SiteLinks(Fitted):
    links: dict[str, Link]
    """By the preset that the site's rows named, or that was assumed for them."""
    intra_node: IntraNodeLink | None = None
    """The preset that its rows named most often, for requests that name none."""
    inter_node: InterNodeLink | None = None
    straggling: AboveZero
    largest_job_gpus: int


class Constants(Fitted):
    links: dict[str, Link]
    straggling: AboveZero
    overlap: AboveZero
    overlap_order: AboveZero
    late_factor: AboveZero
    largest_job_gpus: int
    measured_reach: Reach
    unmeasured_reach: Reach
    refit_reach: AboveZero
    """How many standard deviations a refitted curve's interval reaches to each side."""


@cache
def shipped_constants() -> Constants:
    return Constants.model_validate_json(SHIPPED.read_bytes())
