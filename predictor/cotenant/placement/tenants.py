"""Numbers for jobs on cards, and the predicted slowdowns of any groups of them."""

import numpy as np

from cotenant.costs.amount import Floats
from cotenant.engine.engine import Engine
from cotenant.model.profile import Figures, SoloProfile, figures_of
from cotenant.placement.memo import GroupMemo
from cotenant.placement.stages import Ints


class Tenants:
    """A tenant is a solo profile under a background load. Each distinct group is predicted once."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.profiles: list[SoloProfile] = []
        self._loads_pct: list[float] = []
        self._numbers: dict[tuple[int, float], int] = {}
        self._values = np.empty((0, 0))
        self.slowdowns = GroupMemo(self._predict).slowdowns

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

    @property
    def figures(self) -> Figures:
        """By tenant's number."""
        return figures_of(self.values)

    def _predict(self, groups: Ints) -> Floats:
        background = np.zeros((len(groups), 2))
        background[:, 1] = np.array(self._loads_pct)[groups[:, 0]]
        return self._engine.groups(self.values[groups], background).slowdown[:, :, 0]
