"""Each parameter's effect on the loss, with the others as recommended."""

from typing import NamedTuple

import numpy as np

from bcofast.core.checks import Floats
from bcofast.reporting.evidence import Evidence
from bcofast.reporting.surface import Surface
from bcofast.reporting.terms import Axis

#: The values of each parameter that are looked at; fewer if there would be too many in all.
MOST_VALUES, MOST_POINTS = 21, 500
#: Of more parameters than this, only those that have moved most are examined.
MOST_AXES = 160
#: This share of the tried values is left out at each end, where the model can only extrapolate.
TRIM = 0.02


class Effect(NamedTuple):
    """The loss at each coordinate, less that at the recommended one."""

    coordinates: Floats
    mean: Floats
    deviation: Floats


def effects_of(evidence: Evidence, surface: Surface, axes: list[Axis]) -> list[Effect]:
    """Over the values that have been tried, in a typical context."""
    best, tried = evidence.best, surface.rounds.actions
    moves = abs(best - evidence.start) / np.ptp([*tried, best, evidence.start], axis=0).clip(1e-300)
    examined = np.argsort(-moves, kind="stable")[:MOST_AXES]
    count = min(MOST_POINTS // len(examined), MOST_VALUES)
    actions = np.tile(best, (len(examined), count + 1, 1))
    for i, j in enumerate(examined):
        trim = 0 if axes[j].labels else TRIM
        ends = [*np.quantile(tried[:, j], [trim, 1 - trim]), evidence.start[j], best[j]]
        spacing = np.geomspace if axes[j].is_log and min(ends) > 0 else np.linspace
        values = spacing(min(ends), max(ends), count)
        actions[i, 1:, j] = values.round() if axes[j].is_whole else values
    typical = np.full(evidence.contexts.shape[1], np.nan)
    means, factors = surface.contrasts(actions, typical, from_first(count))
    deviations = np.hypot.reduce(factors, axis=2)
    found = [Effect(np.array([value]), np.zeros(1), np.zeros(1)) for value in best]
    for i, j in enumerate(examined):
        values, kept = np.unique(actions[i, 1:, j], return_index=True)
        found[j] = Effect(values, means[i, kept], deviations[i, kept])
    return found


def from_first(count: int) -> Floats:
    """Weights that take the first of count + 1 points from each of the others."""
    return np.hstack([-np.ones((count, 1)), np.eye(count)])


def shares_of(effects: list[Effect]) -> Floats:
    """Each effect's share of their standard deviations, once each is shrunk where it is unsure."""
    shrunk = [
        each.mean * (each.mean / np.hypot(each.mean, 2 * each.deviation).clip(1e-300)) ** 4
        for each in effects
    ]
    unit = max(abs(each).max() for each in shrunk) or 1.0
    sizes = np.array([np.std(np.r_[each / unit, 0]) for each in shrunk])
    return np.asarray(sizes / (sizes.sum() or 1))
