"""The one-dimensional kernel, and Algorithm 2 as a whole, against plain NumPy."""

import numpy as np
import pytest
from native import absolute
from scipy import stats

import bcofast as bco
from bcofast.published._kernelized_parts import one_round

RANDOM = np.random.default_rng(0)
SCORES, MASSES = RANDOM.uniform(-1, 2, 32), RANDOM.dirichlet(np.ones(32))
# The second leaves no room below the mean, so the window is mirrored.
LINES = {
    "spread": (SCORES, MASSES, 0.3),
    "mirrored": (np.sort(SCORES), np.r_[0.969, np.full(31, 0.001)], 0.3),
}
every_line = pytest.mark.parametrize(("scores", "masses", "epsilon"), LINES.values(), ids=LINES)


def supports(scores, masses, epsilon, mean=None):
    """The interval on which each K(·, score) is uniform."""
    mean = masses @ scores if mean is None else mean
    window = -epsilon if mean - epsilon >= scores.min() else epsilon
    ends = np.where(abs(scores - mean) < epsilon, mean + window, scores)
    return np.minimum(mean, ends), np.maximum(mean, ends)


def kernel(y, *line):
    low, high = supports(*line)
    return ((low <= y) & (y <= high)) / (high - low)


def expectation(function, scores, masses, epsilon):
    """The mean of function(y, round) over the compiled draw, by quadrature on its two uniforms."""
    total = 0
    for first, mass in zip(masses.cumsum() - masses / 2, masses, strict=True):
        for second in (np.arange(400) + 0.5) / 400:
            play, *rest = one_round(scores, masses, epsilon, (first, second), 1e-3)
            total += mass / 400 * function(play["mean"] + play["offset"], play["density"], *rest)
    return total


@every_line
def test_the_compiled_kernel_is_the_definition(level, scores, masses, epsilon):
    for uniforms in np.random.default_rng(1).random((200, 2)):
        play, values, _ = one_round(scores, masses, epsilon, uniforms, 0)
        y = play["mean"] + play["offset"]
        np.testing.assert_allclose(values, kernel(y, scores, masses, epsilon), rtol=1e-4)
        assert play["density"] == pytest.approx(masses @ values, rel=1e-4)
        assert scores.min() <= y <= scores.max()


@every_line
def test_the_kernel_integrates_to_one(scores, masses, epsilon):
    integrals = expectation(lambda y, density, values, _: values / density, scores, masses, epsilon)
    np.testing.assert_allclose(integrals, 1, atol=0.01)


@every_line
def test_samples_follow_the_smoothed_distribution(scores, masses, epsilon):
    low, high = supports(scores, masses, epsilon)
    uniforms = np.random.default_rng(2).random((5_000, 2))
    plays = [one_round(scores, masses, epsilon, pair, 0)[0] for pair in uniforms]
    draws = [play["mean"] + play["offset"] for play in plays]
    found = stats.kstest(draws, lambda y: ((y[:, None] - low) / (high - low)).clip(0, 1) @ masses)
    assert found.pvalue > 1e-3


@every_line
def test_the_estimate_is_unbiased_for_the_smoothed_loss(scores, masses, epsilon):
    estimates = expectation(lambda y, _, __, change: -1e3 * change * y * y, scores, masses, epsilon)
    low, high = supports(scores, masses, epsilon)
    np.testing.assert_allclose(estimates, (high**3 - low**3) / (3 * (high - low)), rtol=0.015)


class Grid:
    """Algorithm 2 by brute force, on a grid over the unit ball."""

    def __init__(self, dim, side, learner):
        axis = np.linspace(-1, 1, side)
        points = np.stack(np.meshgrid(*[axis] * dim), axis=-1).reshape(-1, dim)
        self.points = points[np.linalg.norm(points, axis=1) <= 1]
        self.masses = np.full(len(self.points), 1 / len(self.points))
        self.epsilon, self.eta = learner.epsilon, learner.eta

    def draw(self, x, random):
        low, high = supports(self.points @ x, self.masses, self.epsilon)
        chosen = self.masses.cumsum().searchsorted(random.random())
        return random.uniform(low[chosen], high[chosen])

    def update(self, x, y, loss, mean=None):
        values = kernel(y, self.points @ x, self.masses, self.epsilon, mean)
        self.masses *= np.exp(-self.eta * loss * values / (self.masses @ values + 1e-300))
        self.masses /= self.masses.sum()


