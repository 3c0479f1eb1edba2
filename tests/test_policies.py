"""`Optimizer` and `Tuner` learn the best action for each context."""

from functools import partial

import numpy as np
import pytest
import shapes

import bcofast as bco
from bcofast import experiments as ex

ROUNDS = 1_500


def share_of_fixed(contexts, targets, *, seed, level=0.0):
    """Regret on [-1, 1] for each output, over that of the best fixed action."""
    reachable, errors = targets.clip(-1, 1), np.random.default_rng(seed).normal(0, 0.02, ROUNDS)
    box = bco.Box(-1, np.ones(targets.shape[1]))
    learner = bco.Optimizer(box, context_size=contexts.shape[1], rng=seed)
    played = []
    for context, target, error in zip(contexts, targets, errors + level, strict=True):
        played.append(learner.ask(context))
        learner.tell(np.sum((played[-1] - target) ** 2) + error)
    least = np.sum((reachable - targets) ** 2)
    fixed = np.sum((targets.mean(0).clip(-1, 1) - targets) ** 2)
    return (np.sum((played - targets) ** 2) - least) / (fixed - least)


def linear(z):
    return 0.3 * z[:, :2]


def with_freaks(z):
    return np.where(np.arange(ROUNDS)[:, None] % 200 == 99, [1, 1, 1e9], 1) * z


CASES = {
    "raw units": (lambda z: z * [1e-6, 1e3, 1] + [5, 1e7, 0], linear),
    "time and a constant": (
        lambda z: np.c_[z, 1.7e9 + 3_600 * np.arange(ROUNDS), np.ones(ROUNDS)],
        linear,
    ),
    "missing": (lambda z: np.where(z[:, 2:] > 1.7, np.nan, z), linear),
    "freaks": (with_freaks, linear),
    "twenty irrelevant": (
        lambda z: np.c_[z, np.random.default_rng(9).standard_normal((ROUNDS, 20))],
        linear,
    ),
    "bent": (lambda z: z, lambda z: 0.6 * np.cos(1.5 * z[:, :2])),
    "product": (lambda z: z, lambda z: 0.3 * z[:, :1] * z[:, 1:2]),
    "on a face": (lambda z: z, lambda z: 0.8 + 0.5 * z[:, :2]),
}


@pytest.mark.parametrize("name", CASES)
def test_it_does_far_better_than_the_best_fixed_action(name):
    show, best = CASES[name]
    draws = np.random.default_rng(0).standard_normal((5, ROUNDS, 3))
    shares = [share_of_fixed(show(z), best(z), seed=seed) for seed, z in enumerate(draws)]
    assert np.median(shares) < 0.4
    assert max(shares) < 1


def test_a_level_that_the_context_explains_adds_little():
    z = np.random.default_rng(0).standard_normal((ROUNDS, 3))
    assert share_of_fixed(z, linear(z), seed=0, level=3 * z[:, 2]) < 0.2


@pytest.mark.parametrize("name", shapes.SETS)
def test_every_point_is_in_the_set_whatever_the_context(name):
    domain, random = shapes.build(name), np.random.default_rng(0)
    if domain.affine_dim > 30:
        pytest.skip("too slow for its worth")
    ends = domain.sample(2, rng=0)
    learner, points = bco.Optimizer(domain, context_size=2, rng=0), []
    for context in random.standard_cauchy((150, 2)):
        points += [learner.ask(context), learner.recommend(1e3 * context)]
        goal = ends[0] + context[0] * (ends[1] - ends[0])
        learner.tell(np.linalg.norm(points[-2] - goal))
    assert shapes.outside(name, np.array(points)) < 1e-11


def test_it_resumes_bit_for_bit_and_recommending_changes_nothing(tmp_path):
    contexts = np.random.default_rng(0).standard_normal((1_400, 2))
    first = bco.Optimizer(bco.Polytope(A_ub=[[1, 1]], b_ub=[1], lb=0), context_size=2, rng=0)

    def play(learner, rows, peeks):
        for context in rows:
            if peeks:
                learner.recommend(-context)
            x = learner.ask(context)
            learner.tell(np.sum((x - 0.4 - 0.2 * abs(context)) ** 2))
        return x

    for rows in np.split(contexts, [2, 40, 300, 1_100]):
        first.save(tmp_path / "state")
        resumed = bco.load(tmp_path / "state")
        np.testing.assert_array_equal(play(first, rows, False), play(resumed, rows, True))


def test_a_choice_and_an_integer_follow_categories():
    tuner = bco.Tuner(
        {"cache": bco.Choice(["lru", "lfu"]), "threads": bco.Integer(1, 40, start=20)},
        context=["region", "load"],
        rng=0,
    )
    random, best = np.random.default_rng(0), {"eu": "lru", "us": "lfu", "asia": "lru"}
    for load in random.uniform(100, 300, 1_000):
        region = str(random.choice(list(best)))
        trial = tuner.ask({"region": region, "load": load})
        miss = (trial.params["threads"] - load / 10) / 10
        tuner.tell(trial, miss**2 + (trial.params["cache"] != best[region]) + random.normal(0, 0.1))
    for region, cache in best.items():
        found = tuner.recommend({"region": region, "load": 250})
        assert found["cache"] == cache
        assert abs(found["threads"] - 25) <= 2


def test_a_problem_with_several_outputs_gains_from_the_context():
    problem = ex.ContextualQuadratic(bco.Box(0, [1, 1, 1]), noise=0.01, rng=0)
    told, blind = (
        bco.run(build(problem.domain, rng=0), problem, 1_000).regret
        for build in (partial(bco.Optimizer, context_size=4), bco.Optimizer)
    )
    assert told < blind / 3


def test_the_limits_are_stated():
    assert len(bco.Optimizer(bco.Box(0, np.ones(50)), context_size=300).ask(np.ones(300))) == 50
    with pytest.raises(ValueError, match="128"):
        bco.Optimizer(bco.Box(0, np.ones(129)), context_size=1)
    with pytest.raises(ValueError, match="1,000"):
        bco.Optimizer(bco.Box(0, 1), context_size=1_001)
