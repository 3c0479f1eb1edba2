"""The report's model of the loss: an effect of the action, on top of a level that moves.

Actions are measured from the recommendation, and time from the latest round. The prior thus grows
less sure with distance from both, and far rounds cannot dictate what happens nearby.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import Floats
from bcofast.reporting.evidence import Evidence, Table
from bcofast.reporting.process import Process

MOST_ROWS, MOST_PAST_ROWS = 280, 80
#: Rounds on each side of a measurement of the start, which show the level at that time.
NEIGHBOURS = 4
#: Rounds are thinned in blocks, which keeps together those that share a level or a seed.
BLOCK = 8
#: The time scales, in rounds, of a level that moves smoothly.
TIME_SCALES = (5.0, 25.0)
#: A loss counts as at most this many times the usual distance from the median.
FARTHEST = 1e12


class Inputs(NamedTuple):
    """Scaled actions and contexts. Leading axes beyond the rows' own are batches."""

    x: Floats
    context: Floats


class Surface:
    """Fitted to rounds with finite losses. Its answers are for the system as it is now."""

    def __init__(self, evidence: Evidence, rounds: Table, epoch_start: float) -> None:
        self._evidence, self._origin = evidence, evidence.locate(evidence.best)[0]
        past = evidence.past[np.isfinite(evidence.past.losses)]
        past = past[_evenly(len(past), max(MOST_PAST_ROWS, MOST_ROWS - len(rounds)))]
        self.rounds = rounds[_chosen(evidence, rounds, MOST_ROWS - len(past))]
        table = self.rounds.joined(past)
        self._find_scales(table)
        self._inputs = self._scaled(table.actions, table.contexts)
        self._center = float(np.median(self.rounds.losses[-20:]))
        targets = table.losses - self._center
        usual = float(np.quantile(abs(targets), 0.9)) or float(abs(targets).max()) or 1e-100
        targets = (targets / usual).clip(-FARTHEST, FARTHEST)
        spread = float(np.sqrt(np.mean(targets**2))) or 1.0
        self._unit, self._targets = usual * spread, targets / spread

        is_past = np.arange(len(table)) >= len(self.rounds)
        ages = np.where(is_past, 0, rounds.times[-1] - table.times)
        is_old = ~is_past & (table.times < min(epoch_start, rounds.times[-1]))
        effects = list(self._effect_kernels(self._inputs, self._inputs))
        features = self._effect_features(self._inputs)
        self._effect_count, self._feature_count = len(effects), len(features)
        self._level_kernels = [k * np.outer(~is_past, ~is_past) for k in _time_kernels(ages)]
        others = list(_changes(effects, ages, table.seeds, [is_old, is_past]))
        if table.contexts.size:
            context = self._inputs.context
            features += [context, context**2]
            others.append(_similarity(context, context))
        distances = (self._inputs.x**2).sum(axis=1)
        noises = [np.ones(len(table)), distances, distances**2, is_past]
        levels = [np.ones(len(table)), *(each for each in (is_old, is_past) if each.any())]
        self._levels = np.transpose(levels)
        self._features = features[: self._feature_count]
        self._fit = Process(
            self._targets,
            [*effects, *self._level_kernels, *others],
            features,
            np.array(noises, float),
            self._levels,
        )
        self.freedom = self._fit.freedom

    def _find_scales(self, table: Table) -> None:
        evidence = self._evidence
        self._widths = np.ones(len(self._origin))
        widths = evidence.widths[: evidence.curved]
        offsets = (evidence.locate(table.actions) - self._origin)[:, : evidence.curved] / widths
        lengths = np.linalg.norm(offsets, axis=1)
        if lengths.any():
            self._widths[: evidence.curved] = widths * np.median(lengths[lengths > 0])
        contexts = np.ma.masked_invalid(table.contexts.clip(-1e150, 1e150))
        self._context_mean = contexts.mean(axis=0).filled(0)
        self._context_scale = contexts.std(axis=0).filled(0)
        self._context_scale[self._context_scale <= 1e-14 * abs(self._context_mean)] = np.inf

    def _scaled(self, actions: Floats, contexts: Floats) -> Inputs:
        shape = actions.shape[:-1]
        points = self._evidence.locate(actions.reshape(-1, actions.shape[-1]))
        x = ((points - self._origin) / self._widths).clip(-1e20, 1e20)
        context = np.nan_to_num((contexts - self._context_mean) / self._context_scale)
        context = np.broadcast_to(context.clip(-20, 20), (*shape, contexts.shape[-1]))
        return Inputs(x.reshape(*shape, -1), context)

    def _effect_kernels(self, a: Inputs, b: Inputs) -> Iterator[Floats]:
        """A plane, a rough part, a quadratic and a rough cubic; then how a context bends them."""
        inner = a.x @ b.x.mT
        left, right = (a.x**2).sum(axis=-1)[..., None], (b.x**2).sum(axis=-1)[..., None, :]
        apart = np.sqrt(np.maximum(left + right - 2 * inner - 1e-14 * left - 1e-14 * right, 0))
        rough = (np.sqrt(left) + np.sqrt(right) - apart) / 2  # Lévy's Brownian motion
        yield from (inner, rough, inner * inner, inner * rough)
        if a.context.size:
            similar = _similarity(a.context, b.context)
            yield from (inner * (a.context @ b.context.mT), inner * similar, rough * similar)

    def _effect_features(self, inputs: Inputs) -> list[Floats]:
        """Each axis has a slope, a curvature and a kink; and all share a bowl and a cone."""
        x, numbers = inputs.x, inputs.x[..., : self._evidence.curved]
        bowl = (numbers**2).sum(axis=-1, keepdims=True)
        features = [x, numbers**2, abs(numbers), bowl, np.sqrt(bowl)]
        if 0 < x.shape[-1] * inputs.context.shape[-1] <= 128:
            products = x[..., :, None] * inputs.context[..., None, :]
            features.append(products.reshape(*x.shape[:-1], -1))
        return features

    def _covariance(self, a: Inputs, b: Inputs) -> Floats:
        """The prior's, for the effect of the action."""
        fit = self._fit
        kernels = zip(fit.kernel_weights, self._effect_kernels(a, b), strict=False)
        total = sum(weight * kernel for weight, kernel in kernels)
        groups = zip(
            fit.feature_weights, self._effect_features(a), self._effect_features(b), strict=False
        )
        return np.asarray(total + sum((left * w) @ right.mT for w, left, right in groups))

    def contrasts(
        self, actions: Floats, contexts: Floats, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The posterior mean and deviation factor of weighted sums of the loss at some actions.

        `actions` has shape (batches, points, size), and `weights` (sums, points). Each sum's
        weights must add to zero within each context. A batch's covariance is factor @ factor.T.
        """
        inputs, (batches, points, _) = self._scaled(actions, contexts), actions.shape
        flat = Inputs(*(each.reshape(batches * points, each.shape[-1]) for each in inputs))
        cross = weights @ self._covariance(flat, self._inputs).reshape(batches, points, -1)
        prior = weights @ self._covariance(inputs, inputs) @ weights.T
        explained = (cross.reshape(-1, cross.shape[-1]) @ self._fit.precision).reshape(cross.shape)
        variances, axes = np.linalg.eigh(prior - explained @ cross.mT)
        factor = axes * np.sqrt(abs(variances))[:, None, :]
        return self._unit * (cross @ self._fit.dual), self._unit * factor

    def level(self) -> Floats:
        """The recommendation's mean loss at the time of each of `rounds`."""
        fit, count = self._fit, len(self.rounds)
        weights = fit.kernel_weights[self._effect_count :]
        moving = sum(w * k @ fit.dual for w, k in zip(weights, self._level_kernels, strict=False))
        level = self._levels @ fit.to_levels @ self._targets + moving
        if self._inputs.context.size:  # the contexts' own effect has no reason to average zero
            evidence = self._evidence
            policy = self._scaled(evidence.policy, evidence.contexts)
            effect = self._covariance(self._inputs, self._inputs) @ fit.dual
            rest = self._targets - level - effect
            level += (
                rest[:count].mean() + (self._covariance(policy, self._inputs) @ fit.dual).mean()
            )
        return np.asarray(self._center + self._unit * level[:count])


def _similarity(a: Floats, b: Floats) -> Floats:
    squares = (a**2).sum(axis=-1)[..., None] + (b**2).sum(axis=-1)[..., None, :] - 2 * a @ b.mT
    return np.asarray(np.exp(-squares / (2 * a.shape[-1])))


def _time_kernels(ages: Floats) -> Iterator[Floats]:
    yield np.minimum.outer(ages, ages)  # a random walk
    squares = np.subtract.outer(ages, ages) ** 2
    for scale in TIME_SCALES:
        yield np.exp(-np.minimum(squares / (2 * scale**2), 50))


def _changes(
    effects: list[Floats], ages: Floats, seeds: Floats, states: list[NDArray[np.bool_]]
) -> Iterator[Floats]:
    """How the effect differs from today's: by drift, in an earlier state, and for one seed."""
    plane, rough, quadratic = effects[:3]
    yield plane * np.minimum.outer(ages, ages)
    for state in states:
        if state.any():
            yield from (each * np.outer(state, state) for each in (plane, rough, quadratic))
    if not np.isnan(seeds).all():
        is_shared = np.equal.outer(seeds, seeds)
        yield from (is_shared * 1.0, is_shared * plane, is_shared * rough)


def _evenly(count: int, most: int) -> NDArray[np.intp]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _chosen(evidence: Evidence, rounds: Table, most: int) -> NDArray[np.intp]:
    """The rows that say most: those of the start, those near it in space or time, and the last."""
    count = len(rounds)
    if count <= most:
        return np.arange(count)
    starts = np.flatnonzero(evidence.is_start(rounds.actions))
    offsets = (evidence.locate(rounds.actions) - evidence.locate(evidence.start)) / evidence.widths
    nearest = np.argsort((offsets**2).sum(axis=1), kind="stable")[len(starts) :]
    beside = starts[_evenly(len(starts), 8), None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 1)
    blocks = np.arange(count) // BLOCK
    wanted = np.concatenate(
        [
            starts[_evenly(len(starts), most // 6)],
            beside.ravel().clip(0, count - 1),
            nearest[: most // 8],
            np.arange(count - most // 6, count),
            # Multiples of the golden ratio spread the blocks evenly, however many are taken.
            np.argsort(blocks * 0.6180339887 % 1, kind="stable"),
        ]
    )
    firsts = np.sort(np.unique(wanted, return_index=True)[1])
    return np.sort(wanted[firsts[:most]])
