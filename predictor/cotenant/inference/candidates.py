"""A request with everything looked up, ready for the job level."""

from collections.abc import Iterable
from typing import NamedTuple

from cotenant.errors import InputError
from cotenant.inference.engine import Engine
from cotenant.inference.profile import SoloProfile
from cotenant.inference.setting import Setting
from cotenant.schemas.request import Job, PredictRequest


class Candidate(NamedTuple):
    request: PredictRequest
    setting: Setting
    profiles: list[SoloProfile]


def candidate(engine: Engine, request: PredictRequest) -> Candidate:
    """Raises `InputError` at one of the request's fields."""
    setting = engine.setting(request.gpu, request.sharing, request.site)
    return Candidate(request, setting, profiles_of(engine, request.jobs, setting))


def profiles_of(engine: Engine, jobs: Iterable[Job], setting: Setting) -> list[SoloProfile]:
    profiles: list[SoloProfile] = []
    try:
        for job in jobs:
            profiles.append(engine.profile(job, setting))
    except InputError as error:
        raise error.within("jobs", len(profiles)) from None
    return profiles


def uncached_jobs(engine: Engine, request: PredictRequest) -> list[Job]:
    """The jobs for which `candidate` would have to compute, and perhaps to load a graph."""
    setting = engine.setting(request.gpu, request.sharing, request.site)
    return [job for job in request.jobs if engine.profile_key(job, setting) not in engine.profiles]
