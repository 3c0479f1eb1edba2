"""The constraints that Optuna's trials set, as a `Tuner`'s measured limits."""

import math
from collections.abc import Collection, Mapping

from bcofast.tuning._limits import MAX_LIMITS


class Constraints:
    """Optuna's keys may be any text, so the limits get names of their own.

    Each key has a limit, in the order of their appearance. The last limit takes the largest of
    all that are left over, which is at most zero exactly when each of them is.
    """

    def __init__(self) -> None:
        self.places: dict[str, int] = {}
        self.names: list[str] = []

    def see(self, keys: Collection[str]) -> bool:
        """Returns whether they call for a new limit."""
        known = len(self.places)
        for key in keys:
            self.places.setdefault(key, min(len(self.places), MAX_LIMITS - 1))
        return known < min(len(self.places), MAX_LIMITS)

    def limits(self) -> list[str]:
        """Name the limits, and return their text."""
        self.names = [f"constraint_{k}" for k in range(min(len(self.places), MAX_LIMITS))]
        return [f"{name} <= 0" for name in self.names]

    def measured(self, values: Mapping[str, float]) -> dict[str, float] | None:
        """What to tell the tuner. A constraint that the trial lacks was not measured."""
        measured = dict.fromkeys(self.names, math.nan)
        for key, value in values.items():
            name = self.names[self.places[key]]
            if value > -math.inf and not value <= measured[name]:
                measured[name] = value
        return measured or None
