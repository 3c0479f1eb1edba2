"""`Optimizer.add`."""

import math
import pickle

import numpy as np
import pytest

from bcofast import Box, Optimizer

BOX, BEST = Box(np.zeros(4), np.ones(4)), np.array([0.2, 0.8, 0.3, 0.9])


def loss(x, best=BEST):
    return 4 * ((x - best) ** 2).sum(axis=-1)


def regret(learner, rounds, random):
    losses = []
    for noise in random.normal(0, 0.1, rounds):
        x = learner.ask()
        assert BOX.contains(x)
        losses.append(loss(x))
        learner.tell(losses[-1] + noise)
    return np.mean(losses)


def informed(seed, low=0, high=1, best=BEST, level=0):
    learner, random = Optimizer(BOX, rng=seed), np.random.default_rng(seed)
    x = random.uniform(low, high, (200, 4))
    learner.add(x, level + loss(x, best) + random.normal(0, 0.1, 200))
    return learner, random


@pytest.mark.parametrize("options", [{}, {"low": -0.5, "high": 1.5}, {"level": 100}])
def test_past_rows_save_most_of_a_cold_start(options):
    warm = cold = 0
    for seed in range(20):
        learner, random = informed(seed, **options)
        assert learner.rounds == 0
        warm += regret(learner, 40, random)
        cold += regret(Optimizer(BOX, rng=seed), 40, random)
    assert warm < cold / 3


def test_rows_from_another_system_do_not_mislead_for_long():
    late = []
    for seed in range(10):
        learner, random = informed(seed, best=1 - BEST)
        regret(learner, 150, random)
        late.append(loss(learner.recommend()))
    assert np.mean(late) < loss(BOX.center) / 20


def test_rows_one_at_a_time_and_a_copy_give_the_same_asks():
    x = np.random.default_rng(0).uniform(size=(700, 4))
    whole, single = Optimizer(BOX, rng=0), Optimizer(BOX, rng=0)
    whole.add(x, loss(x))
    for row in x:
        single.add(row, loss(row))
    learners = whole, single, pickle.loads(pickle.dumps(whole))
    assert len({regret(each, 30, np.random.default_rng(0)) for each in learners}) == 1


@pytest.mark.parametrize(
    ("x", "losses", "options", "message"),
    [
        ([BEST, BEST], [1], {}, "loss must have shape"),
        ([BEST, BEST], [1, -math.inf], {}, r"loss\[1\] is -inf"),
        ([BEST, BEST * math.nan], [1, 2], {}, "x"),
        (BEST, 1, {"context": [1]}, "takes no context"),
        (BEST, 1, {"measured": [1]}, "measured must have shape"),
    ],
)
def test_bad_rows_change_nothing(x, losses, options, message):
    learner = Optimizer(BOX, rng=0)
    before = pickle.dumps(learner)
    with pytest.raises((TypeError, ValueError), match=message):
        learner.add(x, losses, **options)
    assert pickle.dumps(learner) == before
