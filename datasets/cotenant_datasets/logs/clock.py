"""Putting the logs' times and the job list's on one clock."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cotenant.errors import InputError, quoted


class Clock:
    """Times with no zone, such as nvidia-smi's, can be compared with each other, but with no others."""

    def __init__(self, zone: str | None) -> None:
        self._zone = None if zone is None else _zone_named(zone)
        self._examples: dict[bool, datetime] = {}

    def seconds(self, moment: datetime) -> float:
        has_zone = moment.tzinfo is not None
        self._examples.setdefault(has_zone, moment)
        if self._zone is None and len(self._examples) > 1:
            raise InputError(
                f"Some times have a zone ({self._examples[True]}) and some do not "
                f"({self._examples[False]}). Give their zone, as in --timezone Europe/Berlin or +02:00."
            )
        return (moment if has_zone else moment.replace(tzinfo=self._zone or UTC)).timestamp()


def _zone_named(name: str) -> tzinfo | None:
    try:
        if name.upper() in ("UTC", "Z"):
            return UTC
        return datetime.strptime(name, "%z").tzinfo if name.startswith(("+", "-")) else ZoneInfo(name)
    except (ValueError, OSError, ZoneInfoNotFoundError):
        raise InputError(
            f"Unknown time zone {quoted(name)}. Give one such as Europe/Berlin or +02:00."
        ) from None
