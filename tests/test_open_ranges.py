"""`Optimizer` on open ranges and with step limits, and the saving of all its options together."""

import numpy as np
import pytest
import shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bcofast as bco
from bcofast.adaptive.frame import frame_of
from bcofast.adaptive.warping import Warp

SEEDS = range(5)
INF = np.inf

randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def random_warp(random):
    """The axes are open above, below and both ways, then generous, and last of all plain."""
    unit, bound = 10 ** random.uniform(-6, 6, 5), random.uniform(-3, 3, 5)
    lb, ub = bound + np.array([[0, -INF, -INF, 0, 0], [INF, 0, INF, 1000, 2]])
    start = unit * (bound + np.array([1, -1, 4, 1, 1]))
    frame = frame_of(bco.Box(unit * lb, unit * ub), start)
    return Warp(frame, True), start, unit


@settings(max_examples=25)
@given(randoms)
def test_a_warp_is_undone_by_its_inverse(parts, random):
    warp, start, unit = random_warp(random)
    point, back = np.empty(5), np.empty(5)
    parts.to_model(warp, point, start)
    assert_allclose(point, 0, atol=1e-9)
    for _ in range(10):
        x = start + unit * [1, -1, random.normal(), 1, 1] * (10 ** random.uniform(-6, 9, 5) - 1)
        parts.to_model(warp, point, x)
        parts.to_user(warp, back, point)
        assert_allclose(back / unit, x / unit, rtol=1e-11, atol=1e-11)


@settings(max_examples=25)
@given(randoms)
def test_a_warp_has_its_derivative_and_is_logarithmic_far_out(parts, random):
    warp = random_warp(random)[0]
    for axis in range(5):
        value = random.choice([-1, 1]) * 10 ** random.uniform(-2, 4)
        h = 1e-7 * abs(value)
        below, at, above = (parts.forward(warp, axis, value + k * h) for k in (-1, 0, 1))
        assert_allclose(parts.derivative(warp, axis, at), (above - below) / (2 * h), rtol=1e-4)
        first, second = np.diff([parts.forward(warp, axis, far) for far in (1e9, 1e10, 1e11)])
        assert_allclose(second / first, 10 if axis == 4 else 1, rtol=1e-6)


def search(loss, domain, x0, rounds, rng, **options):
    """`loss(x, noise)` is played. Returns the recommendation and the asks."""
    noise = np.random.default_rng([1, rng])
    learner = bco.Optimizer(domain, x0, rng=rng, **options)
    result = bco.run(learner, lambda t, x: loss(x, noise), rounds, trace="full")
    return result.x, result.trace.x


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("best", [1e3, 1e-3])
def test_an_optimum_a_thousand_times_further_or_nearer_is_found(best, sign):
    def loss(x, noise):
        ratios = sign * x / best + 1e-9
        return np.sum(ratios + 1 / ratios) + noise.normal(0, 0.05)

    domain = bco.Box([0, 0], INF) if sign > 0 else bco.Box(-INF, [0, 0])
    for rng in SEEDS:
        found, asks = search(loss, domain, [sign, sign], 400, rng)
        assert_allclose(np.log(sign * found / best), 0, atol=0.4)
        assert (sign * asks >= 0).all()


def test_a_far_optimum_on_a_row_of_an_open_polytope_is_found():
    def loss(x, noise):
        return np.sum((x - [500, 300]) ** 2) / 1e4 + noise.normal(0, 0.05)

    ordered = bco.Polytope(A_ub=[[1, -1]], b_ub=[0], lb=0)
    for rng in SEEDS:
        assert_allclose(search(loss, ordered, [1, 2], 300, rng)[0], [400, 400], rtol=0.1)


def test_a_far_limit_on_an_open_range_is_found():
    def loss(x, noise):
        return x[0], [1000 / (x[0] + 1e-3) * noise.lognormal(0, 0.05)]

    for rng in SEEDS:
        assert 970 < search(loss, bco.Box([0], INF), [1], 300, rng, limits=[1])[0][0] < 1100


def test_noise_alone_does_not_lead_away():
    domain = bco.Box([0, -INF], INF)
    runs = [search(lambda x, noise: noise.normal(), domain, [1, 1], 1000, rng) for rng in SEEDS]
    assert np.median([np.abs(found).max() for found, _ in runs]) < 30
    assert np.median([np.abs(asks).max() for _, asks in runs]) < 1000


def test_a_loss_without_a_least_value_gives_finite_asks():
    _, asks = search(lambda x, noise: x[1] - x[0], bco.Box(-INF, [INF, INF]), [1, 1], 1000, 0)
    assert np.isfinite(asks).all()
    assert asks[-1, 0] - asks[-1, 1] > 1e6


def test_an_open_range_without_a_start_is_named():
    with pytest.raises(ValueError, match="coordinate 1 has an open range, so it needs a start"):
        bco.Optimizer(bco.Box(0, [1, INF]))


# Step limits.

