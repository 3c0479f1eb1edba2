"""Each parameter's effect on the loss, with the others as recommended."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bcofast.core.checks import Floats
from bcofast.reporting.evidence import Evidence
from bcofast.reporting.surface import Surface
from bcofast.reporting.terms import Axis

#: The values of each parameter that are looked at; fewer if there would be too many in all.
MOST_VALUES, MOST_POINTS = 21, 1_000


class Effect(NamedTuple):
    """The loss at each coordinate, less that at the recommended one."""

    coordinates: Floats
    mean: Floats
    deviation: Floats


def effects_of(evidence: Evidence, surface: Surface, axes: list[Axis]) -> list[Effect]:
    """Over the values that have been tried, in a typical context."""
    size, best = len(axes), evidence.best
    count = int(np.clip(MOST_POINTS // size, 2, MOST_VALUES))
    tried = np.vstack([surface.rounds.actions, evidence.start, best])
    actions = np.tile(best, (size, count + 1, 1))
    for j, axis in enumerate(axes):
        spacing = np.geomspace if axis.is_log and tried[:, j].min() > 0 else np.linspace
        values = spacing(tried[:, j].min(), tried[:, j].max(), count)
        actions[j, 1:, j] = values.round() if axis.is_whole else values
    typical = np.full(evidence.contexts.shape[1], np.nan)
    means, factors = surface.contrasts(actions, typical, from_first(count))
    deviations = np.hypot.reduce(factors, axis=2)
    found = []
    for j in range(size):
        values, kept = np.unique(actions[j, 1:, j], return_index=True)
        found.append(Effect(values, means[j, kept], deviations[j, kept]))
    return found


def from_first(count: int) -> Floats:
    """Weights that take the first of count + 1 points from each of the others."""
    return np.hstack([-np.ones((count, 1)), np.eye(count)])


def shares_of(effects: list[Effect]) -> Floats:
    """Each effect's share of the variance, once it is shrunk where its band includes zero."""
    shrunk = [
        each.mean * (each.mean / np.hypot(each.mean, 2 * each.deviation).clip(1e-300)) ** 4
        for each in effects
    ]
    unit = max(abs(each).max() for each in shrunk) or 1.0
    variances = np.array([np.var(np.r_[each / unit, 0]) for each in shrunk])
    return np.asarray(variances / (variances.sum() or 1))
