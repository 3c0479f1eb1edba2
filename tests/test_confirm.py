"""`Optimizer.confirm`."""

import pickle

import numpy as np
import pytest

from bcofast import Box, Optimizer

START = [0.1, 0.1]


def play(learner, rounds):
    points = []
    for noise in np.random.default_rng(learner.rounds).normal(0, 0.01, rounds):
        x = learner.ask()
        learner.tell(((x - 0.7) ** 2).sum() + noise)
        points.append(x.tolist())
    return points


def trained(**options):
    learner = Optimizer(Box([0, 0], [1, 1]), START, rng=0, **options)
    play(learner, 100)
    return learner


def test_each_pair_has_both_in_random_order():
    learner = trained()
    best = learner.recommend().tolist()
    learner.confirm(399)
    points = play(learner, 400)
    assert all(sorted(points[i : i + 2]) == [START, best] for i in range(0, 400, 2))
    starts_first = np.array([x == START for x in points[::2]])
    for flips in starts_first, starts_first[1:] == starts_first[:-1]:
        assert abs(flips.mean() - 0.5) < 4 * 0.5 / np.sqrt(200)
    assert (learner.rounds, learner.recommend().tolist()) == (500, best)
    assert any(x not in (START, best) for x in play(learner, 3))


def test_a_pair_shares_a_seed_of_its_own():
    learner, seeds = trained(seeded=True), []
    latest = learner.seed
    learner.confirm(10)
    for _ in range(10):
        play(learner, 1)
        seeds.append(learner.seed)
    assert seeds == np.repeat(latest + np.arange(1, 6), 2).tolist()


def test_step_limits_hold_on_the_way():
    learner = trained(max_step=0.25)
    points, best = play(learner, 1), learner.recommend().tolist()
    learner.confirm(8)
    points += play(learner, 40)
    assert np.abs(np.diff(points, axis=0)).max() <= 0.25
    assert min(points.count(START), points.count(best)) >= 4


def test_a_copy_goes_on_with_the_comparison():
    learner = trained()
    learner.confirm(20)
    play(learner, 7)
    assert play(pickle.loads(pickle.dumps(learner)), 30) == play(learner, 30)


@pytest.mark.parametrize("rounds", [3, -4, 4.5, "8", 10**9])
def test_a_bad_number_of_rounds_is_refused(rounds):
    with pytest.raises((TypeError, ValueError), match="rounds"):
        trained().confirm(rounds)