OPEN_ROWS = dict(A_ub=[[1, -1, 0, 0]], b_ub=[0], A_eq=[[1, 1, -1, 0]], b_eq=[0], lb=0)
FLAT_ROWS = dict(A_eq=[[1, 1, 1, 1], [1, -2, 0, 0]], b_eq=[8, 0], lb=0, ub=5)
# A set with its own measure of how far a point is outside, and a start.
SHAPES = {
    "box": (shapes.box([0, -5, 2], [1, 50, 2]), [0, 3, 2]),
    "open box": (shapes.box([0, -INF, 1], [INF, INF, 4]), [1, 3, 2]),
    "ball": (shapes.ball([1, 2, 3], 2), [1, 2, 5]),
    "simplex": (shapes.simplex(4, 3), [3, 0, 0, 0]),
    "flat polytope": (shapes.polytope(**FLAT_ROWS), [2, 1, 2, 3]),
    "open polytope": (shapes.polytope(**OPEN_ROWS), [1, 2, 3, 1]),
}


def wander(learner, random, rounds, lag=0):
    """Yields each ask. Some are told late, fail or are cancelled, and the optimum jumps."""
    target, waiting = random.normal(0, 5, learner.domain.dim), []
    for t in range(rounds):
        context = random.normal(size=learner.context_size)
        x = learner.ask(context) if learner.context_size else learner.ask()
        yield x
        if t % 40 == 39:
            target = random.normal(0, 5, learner.domain.dim)
        loss = np.sum((x - target - context.sum()) ** 2) + np.sin(learner.seed or 0)
        waiting.append((learner.ticket, loss, x[: len(learner.limits)] + random.normal(0, 0.1)))
        while len(waiting) > lag:
            ticket, loss, measured = waiting.pop(random.integers(len(waiting)))
            fate = random.integers(20)
            if fate == 0:
                learner.cancel(ticket)
            else:
                loss = {1: np.nan, 2: INF}.get(fate, loss)
                learner.tell(loss, ticket=ticket, measured=measured)


@pytest.mark.parametrize("name", SHAPES)
@settings(max_examples=8)
@given(randoms, st.integers(0, 2), st.integers(0, 2), st.booleans(), st.sampled_from([0, 3, 20]))
def test_every_ask_keeps_the_step_limit_and_the_set(name, random, features, limits, seeded, lag):
    (new_set, outside), start = SHAPES[name]
    steps = np.where(random.random(len(start)) < 0.2, INF, 10 ** random.uniform(-3, 0, len(start)))
    options = dict(context_size=features, limits=[2] * limits, max_step=steps, seeded=seeded)
    learner = bco.Optimizer(new_set(), start, rng=random.integers(2**32), **options)
    asks = np.array(list(wander(learner, random, 100, lag)))
    assert_allclose(asks[0], start, atol=1e-12)
    assert (np.abs(np.diff(asks, axis=0)) <= steps).all()
    assert max(outside(x) for x in asks) <= 1e-9 * max(1, np.abs(asks).max())
    assert len(np.unique(asks, axis=0)) > 10


def test_short_steps_reach_a_distant_optimum_without_dawdling():
    def loss(x, noise):
        return np.sum((x - [9, 2]) ** 2) + noise.normal(0, 0.1)

    for rng in SEEDS:
        found, asks = search(loss, bco.Box(0, [10, 10]), [1, 8], 200, rng, max_step=0.2)
        assert_allclose(found, [9, 2], atol=0.3)
        assert np.abs(asks[:100] - [9, 2]).max(axis=1).min() < 1  # it takes at least 35 steps


@pytest.mark.parametrize(
    ("max_step", "words"),
    [
        (0, "max_step must be positive, not 0"),
        ([1, -2], "max_step must be positive, not -2"),
        ([1, np.nan], r"max_step\[1\] is nan"),
        ([1, 2, 3], "max_step must be one number or 2, not 3"),
        ("1", "max_step must be an array of real numbers"),
    ],
)
def test_a_bad_step_limit_is_named(max_step, words):
    with pytest.raises(ValueError, match=words):
        bco.Optimizer(bco.Box(0, [1, 1]), max_step=max_step)


# Saving.

OPTIONS = dict(context_size=2, limits=[2, 4], max_step=0.5, seeded=True)
CHOICES = [*((key,) for key in OPTIONS), tuple(OPTIONS)]


@pytest.mark.filterwarnings("ignore:no point has been found")
@pytest.mark.parametrize("chosen", CHOICES, ids="+".join)
@pytest.mark.parametrize("name", ["open box", "open polytope", "ball"])
def test_a_loaded_learner_continues_bit_for_bit(name, chosen, tmp_path):
    (new_set, _), start = SHAPES[name]
    learner = bco.Optimizer(new_set(), start, rng=0, **{key: OPTIONS[key] for key in chosen})
    for rounds in (3, 30, 60):
        list(wander(learner, np.random.default_rng(rounds), rounds, lag=2))
        learner.save(tmp_path / "learner")
        futures = []
        for each in (learner, bco.load(tmp_path / "learner")):
            each.tell(1.0, ticket=each.open_tickets[0], measured=each.limits)
            asks = [np.r_[x, each.seed or 0] for x in wander(each, np.random.default_rng(0), 25)]
            futures.append((asks, each.recommend(), each.estimate_limits(start)))
        for actual, expected in zip(*futures, strict=True):
            assert_array_equal(actual, expected)
