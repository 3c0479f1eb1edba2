"""How often `ContextualOptimizer` costs more than never moving, in short runs at awkward scales."""

import collections

import numpy as np
from contextual_problems import Problem, huber, pinball, raw_features, unit_vector, with_intercept

import bcofast as bco

ROUNDS, SEEDS, OPEN_ASKS = 1_000, range(2_000, 2_300), (1, 16)


def linear(rng, contexts, price, room=2):
    """Each feature matters about equally. The ball is `room` times as wide as is needed."""
    weights = unit_vector(rng, contexts.shape[1]) / np.sqrt(np.square(contexts).mean(axis=0))
    best = contexts @ weights
    targets = best + 0.1 * best.std() * rng.standard_normal(ROUNDS)
    return Problem(contexts, targets, price, best, room * np.linalg.norm(weights), np.zeros(ROUNDS))


def normal(rng, dim):
    return rng.standard_normal((ROUNDS, dim))


def powers(rng):
    return linear(rng, np.vander(rng.uniform(0, 30, ROUNDS), 4), np.square)


def amounts(rng):
    features = rng.exponential([0.1, 3, 200, 5_000], (ROUNDS, 4))
    return linear(rng, with_intercept(features), pinball(0.5), room=5)


def bursts(rng):
    features = rng.poisson([0.05, 0.3, 4], (ROUNDS, 3)) * [500, 20, 1]
    return linear(rng, with_intercept(features), huber(1), room=3)


PROBLEMS = {
    "features 1,000x apart": lambda r: linear(r, normal(r, 6) * np.geomspace(1, 1e3, 6), np.square),
    "raw features": lambda r: raw_features(r, ROUNDS),
    "ball 30x too wide": lambda r: linear(r, with_intercept(normal(r, 4)), np.square, room=30),
    "ball 300x too wide": lambda r: linear(r, with_intercept(normal(r, 11)), np.square, room=300),
    "powers of one feature": powers,
    "amounts": amounts,
    "bursts": bursts,
    "heavy-tailed features": lambda r: linear(
        r, with_intercept(r.standard_t(2, (ROUNDS, 3)) * [1, 30, 900]), abs
    ),
}


def share_of_idle(problem, open_asks, seed):
    ball = bco.Ball(np.zeros(problem.contexts.shape[1]), problem.radius)
    learner, waiting, played = bco.ContextualOptimizer(ball, rng=seed), collections.deque(), []
    for t, context in enumerate(problem.contexts):
        played.append(learner.ask(context))
        waiting.append((learner.ticket, problem.observe(t, played[-1])))
        if len(waiting) == open_asks:
            ticket, loss = waiting.popleft()
            learner.tell(loss, ticket=ticket)
    ours, idle, best = (
        problem.price(y - problem.targets).sum() for y in (np.array(played), 0, problem.best)
    )
    return (ours - best) / (idle - best)


if __name__ == "__main__":
    print("| problem |", *(f"{count} open: median | over 1 | worst |" for count in OPEN_ASKS))
    print("|---" * (1 + 3 * len(OPEN_ASKS)) + "|")
    for name, make in PROBLEMS.items():
        problems = {seed: make(np.random.default_rng(seed)) for seed in SEEDS}
        print(f"| {name} |", end="")
        for count in OPEN_ASKS:
            shares = np.array([share_of_idle(problems[seed], count, seed) for seed in SEEDS])
            print(f" {np.median(shares):.2f} | {np.mean(shares > 1):.1%} |", end="")
            print(f" {shares.max():.2f} |", end="")
        print()
