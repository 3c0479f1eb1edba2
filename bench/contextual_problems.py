"""Regret problems for pseudo-1d learners. Weights lie in a ball about the origin, and start there.

Each round has a hidden target, and the loss prices the played number's miss. Regret is that loss
less the loss of the comparator: the best linear weights in hindsight, or the true ones where they
move. So one round's regret can be negative.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize


@dataclass
class Problem:
    contexts: np.ndarray
    targets: np.ndarray
    price: Callable  # of the played number less the target
    best: np.ndarray  # the comparator's numbers
    radius: float
    background: np.ndarray  # added to the observed loss, whatever is played

    @property
    def rounds(self):
        return len(self.contexts)

    def observe(self, t, y):
        return float(self.price(y - self.targets[t]) + self.background[t])

    def regret(self, t, y):
        return float(self.price(y - self.targets[t]) - self.price(self.best[t] - self.targets[t]))


def pinball(quantile):
    return lambda miss: np.maximum(-quantile * miss, (1 - quantile) * miss)


def huber(width):
    return lambda miss: np.where(abs(miss) < width, miss**2 / (2 * width), abs(miss) - width / 2)


def in_hindsight(contexts, targets, price, room):
    """A problem whose ball is `room` times as wide as the best weights need."""
    left, values, right = np.linalg.svd(contexts, full_matrices=False)
    kept = values > 1e-10 * values[0]
    basis = left[:, kept] * np.sqrt(len(targets))
    start = basis.T @ targets / len(targets)
    fit = minimize(lambda z: price(basis @ z - targets).mean(), start).x
    weights = right[kept].T @ (fit * np.sqrt(len(targets)) / values[kept])
    radius = room * float(np.linalg.norm(weights))
    return Problem(contexts, targets, price, basis @ fit, radius, np.zeros(len(targets)))


def with_intercept(features):
    return np.column_stack([np.ones(len(features)), features])


def unit_vector(rng, dim):
    vector = rng.standard_normal(dim)
    return vector / np.linalg.norm(vector)


def raw_features(rng, rounds=5_000, dim=8):
    """Correlated features that are not centred, in units up to 3,000 times apart."""
    hidden = rng.standard_normal((rounds, dim)) + 0.7 * rng.standard_normal((rounds, 1))
    hidden += rng.uniform(0, 3, dim)
    targets = 1 + hidden @ rng.standard_normal(dim) + 0.5 * rng.standard_normal(rounds)
    contexts = with_intercept(hidden * 10 ** rng.uniform(-1.5, 2, dim))
    return in_hindsight(contexts, targets, np.square, room=2)


def shops(rng, rounds=8_000, count=12):
    """Stock for one-hot shops and weekdays. Some shops are rare, and noise grows with demand."""
    visits = 1 / np.arange(1, count + 1)
    shop = rng.choice(count, rounds, p=visits / visits.sum())
    contexts = with_intercept(np.hstack([np.eye(count)[shop], np.eye(7)[np.arange(rounds) % 7]]))
    demand = contexts @ np.r_[5, rng.uniform(-1.5, 1.5, count + 7)] * rng.lognormal(0, 0.2, rounds)
    return in_hindsight(contexts, demand, pinball(0.85), room=2)


def heavy_tails(rng, rounds=8_000, dim=7):
    """A curved truth, and Student-t noise whose size depends on the context."""
    features = rng.standard_normal((rounds, dim))
    noise = 0.2 * rng.standard_t(3, rounds) * np.exp(0.5 * features[:, 0])
    targets = features @ unit_vector(rng, dim) + 0.1 * features[:, 1] ** 2 + noise
    return in_hindsight(with_intercept(features), targets, huber(0.3), room=3)


def seasons(rng, rounds=8_760):
    """A year of hourly load: it is log-linear in the calendar, and its noise persists."""
    hours = np.arange(rounds)
    angles = 2 * np.pi * hours[:, None] / [24, rounds]
    calendar = np.column_stack([np.sin(angles), np.cos(angles), hours // 24 % 7 > 4])
    weather = np.convolve(rng.standard_normal(rounds + 19), np.full(20, 20**-0.5), "valid")
    load = np.exp(4 + calendar @ rng.uniform(-0.5, 0.5, 5) + 0.2 * weather)
    return in_hindsight(with_intercept(calendar), load, pinball(0.7), room=2)


def busy_background(rng, rounds=6_000, dim=8):
    """The least loss varies with the context and the hour, by more than any miss adds."""
    contexts = with_intercept(rng.standard_normal((rounds, dim - 1)))
    targets = contexts @ unit_vector(rng, dim)
    background = 100 + 2 * contexts @ unit_vector(rng, dim) + np.sin(np.arange(rounds) / 46)
    background += 0.1 * rng.standard_normal(rounds) + 30 * (rng.random(rounds) < 0.005)
    return Problem(contexts, targets, abs, targets, 2.0, background)


def jumps(rng, rounds=9_000, dim=6, parts=3):
    """The best weights are replaced twice, without notice."""
    contexts = with_intercept(rng.standard_normal((rounds, dim - 1)))
    weights = np.repeat([unit_vector(rng, dim) for _ in range(parts)], rounds // parts, axis=0)
    best = (contexts * weights).sum(axis=1)
    targets = best + 0.2 * rng.standard_normal(rounds)
    return Problem(contexts, targets, np.square, best, 1.5, np.zeros(rounds))


def short_and_roomy(rng, rounds=600, dim=4):
    """Few rounds, and a ball 30 times as wide as is needed."""
    contexts = with_intercept(rng.standard_normal((rounds, dim - 1)))
    targets = contexts @ unit_vector(rng, dim) + 0.1 * rng.standard_normal(rounds)
    return in_hindsight(contexts, targets, abs, room=30)


def cramped(rng, rounds=5_000, dim=6):
    """The true weights lie outside the ball, so the best ones lie on its surface."""
    contexts = rng.standard_normal((rounds, dim)) * np.geomspace(1, 0.2, dim)
    targets = contexts @ (1.5 * unit_vector(rng, dim)) + 0.1 * rng.standard_normal(rounds)
    best = minimize(
        lambda w: np.square(contexts @ w - targets).mean(),
        np.zeros(dim),
        constraints={"type": "ineq", "fun": lambda w: 1 - w @ w},
        tol=1e-10,
    ).x
    return Problem(contexts, targets, np.square, contexts @ best, 1.0, np.zeros(rounds))


PROBLEMS = {
    "raw features": raw_features,
    "shops": shops,
    "heavy tails": heavy_tails,
    "seasons": seasons,
    "busy background": busy_background,
    "jumps": jumps,
    "short and roomy": short_and_roomy,
    "cramped": cramped,
}
