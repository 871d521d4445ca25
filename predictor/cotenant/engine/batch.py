"""Many requests at once, each with its own answer or refusal."""

from collections.abc import Iterator, Sequence

from cotenant.engine.engine import BundleEngine
from cotenant.engine.replies import Document, replies
from cotenant.engine.requests import ProfiledRequest, profile_request
from cotenant.errors import InputError, Location
from cotenant.schemas.base import parse
from cotenant.schemas.request import PredictRequest

# Enough to spread the job level's fixed cost, and few enough for the work to stay in the processor's cache.
_REQUESTS_PER_PART = 128


def batch_results(
    engine: BundleEngine, requests: Sequence[object], *, within: Location = ()
) -> Iterator[list[Document]]:
    """The results in order, a part at a time. A refusal's location starts with `within`."""
    for start in range(0, len(requests), _REQUESTS_PER_PART):
        profiled: list[ProfiledRequest] = []
        refusals: dict[int, Document] = {}
        for offset, item in enumerate(requests[start : start + _REQUESTS_PER_PART]):
            try:
                request = parse(PredictRequest, item)
                profiled.append(profile_request(engine, request, request.jobs))
            except InputError as error:
                refusals[offset] = {"detail": error.within(*within, "requests", start + offset).detail}
        results = replies(engine, profiled)
        for offset, refusal in refusals.items():
            results.insert(offset, refusal)
        yield results
