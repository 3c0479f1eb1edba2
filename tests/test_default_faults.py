"""Ordinary jobs on which a learner of the mode, or of a single region, gives wrong answers."""

import math
from collections import deque

import numpy as np
import pytest
from scipy.optimize import minimize
from test_optimizer import CUBE, GOAL, IDLE, bowl, regrets
from test_tuner import tune

import bcofast as bco
from bcofast import Choice, Integer, Real, Tuner
from bcofast.integrations import scipy_method

SEEDS = range(20)


def test_a_choice_with_a_rare_large_loss_is_judged_by_its_mean():
    def run(seed):
        random = np.random.default_rng(seed)
        tuner = Tuner({"c": Choice(["safe", "risky"])}, rng=seed)
        return tune(
            tuner, lambda c: 1 if c == "safe" else 0.8 + 60 * (random.random() < 0.05), 2000
        )

    runs = [run(seed) for seed in SEEDS]
    assert {seen[-1]["c"] for seen in runs} == {"safe"}
    assert np.mean([[params["c"] == "risky" for params in seen] for seen in runs]) < 0.15


def test_the_price_with_the_most_mean_revenue_is_found():
    """A customer buys with chance 1 - price / 50, so the best price is 25."""

    def run(seed):
        luck = np.random.default_rng(seed).random(3000)
        learner = bco.Optimizer(bco.Box(5, 45), x0=[39 if seed % 2 else 11], rng=seed)
        return bco.run(learner, lambda t, x: -x[0] * (luck[t] < 1 - x[0] / 50), 3000).x[0]

    assert np.abs([run(seed) - 25 for seed in SEEDS]).max() < 9


def test_time_outs_that_pushing_harder_causes_are_no_outliers():
    """The usual loss falls with x, but the mean loss 1 - x + 2x² is least at a quarter."""

    def run(seed):
        random = np.random.default_rng(seed)

        def loss(x):
            return 1 - x[0] + random.normal(0, 0.03) + 25 * (random.random() < 0.08 * x[0] ** 2)

        return bco.minimize(loss, bco.Box(0, 1), rounds=5000, x0=[0.7], rng=seed).x[0]

    assert np.mean([run(seed) < 0.6 for seed in range(60)]) >= 0.85


def test_spikes_that_no_choice_causes_cost_little():
    spikes = 30 * (np.random.default_rng(0).random(4000) < 0.02)
    clean, spiky = (
        np.mean([regrets(4000, report=report, seed=seed)[0].sum() for seed in range(8)])
        for report in (None, lambda t, x, loss: loss + spikes[t])
    )
    assert spiky < 2 * clean


@pytest.mark.parametrize("seed", range(10))
def test_integers_are_lowered_to_the_border_of_a_refused_region(seed):
    starts = {"a": 30, "b": 40, "c": 30}
    tuner = Tuner({name: Integer(4, 64, start=x) for name, x in starts.items()}, rng=seed)
    *trials, best = tune(tuner, lambda a, b, c: a + b + c if b >= 20 else math.inf, 200)
    assert best["b"] >= 20
    assert sum(best.values()) <= 31
    assert sum(params["b"] < 20 for params in trials) <= 20


@pytest.mark.parametrize("rounds", [40, 200])
def test_with_trials_open_no_recommendation_fails(rounds):
    def loss(x, n):
        return math.nan if x + n / 50 > 1.1 else -x - n / 40

    for seed in range(50):
        tuner = Tuner({"x": Real(0, 1, start=0.3), "n": Integer(0, 50, start=10)}, rng=seed)
        random, waiting = np.random.default_rng(seed), deque(tuner.ask() for _ in range(7))
        for _ in range(rounds):
            waiting.append(tuner.ask())
            trial = waiting.popleft()
            tuner.tell(trial, loss(**trial.params) + random.normal(0, 0.02))
        assert loss(**tuner.recommend()) < loss(0.3, 10)


@pytest.mark.parametrize("failure", [math.nan, math.inf, np.ma.masked], ids=repr)
def test_minimize_stops_short_of_two_borders(failure):
    def loss(x):
        return failure if x[0] < 0.3 or x[1] < 0.5 else x.sum()

    options = {"domain": bco.Box(0, [1, 1, 1]), "rounds": 400, "x0": [0.8] * 3}
    found = [loss(bco.minimize(loss, rng=seed, **options).x) for seed in range(60)]
    assert all(0.8 <= value < 2 for value in found)  # the start has 2.4
    assert np.median(found) < 0.95


