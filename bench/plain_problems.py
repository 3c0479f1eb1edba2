"""Regret problems for `Optimizer`, each with a known optimum.

A learner sees `observe`, and is charged `regret` for every point that it plays.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import optimize, special

import bcofast as bco


@dataclass
class Problem:
    rounds: int
    lb: np.ndarray
    ub: np.ndarray
    start: np.ndarray
    regret: Callable
    observe: Callable
    rows: dict = field(default_factory=dict)

    def domain(self):
        return bco.Polytope(**self.rows, lb=self.lb, ub=self.ub)


def least(loss, problem):
    rows, constraints = problem.rows, []
    if "A_ub" in rows:
        constraints.append(optimize.LinearConstraint(rows["A_ub"], ub=rows["b_ub"]))
    if "A_eq" in rows:
        constraints.append(optimize.LinearConstraint(rows["A_eq"], rows["b_eq"], rows["b_eq"]))
    bounds = optimize.Bounds(problem.lb, problem.ub)
    found = optimize.minimize(
        loss, problem.start, method="SLSQP", bounds=bounds, constraints=constraints, tol=1e-12
    )
    return found.fun


def phases(rng, rounds, losses, lb, ub, start, noise, *, errors="normal", **rows):
    """The losses take equal turns. Noise is a share of the start's regret, or of the loss."""
    problem = Problem(rounds, lb, ub, start, None, None, rows)
    floors = [least(loss, problem) for loss in losses]
    draws = noise * (
        rng.standard_t(3, rounds) if errors == "heavy" else rng.standard_normal(rounds)
    )
    gap = losses[0](start) - floors[0]

    def regret(t, x):
        turn = t * len(losses) // rounds
        return losses[turn](x) - floors[turn]

    def observe(t, x):
        loss = losses[t * len(losses) // rounds](x)
        return (
            loss * np.exp(draws[t] - noise**2 / 2)
            if errors == "relative"
            else loss + gap * draws[t]
        )

    problem.regret, problem.observe = regret, observe
    return problem


def on_unit_cube(rng, dim, rounds, losses, noise, **options):
    start = rng.uniform(0.2, 0.8, dim)
    return phases(rng, rounds, losses, np.zeros(dim), np.ones(dim), start, noise, **options)


def logistic_fit(rng, dim, rounds, noise):
    """The log loss of a classifier's weights."""
    X = rng.standard_normal((60, dim)) * np.geomspace(6, 1.5, dim)
    odds = special.expit(X @ rng.uniform(-0.4, 0.4, dim))

    def loss(x):
        scores = X @ (x - 0.5)
        return (np.logaddexp(0, scores) - odds * scores).sum() / 60

    return on_unit_cube(rng, dim, rounds, [loss], noise)


def worst_of(rng, dim, rounds, noise):
    """A soft maximum of planes, like the slowest of several paths."""
    planes, middle = rng.standard_normal((3 * dim, dim)), rng.uniform(0.2, 0.8, dim)
    return on_unit_cube(
        rng, dim, rounds, [lambda x: np.logaddexp.reduce(12 * planes @ (x - middle))], noise
    )


def distance(rng, dim, rounds, noise, power, reach=0.4, turns=1, **options):
    """A skewed distance to a power. Past a `reach` of 0.5 the optimum may lie on a face."""
    skew = np.eye(dim) + 0.5 * rng.standard_normal((dim, dim)) / dim**0.5

    def towards(goal):
        return lambda x: (np.square(skew @ (x - goal)).sum() + 1e-12) ** (power / 2)

    goals = 0.5 + rng.uniform(-reach, reach, (turns, dim))
    return on_unit_cube(rng, dim, rounds, list(map(towards, goals)), noise, **options)


def batch_sizes(rng, dim, rounds, noise):
    """Set-up cost against holding cost, a / x + b x, over wide ranges in unlike units."""
    best, weight = 10 ** rng.uniform(0, 3, dim), rng.uniform(1, 4, dim)
    lb, ub = best / rng.uniform(4, 10, dim), best * rng.uniform(2, 8, dim)
    loss = [lambda x: weight @ (best / x + x / best)]
    return phases(rng, rounds, loss, lb, ub, (lb + ub) / 2, noise, errors="relative")


def portfolio(rng, dim, rounds, noise):
    factors = rng.standard_normal((3, dim))
    risk, returns = factors.T @ factors + np.diag(rng.uniform(0.5, 3, dim)), rng.random(dim)
    loss = [lambda x: x @ risk @ x - 2 * returns @ x]
    box = np.zeros(dim), np.full(dim, 0.4), np.full(dim, 1 / dim)
    return phases(rng, rounds, loss, *box, noise, errors="heavy", A_eq=np.ones((1, dim)), b_eq=[1])


def advertising(rng, dim, rounds, noise):
    """Diminishing returns on a budget."""
    value, saturation = rng.uniform(1, 5, dim), rng.uniform(2, 20, dim)
    loss = [lambda x: -value @ np.log1p(x / saturation)]
    box = np.zeros(dim), np.full(dim, 100.0), np.full(dim, 60 / dim)
    return phases(rng, rounds, loss, *box, noise, A_ub=np.ones((1, dim)), b_ub=[100])


def worker_pools(rng, dim, rounds, noise, turns):
    """Queues share 48 workers. An overloaded one is very slow, and the loads move."""

    def delay(load):
        def loss(x):
            busy = load / x
            return load @ (1 / (1 - np.minimum(busy, 0.9)) + 100 * np.maximum(busy - 0.9, 0))

        return loss

    losses = [delay(26 * rng.dirichlet(np.full(dim, 4))) for _ in range(turns)]
    box = np.ones(dim), np.full(dim, 40.0), np.full(dim, 46 / dim)
    return phases(
        rng, rounds, losses, *box, noise, errors="relative", A_ub=np.ones((1, dim)), b_ub=[48]
    )


def wandering(rng, dim, rounds, noise, distance, trend=0.0):
    """The optimum walks at random, and the loss has a `trend` that no choice affects."""
    walk = rng.standard_normal((rounds, dim)).cumsum(axis=0) * distance / rounds**0.5
    path, weight = 0.5 + 0.35 * np.sin(walk + rng.uniform(0, 7, dim)), rng.uniform(0.3, 2, dim)
    errors = 0.06 * dim * (noise * rng.standard_normal(rounds) + np.linspace(0, trend, rounds))

    def regret(t, x):
        return weight @ np.square(x - path[t])

    cube = np.zeros(dim), np.ones(dim), np.full(dim, 0.5)
    return Problem(rounds, *cube, regret, lambda t, x: regret(t, x) + errors[t])


PROBLEMS = {
    "logistic-7": lambda rng: logistic_fit(rng, 7, 3_000, 0.05),
    "worst-of-5": lambda rng: worst_of(rng, 5, 3_000, 0.03),
    "cone-3": lambda rng: distance(rng, 3, 500, 0.05, 1),
    "quartic-6": lambda rng: distance(rng, 6, 2_000, 0.02, 4),
    "line-1": lambda rng: distance(rng, 1, 200, 0.1, 1.5),
    "exact-cone-4": lambda rng: distance(rng, 4, 500, 0, 1.2),
    "face-9": lambda rng: distance(rng, 9, 3_000, 0.1, 2, reach=0.9, errors="heavy"),
    "wide-25": lambda rng: distance(rng, 25, 5_000, 0.03, 1.5),
    "switching-3": lambda rng: distance(rng, 3, 3_000, 0.1, 1.5, turns=6),
    "batches-5": lambda rng: batch_sizes(rng, 5, 2_000, 0.03),
    "portfolio-8": lambda rng: portfolio(rng, 8, 4_000, 0.2),
    "advertising-6": lambda rng: advertising(rng, 6, 1_500, 0.1),
    "pools-4": lambda rng: worker_pools(rng, 4, 1_500, 0.1, turns=3),
    "wandering-4": lambda rng: wandering(rng, 4, 5_000, 0.05, 2),
    "trend-6": lambda rng: wandering(rng, 6, 3_000, 0.05, 0, trend=30),
}
