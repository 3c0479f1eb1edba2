"""The report's model of the loss: an effect of the action, on top of a level that moves.

Actions are measured from the recommendation, and time from the latest round. The prior thus grows
less sure with distance from both, and far rounds cannot dictate what happens nearby.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import Floats
from bcofast.reporting.evidence import Evidence, Table
from bcofast.reporting.process import Design, Process

#: The variances are fitted to the first number of rows, and the surface to the second.
FITTED_ROWS, MOST_ROWS, MOST_PAST_ROWS = 256, 640, 200
#: Knots on each axis, where the loss may have a kink; fewer if there would be too many in all.
KNOTS, MOST_FEATURES = 9, 128
#: It takes this many losses at the start to tell an outlier from a start that is just bad.
REPLICATES = 3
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
        self._now, self._epoch_start = rounds.times[-1], min(epoch_start, rounds.times[-1])
        fit, is_wide = None, len(self._origin) + rounds.contexts.shape[1] > MOST_FEATURES
        for most in [FITTED_ROWS] if is_wide else [FITTED_ROWS, MOST_ROWS]:
            room = min(MOST_PAST_ROWS, max(most // 4, most - len(rounds)))
            added = past[_evenly(len(past), room)]
            self.rounds = rounds[_chosen(evidence, rounds, most - len(added))]
            table = self.rounds.joined(added)
            if fit is None:
                self._find_scales(table)
                self._has_old = bool((self.rounds.times < self._epoch_start).any())
            self._design = self._design_for(table)
            fit = self._fit = Process(self._design, fit)
            if len(rounds) + len(past) <= most:
                break
        self.freedom = self._fit.freedom

    def _design_for(self, table: Table) -> Design:
        """Its kernels are those of the effect, then those of the level, and then the others."""
        inputs = self._inputs = self._scaled(table.actions, table.contexts)
        is_past = np.arange(len(table)) >= len(self.rounds)
        ages = np.where(is_past, 0, self._now - table.times)
        is_old = ~is_past & (table.times < self._epoch_start) & self._has_old
        states = [each for each in (is_old, is_past) if each.any()]
        effects = list(self._effect_kernels(inputs, inputs))
        moving = [kernel * np.outer(~is_past, ~is_past) for kernel in _time_kernels(ages)]
        self._moving = slice(len(effects), len(effects) + len(moving))
        kernels = [*effects, *moving, *_changes(effects, ages, table.seeds, states)]
        features = self._effect_features(inputs)
        if table.contexts.size:
            if table.contexts.shape[1] > MOST_FEATURES:
                kernels.append(inputs.context @ inputs.context.T)
            else:
                features += [inputs.context, inputs.context**2]
            kernels.append(_similarity(inputs.context, inputs.context))
        distances = (inputs.x**2).sum(axis=1)
        is_start = self._evidence.is_start(table.actions)
        return Design(
            targets=((table.losses - self._center) / self._unit).clip(-FARTHEST, FARTHEST),
            kernels=np.array(kernels),
            features=features,
            noises=np.array([np.ones(len(table)), distances, is_past]),
            levels=np.transpose([np.ones(len(table)), *states]),
            is_trusted=is_start & ((is_start & ~is_old & ~is_past).sum() < REPLICATES),
            doubtful=[self._moving.stop],  # drift
        )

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
        self._start = (evidence.locate(evidence.start)[0] - self._origin) / self._widths
        numbers = self._scaled(table.actions, table.contexts).x[:, : evidence.curved]
        count = min(KNOTS, MOST_FEATURES // max(1, evidence.curved))
        self._knots = np.quantile(numbers, (np.arange(count) + 0.5) / count, axis=0)
        self._center = float(np.median(self.rounds.losses[-20:]))
        sizes = abs(table.losses - self._center)
        usual = float(np.quantile(sizes, 0.9) or sizes.max()) or 1e-100
        self._unit = usual * float(np.sqrt(np.mean((sizes / usual).clip(0, FARTHEST) ** 2)) or 1)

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
        # The kernel ((a - s) . (b - s))**2 about the start s, for differences from the origin.
        s = self._start
        along_a, along_b = 2 * (a.x @ s)[..., None], 2 * (b.x @ s)[..., None, :]
        quadratic = inner * (inner - along_a - along_b + 2 * s @ s) + along_a * along_b / 2
        yield from (inner, rough, quadratic, inner * rough)
        if a.context.size:
            similar = _similarity(a.context, b.context)
            yield from (inner * (a.context @ b.context.mT), inner * similar, rough * similar)

    def _effect_features(self, inputs: Inputs) -> list[Floats]:
        """Each axis has a slope, a curvature and kinks; all share a bowl; the start has its own.

        The slopes are those at the start. At the recommendation the learner has made them look
        small, so a prior that was fitted there would be sure that nothing is left to gain.
        """
        x, curved = inputs.x, self._evidence.curved
        numbers = x[..., :curved]
        squares = numbers * (numbers - 2 * self._start[:curved])
        kinks = abs(numbers[..., None, :] - self._knots) - abs(self._knots)
        is_start = (x == self._start).all(axis=-1, keepdims=True) & self._start.any()
        bowl = squares.sum(axis=-1, keepdims=True)
        features = [x, np.concatenate([squares, bowl], axis=-1), is_start * 1.0]
        features.append(kinks.reshape(*x.shape[:-1], self._knots.size))
        if 0 < x.shape[-1] * inputs.context.shape[-1] <= MOST_FEATURES:
            products = x[..., :, None] * inputs.context[..., None, :]
            features.append(products.reshape(*x.shape[:-1], -1))
        return features

    def _covariance(self, a: Inputs, b: Inputs) -> Floats:
        """The prior's, for the effect of the action."""
        fit = self._fit
        left, right = (np.concatenate(self._effect_features(each), axis=-1) for each in (a, b))
        total = (left * fit.feature_variances[: left.shape[-1]]) @ right.mT
        for weight, kernel in zip(fit.weights, self._effect_kernels(a, b), strict=False):
            total += weight * kernel
        return np.asarray(total)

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

    def level_error(self, actions: Floats, contexts: Floats, weights: Floats) -> float:
        """The deviation that the level's movement adds to the estimate of one weighted sum."""
        fit, cross = self._fit, self._covariance(self._scaled(actions, contexts), self._inputs)
        influence = weights @ cross @ fit.precision
        variances = self._design.kernels[self._moving] @ influence @ influence
        return self._unit * float(np.sqrt(abs(fit.weights[self._moving] @ variances)))

    def level(self) -> Floats:
        """The recommendation's mean loss at the time of each of `rounds`."""
        fit, count = self._fit, len(self.rounds)
        moving = fit.weights[self._moving] @ (self._design.kernels[self._moving] @ fit.dual)
        level = self._design.levels @ fit.levels + moving
        if self._inputs.context.size:  # the contexts' own effect has no reason to average zero
            evidence = self._evidence
            policy = self._scaled(evidence.policy, evidence.contexts)
            effect = self._covariance(self._inputs, self._inputs) @ fit.dual
            rest = self._design.targets - level - effect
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