def small_problem(dim, seed, rounds, **options):
    contexts = np.random.default_rng(seed).standard_normal((rounds, dim))
    contexts /= np.linalg.norm(contexts, axis=1, keepdims=True)
    learner = bco.KernelizedEXP3(
        bco.Ball(np.zeros(dim), 1), horizon=rounds, loss_bound=2, lipschitz=1, rng=seed, **options
    )
    return learner, contexts, contexts @ [0.6, -0.3][:dim]


@pytest.mark.parametrize(("dim", "side"), [(1, 2001), (2, 101)])
def test_particles_follow_the_grid_through_the_same_rounds(dim, side):
    """The grid is given the learner's plays, and so its kernel, which is centred on its mean."""
    learner, contexts, targets = small_problem(dim, 0, 1_500, particles=16_384)
    grid = Grid(dim, side, learner)
    for x, target in zip(contexts, targets, strict=True):
        y = learner.ask(x)
        grid.update(x, y, abs(y - target), learner.predict(x))
        learner.tell(abs(y - target))
        mean = grid.masses @ grid.points
        spread = np.sqrt(grid.masses @ np.square(grid.points - mean).sum(axis=1))
        assert np.linalg.norm(learner.recommend() - mean) < 0.25 * spread
    assert np.linalg.norm(mean) > 0.4


@pytest.mark.parametrize(("dim", "side"), [(1, 401), (2, 41)])
def test_particles_have_the_regret_of_the_grid_playing_alone(dim, side):
    T, ours, exact = 1_500, [], []
    for seed in range(12):
        learner, contexts, targets = small_problem(dim, seed, T)
        result = bco.run(learner, absolute, T, contexts=contexts, data=targets, trace="full")
        ours.append(result.trace.loss)
        grid, random = Grid(dim, side, learner), np.random.default_rng(seed)
        for x, target in zip(contexts, targets, strict=True):
            y = grid.draw(x, random)
            exact.append(abs(y - target))
            grid.update(x, y, exact[-1])
    ours, exact = (np.reshape(losses, (12, 3, -1)).mean(axis=(0, 2)) for losses in (ours, exact))
    np.testing.assert_allclose(ours, exact, rtol=0.15)
    assert exact[2] < 0.6 * exact[0]


@pytest.mark.parametrize(("method", "dim"), [("particles", 2), ("particles", 5), ("gaussian", 10)])
@pytest.mark.parametrize("offset", [0, -1])
def test_it_is_still_learning_late(method, dim, offset):
    T, random = 100_000, np.random.default_rng(0)
    contexts = random.standard_normal((T, dim))
    contexts /= np.linalg.norm(contexts, axis=1, keepdims=True)
    targets = contexts @ np.full(dim, 0.7 / dim**0.5)
    learner = bco.KernelizedEXP3(
        bco.Ball(np.zeros(dim), 1), horizon=T, loss_bound=2, lipschitz=1, method=method, rng=0
    )
    loss = (lambda t, y: abs(y - targets[t]) + offset) if offset else absolute
    data = None if offset else targets
    losses = bco.run(learner, loss, T, contexts=contexts, data=data, trace="full").trace.loss
    tenths = losses.reshape(10, -1).mean(axis=1) - offset
    assert tenths[9] < 0.85 * tenths[4] < 0.5 * tenths[0]


def test_the_default_method_follows_the_dimension():
    def method(domain):
        return bco.KernelizedEXP3(domain, horizon=9, loss_bound=1, lipschitz=1).method

    assert method(bco.Simplex(4)) == "particles"
    assert method(bco.Ball(np.zeros(300), 1)) == "gaussian"
