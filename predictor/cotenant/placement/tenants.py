"""Numbers for jobs on cards, and the predicted slowdowns of any groups of them."""

from collections import defaultdict

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.inference.engine import Engine
from cotenant.inference.profile import SoloProfile
from cotenant.placement.stages import ABSENT, Ints


class Tenants:
    """A tenant is a solo profile under a background load. Each distinct group is predicted once."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.profiles: list[SoloProfile] = []
        self._loads_pct: list[float] = []
        self._numbers: dict[tuple[int, float], int] = {}
        self._values = np.empty((0, 0))
        self._known: dict[tuple[int, ...], list[float]] = {}

    def number(self, profile: SoloProfile, background_pct: float = 0.0) -> int:
        number = self._numbers.setdefault((id(profile), background_pct), len(self.profiles))
        if number == len(self.profiles):
            self.profiles.append(profile)
            self._loads_pct.append(background_pct)
        return number

    @property
    def values(self) -> Floats:
        """`SoloProfile.values` by tenant's number."""
        if len(self._values) != len(self.profiles):
            self._values = np.array([profile.values for profile in self.profiles])
        return self._values

    def slowdowns(self, tenants: Ints) -> Floats:
        """For [groups, seats] in which no group is empty. An empty seat gets 1."""
        rows, order = np.arange(len(tenants))[:, None], np.argsort(tenants, axis=1)
        groups = list(map(tuple, tenants[rows, order].tolist()))
        unknown: defaultdict[tuple[int, int], list[tuple[int, ...]]] = defaultdict(list)
        for group in dict.fromkeys(groups):
            if group not in self._known:
                unknown[len(group), group.count(ABSENT)].append(group)
        for (_, empty), alike in unknown.items():
            self._known.update(zip(alike, self._predict(np.array(alike), empty).tolist(), strict=True))
        slowdown = np.empty(tenants.shape)
        slowdown[rows, order] = [self._known[group] for group in groups]
        return slowdown

    def _predict(self, groups: Ints, empty_seats: int) -> Floats:
        members = groups[:, empty_seats:]
        background = np.zeros((len(groups), 2))
        background[:, 1] = np.array(self._loads_pct)[members[:, 0]]
        slowdown = np.ones(groups.shape)
        slowdown[:, empty_seats:] = self._engine.groups(self.values[members], background).slowdown[:, :, 0]
        return slowdown
