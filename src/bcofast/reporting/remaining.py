"""What more tuning could still gain: an upper quantile, over draws from the model's posterior.

Along a ray from the recommendation, the chords of a convex loss never slope down more steeply as
they lengthen. Each draw is held to that, and its falls along a basis of directions are added.
"""

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import Floats
from bcofast.reporting.effects import from_first
from bcofast.reporting.evidence import Evidence, Table
from bcofast.reporting.surface import Surface
from bcofast.reporting.terms import Terms

DRAWS, QUANTILE = 400, 0.95
#: The points on a ray, and how many times further than the recent trials the last one lies.
STEPS, REACH = 8, 10.0
#: The posterior mean rounds off a kink, and shows only about 60% of the fall into it.
SHARPNESS = 1.7
#: Of more axes than this, an even sample stands for all.
MOST_AXES = 32
#: The search is repeated for a few contexts, which share this many axes.
SEARCHED_AXES, MOST_CONTEXTS = 24, 6
MOST_TRIED = 48


def remaining_gain(evidence: Evidence, surface: Surface, terms: Terms) -> float:
    if len(surface.rounds) <= len(evidence.widths):  # some directions have not been seen
        return np.inf
    rng = np.random.default_rng(0)
    recent = surface.rounds[len(surface.rounds) // 2 :]
    count = int(np.clip(SEARCHED_AXES // len(terms.axes), 1, MOST_CONTEXTS))
    cases = list(zip(evidence.policy, evidence.contexts, strict=True))[-count:]
    falls = [_Rays(evidence, surface, terms, recent, *case, rng).falls() for case in cases]
    return float(np.quantile(falls, QUANTILE, axis=1).mean())


class _Rays:
    """The search from the recommended action for one context."""

    def __init__(
        self,
        evidence: Evidence,
        surface: Surface,
        terms: Terms,
        recent: Table,
        action: Floats,
        context: Floats,
        rng: np.random.Generator,
    ) -> None:
        self.evidence, self.surface, self.terms, self.recent = evidence, surface, terms, recent
        self.action, self.context, self.rng = action, context, rng
        self.is_whole = np.array([axis.is_whole for axis in terms.axes])
        self.is_choice = np.array([bool(axis.labels) for axis in terms.axes])

    def falls(self) -> Floats:
        """For each draw, the most that the loss can fall."""
        tried = self.recent.actions[-MOST_TRIED:]
        falls = -self.draw(tried[None]).min(axis=(1, 2)).clip(max=0)
        numbers = np.flatnonzero(~self.is_choice)
        total = self.along_choices()
        if len(numbers):
            offsets = (self.recent.actions - self.action)[:, numbers]
            spreads = np.hypot.reduce(offsets, axis=0) / np.sqrt(len(offsets))
            low, high = (end[numbers] for end in self.evidence.domain._bounds)
            spreads = np.where(spreads > 0, spreads, np.nan_to_num(high - low, posinf=1) / REACH)
            spreads = np.maximum(spreads, self.is_whole[numbers])
            stride = -(-len(numbers) // MOST_AXES)
            bases = [np.diag(spreads)[::stride]]
            if 1 < len(numbers) <= MOST_AXES:  # the trials spread along valleys and faces
                scaled = offsets / np.where(spreads > 0, spreads, 1) / np.sqrt(len(offsets))
                _, sizes, directions = np.linalg.svd(scaled, full_matrices=False)
                bases.append(sizes[:, None] * directions * spreads)
            total = total + stride * np.max([self.along(b, numbers) for b in bases], axis=0)
        return np.asarray(np.maximum(falls, total))

    def along(self, basis: Floats, numbers: NDArray[np.intp]) -> Floats:
        lengths = np.geomspace(0.3, REACH, STEPS)
        actions = np.tile(self.action, (len(basis), 2 * STEPS, 1))
        actions[..., numbers] += np.r_[lengths, -lengths][:, None] * basis[:, None]
        losses = self.draw(actions).reshape(DRAWS, len(basis), 2, STEPS)
        chords = np.maximum.accumulate(losses / lengths, axis=-1)
        return np.asarray(-(chords * lengths).min(axis=(2, 3)).clip(max=0).sum(axis=1))

    def along_choices(self) -> Floats:
        total, choices = np.zeros(DRAWS), np.flatnonzero(self.is_choice)
        stride = max(1, -(-len(choices) // MOST_AXES))
        for j in choices[::stride]:
            values = self.rng.permutation(len(self.terms.axes[j].labels))[:MOST_TRIED]
            actions = np.tile(self.action, (1, len(values), 1))
            actions[0, :, j] = values
            total -= self.draw(actions).min(axis=(1, 2)).clip(max=0)
        return stride * total

    def draw(self, actions: Floats) -> Floats:
        """Draws of the loss at batches of actions, less that at the recommended one.

        An action that is not allowed, or seems to be over a limit, counts as the recommended one.
        """
        batches, points, size = actions.shape
        flat = np.where(self.is_whole, actions.round(), actions).reshape(-1, size)
        flat = self.terms.allowed(flat.clip(*self.evidence.domain._bounds))
        flat = np.where(np.isnan(flat), self.action, flat)
        flat[self.is_over(flat)] = self.action
        actions = np.insert(flat.reshape(actions.shape), 0, self.action, axis=1)
        means, factors = self.surface.contrasts(actions, self.context, from_first(points))
        noise = factors @ self.rng.standard_normal((batches, points, DRAWS))
        return np.asarray(SHARPNESS * means + noise.transpose(2, 0, 1))

    def is_over(self, actions: Floats) -> NDArray[np.bool_]:
        """By a plane through each limit's recent measurements, and its most hopeful level."""
        evidence, recent = self.evidence, self.recent
        is_over = np.zeros(len(actions), bool)
        if not len(evidence.bounds):
            return is_over
        points = evidence.locate(recent.actions)
        steps = evidence.locate(actions) - evidence.locate(self.action)
        is_measured = np.isfinite(recent.measured).all(axis=1)
        if is_measured.sum() > points.shape[1]:
            points, measured = points[is_measured], recent.measured[is_measured]
            slopes = np.linalg.lstsq(points - points.mean(axis=0), measured - measured.mean(0))[0]
            room = (evidence.bounds - evidence.limits[:, 1]).clip(0)
            is_over = (steps @ slopes > room).any(axis=1)
        return is_over
