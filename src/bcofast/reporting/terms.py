"""The user's names, units and signs for what a learner sees as numbers."""

from typing import Any, NamedTuple

import numpy as np

from bcofast.core.checks import Floats
from bcofast.reporting.evidence import Evidence, Table


class Axis(NamedTuple):
    """One coordinate of an action. A choice has `labels`, and its coordinate indexes them."""

    name: str
    is_whole: bool = False
    is_log: bool = False
    labels: tuple[str, ...] = ()


class Bound(NamedTuple):
    """The mean of sign * name must be at most `bound`."""

    name: str
    sign: float
    bound: float
    text: str


class Terms:
    """Those of an `Optimizer`. A front end with names of its own overrides them."""

    sign = 1.0

    def __init__(self, evidence: Evidence) -> None:
        self.domain = evidence.domain
        self.axes = [Axis(f"x[{i}]") for i in range(len(evidence.start))]
        self.bounds = [
            Bound(f"measured[{k}]", 1.0, bound, f"measured[{k}] <= {bound:g}")
            for k, bound in enumerate(evidence.bounds.tolist())
        ]

    def settings(self, action: Floats) -> Any:
        """An action as `recommend` gives it."""
        return action.copy()

    def values(self, axis: int, coordinates: Floats) -> Floats:
        """The numbers to show for these coordinates."""
        return coordinates

    def named_limits(self, estimates: Floats) -> dict[str, tuple[float, float, float]]:
        """Rows of (estimate, low, high), by the name of what is measured."""
        rows = zip(self.bounds, estimates.tolist(), strict=True)
        return {bound.name: (mean, low, high) for bound, (mean, low, high) in rows}

    def allowed(self, actions: Floats) -> Floats:
        """For each action within the bounds, an allowed one nearby, or else a row of NaN."""
        return np.asarray(self.domain.project(actions))

    def history(self) -> Table | None:
        """Every told round, if the front end keeps them."""
        return None
