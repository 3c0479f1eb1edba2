"""`Optimizer` with common random numbers, and the kriging of the losses that share a seed."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bcofast as bco
from bcofast.estimation import constants
from bcofast.estimation.observations import Contrasts, Observations

SQUARE = bco.Box(-5, [5, 5])
BEST = np.array([1.0, -2.0])
SEEDS = range(5)
MOST_PARTNERS = 11

randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@settings(max_examples=40)
@given(randoms, st.integers(1, 9), st.integers(2, 15), st.floats(1e-3, 1))
def test_kriging_is_generalised_least_squares(parts, random, dim, count, nugget):
    store = Observations(dim, dim, 64)
    contrasts = Contrasts(store)
    seeds = np.r_[random.permutation([0] * (count - 1) + [1] * 5), 0]
    points, losses = random.normal(size=(len(seeds), dim)), random.normal(size=len(seeds))
    for point, loss, seed in zip(points, losses, seeds, strict=True):
        parts.append(store, point, point, loss)
        parts.link(contrasts, seed)
    widths, row = random.uniform(0.5, 3, dim), len(seeds) - 1
    variance, partners, weights, value = parts.krige(contrasts, row, widths, nugget)
    assert partners == np.flatnonzero(seeds[:-1] == 0)[::-1][:MOST_PARTNERS].tolist()

    # The seed's level is the unknown mean. Its slope and the nugget give the covariance.
    u = points[[*partners, row]] / (constants.values()["radius"] * widths)
    covariance = (1 - nugget) * u @ u.T + nugget * np.eye(len(u))
    ones = np.ones((len(partners), 1))
    system = np.block([[covariance[:-1, :-1], ones], [ones.T, 0]])
    expected = np.linalg.solve(system, np.r_[covariance[:-1, -1], 1])[:-1]
    contrast = np.r_[-expected, 1]
    assert_allclose(weights, expected, atol=1e-7)
    assert_allclose(value, contrast @ losses[[*partners, row]], atol=1e-7)
    assert_allclose(variance, contrast @ covariance @ contrast, rtol=1e-7)


@settings(max_examples=25)
@given(randoms)
def test_a_contrast_is_with_the_kept_successes_of_its_seed(parts, random):
    store = Observations(1, 1, 16)
    contrasts = Contrasts(store)
    seeds = np.arange(50) // 4 + random.integers(0, 3, 50)  # the losses come out of order
    losses = np.where(random.random(50) < 0.2, random.choice([np.nan, np.inf], 50), 0)
    losses += random.normal(size=50)
    for last in range(50):
        parts.append(store, np.zeros(1), np.zeros(1), losses[last])
        values = parts.link(contrasts, seeds[last])
        first, expected = last + 1 - len(values), []
        for row in range(first, last + 1):
            earlier = losses[first:row][seeds[first:row] == seeds[row]]
            earlier = earlier[np.isfinite(earlier)]
            has_contrast = len(earlier) and np.isfinite(losses[row])
            expected.append(losses[row] - earlier.mean() if has_contrast else np.nan)
        assert_allclose(values, expected, atol=1e-12)


def play(simulate, rounds, rng, seeded=True, lag=0, lost=0.0):
    """The loss is `simulate(x, luck)`. A share `lost` of asks fail, and as many are cancelled."""
    learner = bco.Optimizer(SQUARE, [-2, 2], seeded=seeded, rng=rng)
    random, waiting = np.random.default_rng([1, rng]), []
    for t in range(rounds):
        waiting.append((learner.ask(), learner.ticket, learner.seed if seeded else t))
        if len(waiting) > lag:
            x, ticket, seed = waiting.pop(random.integers(len(waiting)))
            fate = random.random()
            if fate < lost:
                learner.cancel(ticket)
            else:
                loss = simulate(x, np.random.default_rng([2, rng, seed]))
                learner.tell(np.nan if fate < 2 * lost else loss, ticket=ticket)
    return learner


def miss(*arguments, **options):
    """The median distance of the recommendation from the best point."""
    found = [play(*arguments, rng, **options).recommend() for rng in SEEDS]
    return np.median(np.linalg.norm(found - BEST, axis=1))


def shared_level(x, luck):
    return np.sum((x - BEST) ** 2) + luck.normal(0, 100)


def test_noise_that_a_seed_shares_is_cancelled():
    assert miss(shared_level, 150) < 0.05
    assert miss(shared_level, 150, seeded=False) > 0.3


@pytest.mark.parametrize(("lag", "lost"), [(10, 0), (0, 0.15), (10, 0.15)])
def test_groups_survive_late_failed_and_cancelled_asks(lag, lost):
    assert miss(shared_level, 300, lag=lag, lost=lost) < 0.1


def test_the_recommendation_tends_to_the_optimum_of_the_true_mean():
    """Each seed's own optimum is about 1.4 away, and their median is 0.43 from their mean."""

    def simulate(x, luck):
        return np.sum((x - BEST - (luck.exponential(size=2) - 1)) ** 2)

    assert miss(simulate, 2000) < 0.2


def test_a_seed_that_does_not_help_does_not_mislead():
    noise = np.random.default_rng(0)
    assert miss(lambda x, luck: np.sum((x - BEST) ** 2) + noise.normal(), 400) < 0.25


def test_seeds_count_up_and_each_serves_a_few_distinct_asks():
    learner, groups = bco.Optimizer(SQUARE, seeded=True, rng=0), {}
    for _ in range(300):
        x = learner.ask()
        groups.setdefault(learner.seed, []).append(tuple(x))
        assert learner.seed == len(groups) - 1
        learner.tell(shared_level(x, np.random.default_rng(learner.seed)))
    assert all(len(set(group)) == len(group) <= MOST_PARTNERS + 1 for group in groups.values())
    assert len(groups) <= 150


def test_an_unseeded_learner_has_no_seed():
    learner = bco.Optimizer(SQUARE)
    learner.ask()
    assert learner.seed is None


@pytest.mark.parametrize("seeded", [5, "no"])
def test_seeded_is_not_a_seed(seeded):
    with pytest.raises(TypeError, match="seeded must be true or false"):
        bco.Optimizer(SQUARE, seeded=seeded)
