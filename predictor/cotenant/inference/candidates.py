"""A request with everything looked up, ready for the job level."""

from collections.abc import Iterable
from typing import NamedTuple

from cotenant.errors import InputError
from cotenant.inference.engine import Engine
from cotenant.inference.profile import SoloProfile
from cotenant.inference.setting import Setting
from cotenant.schemas.request import Device, Job


class Candidate(NamedTuple):
    device: Device
    setting: Setting
    jobs: list[Job]
    profiles: list[SoloProfile]


def candidate(engine: Engine, device: Device, jobs: list[Job]) -> Candidate:
    """Raises `InputError` at one of the request's fields."""
    setting = engine.setting(device.gpu, device.sharing, device.site)
    profiles: list[SoloProfile] = []
    try:
        for job in jobs:
            profiles.append(engine.profile(job, setting, interconnect=device.interconnect))
    except InputError as error:
        raise error.within("jobs", len(profiles)) from None
    return Candidate(device, setting, jobs, profiles)


def is_cached(engine: Engine, device: Device, jobs: Iterable[Job]) -> bool:
    """Whether `candidate` has nothing to compute, and so no graph to load."""
    setting = engine.setting(device.gpu, device.sharing, device.site)
    for job in jobs:
        if engine.profile_key(job, setting, interconnect=device.interconnect) not in engine.profiles:
            return False
    return True
