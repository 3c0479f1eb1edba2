"""A tuner's report, in the user's names and signs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from bcofast.core.checks import Floats
from bcofast.reporting.evidence import Evidence, Table
from bcofast.reporting.report import Report, report_from
from bcofast.reporting.terms import Axis, Bound, Terms
from bcofast.tuning.parameters import Range

if TYPE_CHECKING:
    from bcofast.tuning.tuner import Tuner


def report(tuner: Tuner) -> Report:
    with tuner._lock:
        evidence = Evidence(tuner._learner)
        terms = _TunerTerms(tuner)
    return report_from(evidence, terms)


class _TunerTerms(Terms):
    """An action is the positions: first the numbers', and then the choices'."""

    def __init__(self, tuner: Tuner) -> None:
        self.sign, self._space, self._limits = tuner._sign, tuner._space, tuner._limits
        self._codec, self._rules = tuner._learner.codec, tuner._learner.rules
        self._lines = [each._line for each in self._space.ranges.values()]
        self.bounds = [Bound(e.name, e.sign, e.bound, e.text) for e in self._limits.each]
        self.axes = [
            Axis(name, each.step is not None, each.log)
            if isinstance(each, Range)
            else Axis(name, True, False, tuple(map(str, self._space.listed[name].values)))
            for name, each in self._space.tuned.items()
        ]
        self._told = None if tuner._history is None else tuner._history.columns()

    def settings(self, action: Floats) -> dict[str, Any]:
        return self._codec.params(action)

    def values(self, axis: int, coordinates: Floats) -> Floats:
        origin, step = (0, 1) if self.axes[axis].labels else self._lines[axis]
        return float(origin) + float(step) * coordinates

    def named_limits(self, estimates: Floats) -> dict[str, tuple[float, float, float]]:
        return self._limits.named(estimates)

    def allowed(self, actions: Floats) -> Floats:
        if not self._space.constraints:
            return actions
        is_inside = np.array([self._rules.allows(row) for row in actions])
        if self._lines:
            numbers = self._space.coordinates(actions[:, : len(self._lines)])
            is_inside &= [self._space.region.contains(row) for row in numbers]
        return np.where(is_inside[:, None], actions, np.nan)

    def history(self) -> Table | None:
        if self._told is None:
            return None
        losses = self.sign * self._told["loss"].ravel()
        columns = np.arange(len(losses)), losses, np.full(len(losses), np.nan)
        return Table(np.column_stack([*columns, self._told["positions"]]), 0, len(self.axes))