def test_scipy_method_takes_a_masked_loss_as_a_failure():
    def loss(x):
        return np.ma.masked if x[0] < 0.3 else 1 + x[0]

    result = minimize(loss, [0.8], method=scipy_method, bounds=[(0, 1)], options={"rng": 0})
    assert 0.3 <= result.x[0] < 0.35


def test_a_masked_context_entry_is_not_read_as_its_hidden_value():
    learner = bco.ContextualOptimizer(bco.Box(0, [1, 1]), rng=0)
    with pytest.raises(ValueError, match="NaN"):
        learner.ask(np.ma.array([1.0, 2.0], mask=[False, True]))


def test_the_recommendation_stays_when_the_loss_rises_everywhere():
    for seed in SEEDS:
        learner, random = bco.Optimizer(CUBE, rng=seed), np.random.default_rng(seed)
        waiting = deque((learner.ask(), learner.ticket) for _ in range(7))
        for t in range(800):
            waiting.append((learner.ask(), learner.ticket))
            x, ticket = waiting.popleft()
            learner.tell(bowl(t, x) + 3 * (t >= 600) + random.normal(0, 0.05), ticket=ticket)
            assert t < 590 or bowl(t, learner.recommend()) < 0.1 * IDLE


def test_a_loss_that_lags_by_a_round_does_no_harm():
    for seed in range(50):
        told = deque([IDLE])

        def late(t, x, loss, told=told):
            told.append(loss)
            return told.popleft()

        _, learner = regrets(1000, report=late, seed=seed)
        assert bowl(0, learner.recommend()) <= IDLE


def test_generous_ranges_cost_less_than_never_moving():
    def loss(x):
        return np.sum([12, 90] / x + x / [12, 90]) - 4

    domain, x0 = bco.Box(1, [4096, 65536]), np.array([5.0, 30])
    for seed in SEEDS:
        losses, _ = regrets(200, lambda t, x: loss(x), None, 0.1, seed, domain, x0)
        assert losses.mean() < 0.25 * loss(x0)


@pytest.mark.parametrize(
    ("loss", "reach", "least"),
    [
        (lambda x: np.sum((x - [3, 7, 2]) ** 2), 1e5, 0),
        (lambda x: np.sum(np.exp(x) - 3 * x), 20, -0.89),
    ],
)
def test_a_start_in_the_middle_of_a_wide_range(loss, reach, least):
    for seed in SEEDS:
        _, learner = regrets(
            500, lambda t, x: loss(x), seed=seed, domain=bco.Box([-reach] * 3, reach)
        )
        assert loss(learner.recommend()) < least + 0.1


def test_a_price_is_found_in_a_range_where_most_prices_sell_nothing():
    def chance(price):
        return 1 / (1 + math.exp(min((price - 40) / 10, 700)))

    for seed in SEEDS:
        luck = np.random.default_rng(seed).random(2000)
        learner = bco.Optimizer(bco.Box(0, 1e4), x0=[20], rng=seed)
        price = bco.run(learner, lambda t, x, luck=luck: -x[0] * (luck[t] < chance(x[0])), 2000).x[
            0
        ]
        assert price * chance(price) > 15


def test_two_flags_that_fail_together_are_found_among_many():
    def run(seed):
        tuner = Tuner({f"f{i}": Choice([False, True]) for i in range(12)}, rng=seed)
        tune(tuner, lambda **on: math.nan if on["f0"] and on["f1"] else -sum(on.values()), 300)
        return tuner.failed

    assert np.median([run(seed) for seed in SEEDS]) < 40


def test_a_start_that_is_near_a_bound_by_chance_does_not_fix_the_scale():
    x0 = [-1 + 1e-6, 1 - 1e-4, 0, 0]
    for seed in SEEDS:
        _, learner = regrets(1000, seed=seed, x0=x0)
        np.testing.assert_allclose(learner.recommend(), GOAL, atol=0.15)
