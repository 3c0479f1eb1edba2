"""BGD and OGD against the mathematics."""

import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from native import distance, linear, steep

import bcofast as bco
from bcofast.core.rng import Sphere


@pytest.mark.parametrize("name", ["ball", "box", "interval", "triangle", "random", "custom"])
def test_iterates_match_a_plain_transcription(level, name):
    domain = shapes.build(name)
    c, alpha = domain.center, 0.2
    delta, eta = alpha * domain.inner_radius, 0.3 * domain.outer_radius
    learner = bco.BGD(domain, horizon=200, loss_bound=2, alpha=alpha, delta=delta, eta=eta, rng=4)
    y = c
    for t, u in enumerate(Sphere(4, domain.dim, blocks=4).directions(200)):
        x = y + delta * u
        np.testing.assert_allclose(learner.ask(), x, atol=1e-9)
        loss = np.cos(t) + np.tanh(0.01 * x.sum())
        learner.tell(loss)
        y = c + (1 - alpha) * (domain.project(c + (y - eta * loss * u - c) / (1 - alpha)) - c)
        np.testing.assert_allclose(learner.recommend(), y, atol=1e-9)


def test_the_estimate_averages_to_the_smoothed_gradient():
    """For f = Σ x³ + a·x, the mean over a ball of radius δ has gradient 3y² + 3δ²/(d + 2) + a."""
    dim, delta, eta, n = 3, 0.9, 1e-12, 400_000
    y, a = np.array([0.2, -0.1, 0.3]), np.array([0.5, -1, 0])
    learner = bco.BGD(
        bco.Ball([0, 0, 0], 2), horizon=n, loss_bound=9, alpha=0.5, delta=delta, eta=eta, rng=0
    )
    # The steps are too short to matter, so their sum is the sum of n estimates at the centre.
    moved = bco.run(learner, lambda t, x: ((x + y) ** 2 + a) @ (x + y), n, trace=0).x
    estimate = -moved / (eta * n) * dim / delta
    np.testing.assert_allclose(estimate, 3 * y**2 + 3 * delta**2 / (dim + 2) + a, atol=0.02)


@pytest.mark.parametrize("name", shapes.SETS)
@pytest.mark.parametrize(
    "options", [{}, {"lipschitz": 0}, {"lipschitz": 0, "reshape": False}, {"alpha": 1}]
)
def test_every_played_point_is_in_the_set(name, options):
    domain = shapes.build(name)
    learner = bco.BGD(domain, horizon=50, loss_bound=1, rng=0, **options)
    result = bco.run(learner, lambda t, x: (-1) ** (t // 3), 1_000)
    points = np.vstack([result.trace.x, result.x])
    exact = name.startswith(("box", "interval"))
    assert shapes.outside(name, points) <= (0 if exact else 1e-12)
    assert np.linalg.matrix_rank(points - domain.center, tol=1e-9) == domain.affine_dim


@given(st.floats(-1e9, 1e9), st.floats(1e-9, 1e9), st.booleans(), st.integers(1, 1000))
def test_bounds_hold_exactly_when_probes_touch_them(lb, width, reshape, horizon):
    box = bco.Box(lb, lb + width)
    learner = bco.BGD(box, horizon=horizon, loss_bound=1e6, lipschitz=0, reshape=reshape, rng=0)
    x = bco.run(learner, lambda t, x: 1e6, 100).trace.x
    assert lb <= x.min() <= x.max() <= lb + width


def mean_regret(domain, loss, data, best, horizon, **options):
    learners = [bco.BGD(domain, horizon=horizon, rng=seed, **options) for seed in range(4)]
    results = [bco.run(learner, loss, horizon, best=best, data=data) for learner in learners]
    return np.mean([result.regret for result in results]), learners[0].regret_bound


def test_lipschitz_regret_is_under_the_bound_with_slope_three_quarters():
    target, horizons = np.array([0.3, -0.4]), [10**4, 10**5, 10**6, 10**7 // 3]
    ball, regrets = bco.Ball([0, 0], 1), []
    for T in horizons:
        regret, bound = mean_regret(ball, distance, target, target, T, loss_bound=1.5, lipschitz=1)
        assert regret < bound < 2 * 1.5 * T
        regrets.append(regret)
    assert np.polyfit(np.log(horizons), np.log(regrets), 1)[0] == pytest.approx(0.75, abs=0.05)


def test_bounded_regret_is_under_the_bound_without_a_lipschitz_constant():
    T = 3_000_000
    regret, bound = mean_regret(bco.Ball([0, 0], 1), steep, None, [0, 0], T, loss_bound=1)
    assert 0 < regret < bound < 2 * T
    assert regret < 0.01 * T


@pytest.mark.parametrize("name", ["box-flat", "simplex", "triangle", "birkhoff"])
def test_it_learns_an_optimum_on_a_face(name):
    domain, T = shapes.build(name), 300_000
    slope = np.random.default_rng(1).standard_normal(domain.dim) / domain.dim**0.5
    best, data = domain.project(domain.center - 1e6 * slope), np.r_[slope, -slope @ domain.center]
    L = np.linalg.norm(slope)
    regret, bound = mean_regret(
        domain, linear, data, best, T, loss_bound=L * domain.outer_radius, lipschitz=L
    )
    assert regret < min(bound, 0.5 * T * slope @ (domain.center - best))


def test_reshaping_cuts_regret_on_a_long_thin_set():
    domain, target = bco.Box([-1, -0.01], [1, 0.01]), np.array([0.7, 0])
    options = {"loss_bound": 2, "lipschitz": 1}
    reshaped, plain = (
        mean_regret(domain, distance, target, target, 100_000, reshape=reshape, **options)
        for reshape in (True, False)
    )
    assert reshaped[0] < 0.5 * plain[0]
    assert reshaped[0] < reshaped[1] < plain[1]


def test_reshaping_carries_the_lipschitz_constant_over():
    learner = bco.BGD(bco.Box([0, 0], [20, 2]), horizon=10**6, loss_bound=5, lipschitz=0.3)
    cube = bco.BGD(bco.Box([-1, -1], 1), horizon=10**6, loss_bound=5, lipschitz=3, reshape=False)
    assert (learner.delta, learner.regret_bound) == pytest.approx((cube.delta, cube.regret_bound))


def test_a_loss_beyond_the_bound_is_used_and_warns_once():
    options = {"horizon": 100, "alpha": 0.1, "delta": 0.05, "eta": 0.01, "rng": 0}
    tight, loose = (bco.BGD(bco.Ball([0, 0], 1), loss_bound=c, **options) for c in (1, 10))
    with pytest.warns(RuntimeWarning, match="exceeds loss_bound") as caught:
        points = bco.run(tight, lambda t, x: 5, 10).trace.x
    assert len(caught) == 1
    assert tight.regret_bound == np.inf
    np.testing.assert_array_equal(points, bco.run(loose, lambda t, x: 5, 10).trace.x)


@pytest.mark.filterwarnings("ignore:a value of size")
@pytest.mark.parametrize("name", shapes.SETS)
def test_a_huge_loss_cannot_throw_it_out_of_the_set(name):
    learner = bco.BGD(shapes.build(name), horizon=1, loss_bound=1e-3, rng=0)
    assert shapes.outside(name, bco.run(learner, lambda t, x: (-1) ** t * 1e308, 50).trace.x) < 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 2.5}, "horizon"),
        ({"loss_bound": np.nan}, "loss_bound"),
        ({"lipschitz": -1}, "lipschitz"),
        ({"alpha": 1.5}, "alpha"),
        ({"eta": 0}, "eta"),
        ({"delta": 2}, "outside the set"),
        ({"alpha": 0.1, "delta": 0.2}, "outside the set"),
        ({"rng": -1}, "rng"),
    ],
)
def test_bad_settings_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        bco.BGD(bco.Ball([0, 0], 1), **{"horizon": 10, "loss_bound": 1} | options)


