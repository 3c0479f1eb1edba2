"""`Optimizer` under measured limits, against SLSQP and optima that are known exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import bcofast as bco

SQUARE = bco.Box(0, [10, 10])
SEEDS = range(5)


def play(measure, limits, rounds, rng, domain=SQUARE, x0=None):
    """`measure(x, noise)` gives the loss and the measurements. Returns the learner and its asks."""
    learner = bco.Optimizer(domain, x0, limits=limits, rng=rng)
    noise, asks = np.random.default_rng([1, rng]), []
    for _ in range(rounds):
        asks.append(learner.ask())
        loss, measured = measure(asks[-1], noise)
        learner.tell(loss, measured=measured)
    return learner, np.array(asks)


def bowl(x):
    return (x[0] - 8) ** 2 + 2 * (x[1] - 7) ** 2


# The loss, the quantities, their limits, and a start that keeps them.
PROBLEMS = {
    "a plane": (bowl, lambda x: [x[0] + x[1]], [9], [2, 2]),
    "a slack limit": (bowl, lambda x: [x[0] + x[1]], [30], [2, 2]),
    "a corner": (bowl, lambda x: [x[0] + x[1], x[1] - x[0]], [10, -2], [5, 1]),
    "a lower limit": (np.sum, lambda x: [-np.log1p(x).sum()], [-3], [8, 7]),
    "a disc": (lambda x: -x[0] - 2 * x[1], lambda x: [np.sum((x - 4) ** 2) - 9], [0], [4, 4]),
    "a delay": (lambda x: x[0] + 3 * x[1], lambda x: [np.sum(20 / (1 + x))], [9], [8, 8]),
}


def noisy(loss, quantities):
    def measure(x, noise):
        measured = quantities(x)
        return loss(x) + noise.normal(0, 0.1), measured + noise.normal(0, 0.05, len(measured))

    return measure


def least_loss(loss, quantities, limits, start):
    slack = {"type": "ineq", "fun": lambda x: np.subtract(limits, quantities(x))}
    exact = optimize.minimize(loss, start, method="SLSQP", bounds=[(0, 10)] * 2, constraints=slack)
    assert exact.success
    return exact.fun


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_optimum_is_that_of_slsqp_and_few_asks_are_over(name):
    loss, quantities, limits, start = PROBLEMS[name]
    least, shares = least_loss(*PROBLEMS[name]), []
    for rng in SEEDS:
        learner, asks = play(noisy(loss, quantities), limits, 300, rng, x0=start)
        best = learner.recommend()
        assert abs(loss(best) - least) < 0.03 * (loss(np.array(start)) - least)
        assert np.max(np.subtract(quantities(best), limits)) < 0.05
        shares.append(np.mean([np.any(np.greater(quantities(x), limits)) for x in asks]))
    assert np.median(shares) < 0.1


@pytest.mark.parametrize(
    ("name", "start"), [("a plane", [9, 9]), ("a corner", [2, 9]), ("a delay", [0.5, 0.5])]
)
def test_a_start_that_breaks_a_limit_is_left(name, start):
    loss, quantities, limits, safe = PROBLEMS[name]
    least = least_loss(*PROBLEMS[name])
    for rng in SEEDS:
        best = play(noisy(loss, quantities), limits, 300, rng, x0=start)[0].recommend()
        assert abs(loss(best) - least) < 0.05 * (loss(np.array(safe)) - least)
        assert np.max(np.subtract(quantities(best), limits)) < 0.05


# Each has the mean `mean`. A limit of 0.3 on the median would allow 0.43 or more.
SKEWED = {
    "lognormal": lambda mean, noise: mean * noise.lognormal(-0.5, 1),
    "exponential": lambda mean, noise: noise.exponential(mean),
    "two-valued": lambda mean, noise: float(noise.random() < mean),
}


@pytest.mark.parametrize("name", SKEWED)
def test_the_limit_is_on_the_mean(name):
    def measure(x, noise):
        return -x[0], [SKEWED[name](x[0], noise)]

    line = bco.Box([0.01], 1)
    found = [play(measure, [0.3], 1500, rng, line, [0.1])[0].recommend()[0] for rng in SEEDS]
    assert np.median(found) < 0.35
    assert max(found) > 0.18  # noise this large calls for a wide margin


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_measurement_may_have_any_unit(unit):
    def measure(x, noise):
        return bowl(x), [unit * (x.sum() + noise.normal(0, 0.05))]

    for rng in SEEDS:
        learner, _ = play(measure, [9 * unit], 200, rng, x0=[2, 2])
        assert_allclose(learner.recommend(), [4, 5], atol=0.3)


def test_the_best_point_follows_a_limit_that_moves_with_the_context():
    for rng in SEEDS:
        learner = bco.Optimizer(bco.Box([0], 20), [15], context_size=1, limits=[0], rng=rng)
        noise = np.random.default_rng([1, rng])
        for load in noise.uniform(3, 9, 400):
            x = learner.ask([load])[0]
            learner.tell(x, measured=[load - x + noise.normal(0, 0.1)])
        for load in (4, 6, 8):
            assert -0.1 < learner.recommend([load])[0] - load < 0.5
            assert abs(learner.estimate_limits([load + 0.5], [load])[0, 0] + 0.5) < 0.15


def test_a_limit_that_cannot_be_kept_gives_the_least_breach_and_a_warning():
    measure = noisy(np.sum, lambda x: [x[0], 5 + np.sum((x - [7, 3]) ** 2)])
    for rng in SEEDS:
        learner, _ = play(measure, [20, 1], 300, rng, x0=[2, 8])
        with pytest.warns(RuntimeWarning, match=r"limits\[1\], which is 1\b"):
            assert_allclose(learner.recommend(), [7, 3], atol=0.5)


def test_the_interval_covers_the_mean_and_is_narrower_than_the_noise():
    loss, quantities, limits, start = PROBLEMS["a delay"]
    covered, widths = [], []
    for rng in range(60):
        learner, _ = play(noisy(loss, quantities), limits, 100, rng, x0=start)
        best = learner.recommend()
        estimate, low, high = learner.estimate_limits(best)[0]
        assert low < estimate < high
        covered.append(low <= quantities(best)[0] <= high)
        widths.append(high - low)
    assert np.mean(covered) > 0.8
    assert np.median(widths) < 2 * 0.05


def test_estimating_does_not_change_the_asks():
    learner, noise = bco.Optimizer(SQUARE, [2, 2], limits=[9], rng=0), np.random.default_rng([1, 0])
    measure = noisy(*PROBLEMS["a plane"][:2])
    assert np.isnan(learner.estimate_limits([2, 2])).all()
    for expected in play(measure, [9], 80, 0, x0=[2, 2])[1]:
        assert_array_equal(learner.ask(), expected)
        learner.estimate_limits([7, 1])
        loss, measured = measure(expected, noise)
        learner.tell(loss, measured=measured)


def test_failed_measurements_are_skipped():
    def measure(x, noise):
        return bowl(x), [np.nan if noise.random() < 0.3 else x.sum() + noise.normal(0, 0.05)]

    for rng in SEEDS:
        learner, _ = play(measure, [9], 300, rng, x0=[2, 2])
        assert_allclose(learner.recommend(), [4, 5], atol=0.3)


def test_an_infinite_measurement_is_as_an_infinite_loss():
    def by_measurement(x, noise):
        return bowl(x), [np.inf if x[0] > 3 else x.sum()]

    def by_loss(x, noise):
        return (np.inf, None) if x[0] > 3 else (bowl(x), [x.sum()])

    _, asks = play(by_measurement, [9], 100, 0, x0=[2, 2])
    assert (asks[:, 0] > 3).any()
    assert_array_equal(asks, play(by_loss, [9], 100, 0, x0=[2, 2])[1])


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ([1, np.nan], r"limits\[1\] is nan"),
        ([np.inf], r"limits\[0\] is inf"),
        (["p99 <= 250"], "Tuner takes them as text"),
        ([[1, 2]], "limits must be 1-dimensional"),
        ([1] * 33, "33 limits; the most is 32"),
    ],
)
def test_bad_limits_are_named(limits, words):
    with pytest.raises(ValueError, match=words):
        bco.Optimizer(SQUARE, limits=limits)


@pytest.mark.parametrize(
    ("measured", "error", "words"),
    [
        (None, TypeError, "needs measured=, with a value for each of the 2 limits"),
        ([1], ValueError, "but there are 2 limits"),
        ([1, 2, 3], ValueError, "measured has 3 values"),
        ([1, None], TypeError, r"measured\[1\] must be one real number"),
        (["1", 2], TypeError, r"measured\[0\] must be one real number, not str"),
        ([1, 2j], TypeError, r"measured\[1\] must be one real number, not complex"),
    ],
)
def test_a_bad_measurement_is_named_and_changes_nothing(measured, error, words):
    learner, twin = (bco.Optimizer(SQUARE, limits=[5, 5], rng=0) for _ in range(2))
    for _ in range(10):
        x = twin.ask()
        assert_array_equal(learner.ask(), x)
        with pytest.raises(error, match=words):
            learner.tell(1.0, measured=measured)
        for each in (learner, twin):
            each.tell(bowl(x), measured=x)
    assert learner.rounds == 10


def test_a_measurement_without_a_limit_is_refused():
    learner = bco.Optimizer(SQUARE)
    learner.ask()
    with pytest.raises(ValueError, match="there are 0 limits"):
        learner.tell(1.0, measured=[1])