@pytest.mark.parametrize("name", ["ball", "simplex", "birkhoff"])
def test_ogd_matches_a_transcription_and_keeps_its_bound(name):
    domain, T = shapes.build(name), 2_000
    gradients = np.random.default_rng(0).standard_normal((T, domain.dim)) + np.eye(domain.dim)[0]
    G = np.linalg.norm(gradients, axis=1).max()
    learner = bco.OGD(domain, horizon=T, gradient_bound=G)
    best = domain.project(-1e6 * gradients.mean(axis=0))
    result = bco.run(
        learner, lambda t, x: (gradients[t] @ x, gradients[t]), T, best=best, trace="full"
    )
    w = domain.center
    for played, gradient in zip(result.trace.x, gradients, strict=True):
        np.testing.assert_allclose(played, w, atol=1e-10)
        w = domain.project(w - domain.outer_radius / (G * T**0.5) * gradient)
    assert 0 < result.regret < learner.regret_bound
    assert learner.regret_bound == pytest.approx(domain.outer_radius * G * T**0.5)


def test_ogd_checks_its_gradient():
    learner = bco.OGD(bco.Ball([0, 0], 1), horizon=10, gradient_bound=1)
    learner.ask()
    with pytest.raises(TypeError, match="needs the gradient"):
        learner.tell(1)
    with pytest.raises(ValueError, match="gradient must have shape"):
        learner.tell(1, gradient=[1])
    with pytest.warns(RuntimeWarning, match="exceeds gradient_bound"):
        learner.tell(1, gradient=[3, 4])
    assert learner.regret_bound == np.inf
    with pytest.raises(ValueError, match="gradient is missing"):
        bco.run(learner, steep, 1)
    with pytest.raises(TypeError, match=r"\(loss, gradient\)"):
        bco.run(learner, lambda t, x: 1, 1)


@pytest.mark.parametrize("dim", [1, 4, 7, 33, 130])
def test_a_step_is_the_same_whether_or_not_it_waits_for_the_next_probe(level, dim):
    """In a cube it waits, unless the learner is read first or the run ends."""
    box = bco.Box(0, np.arange(1, dim + 1))
    waits, read, in_runs = (bco.BGD(box, horizon=30, loss_bound=1, rng=0) for _ in range(3))
    points = []
    for _ in range(60):
        points.append(waits.ask())
        np.testing.assert_array_equal(read.ask(), points[-1])
        for learner in (waits, read):
            learner.tell(np.sin(points[-1].sum()))
        read.recommend()
    runs = [bco.run(in_runs, lambda t, x: np.sin(x.sum()), 20).trace.x for _ in range(3)]
    np.testing.assert_array_equal(np.vstack(runs), points)
    np.testing.assert_array_equal(waits.recommend(), in_runs.recommend())
