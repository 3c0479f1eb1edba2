"""`BarrierBGD` against a plain implementation of its definition, and its theorem."""

import math

import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space

import bcofast as bco
from bcofast import experiments as ex

WITH_BARRIER = list(filter(shapes.has_barrier, shapes.SETS))


def walls(rows, limits):
    def derivatives(x):
        normals = rows / (limits - rows @ x)[:, None]
        return normals.sum(axis=0), normals.T @ normals

    return derivatives


def in_ball(x):
    inverse = 2 / (4 - (x - 1) @ (x - 1))
    return inverse * (x - 1), inverse * np.eye(3) + inverse**2 * np.outer(x - 1, x - 1)


CUBE, CUT = np.vstack([np.eye(3), -np.eye(3)]), np.vstack([[1, 2, 3], [1, -1, 0], -np.eye(3)])
#: name: the set, its barrier's gradient and Hessian, and its hull's directions
CASES = {
    "ball": (bco.Ball(np.ones(3), 2), in_ball, np.eye(3)),
    "box": (bco.Box([0, 0, -5], [1, 9, 5]), walls(CUBE, [1, 9, 5, 0, 0, 5]), np.eye(3)),
    "simplex": (bco.Simplex(3, 2), walls(-np.eye(3), 0), null_space(np.ones((1, 3)))),
    "scaled": (bco.Simplex(3, 3).scaled(0.5), walls(-np.eye(3), -0.5), null_space(np.ones((1, 3)))),
    "polytope": (bco.Polytope(CUT, [6, 1, 0, 0, 0]), walls(CUT, [6, 1, 0, 0, 0]), np.eye(3)),
}


@pytest.mark.parametrize("name", CASES)
def test_probes_the_dikin_ellipsoid_and_follows_the_regularised_leader(name):
    domain, derivatives, basis = CASES[name]
    learner = bco.BarrierBGD(domain, horizon=2000, loss_bound=1, smoothness=0.1, rng=0)
    estimates, spread = np.zeros(3), np.zeros((basis.shape[1],) * 2)
    for _ in range(2000):
        x = learner.recommend()
        slope, curvature = derivatives(x)
        np.testing.assert_allclose((slope + learner.eta * estimates) @ basis, 0, atol=1e-5)
        step = (learner.ask() - x) / learner.delta
        assert step @ curvature @ step == pytest.approx(1)
        u = np.linalg.cholesky(basis.T @ curvature @ basis).T @ basis.T @ step
        spread += np.outer(u, u) * len(u) / 2000
        loss = math.sin(x[0] + learner.delta * step[0])
        estimates += domain.affine_dim / learner.delta * loss * curvature @ step
        learner.tell(loss)
    np.testing.assert_allclose(spread, np.eye(len(spread)), atol=0.1)


@pytest.mark.parametrize("name", WITH_BARRIER)
@pytest.mark.parametrize("kind", [ex.Linear, ex.Quadratic])
def test_stays_inside_and_within_its_bound(name, kind):
    problem = kind(shapes.build(name), noise=0.1)
    learner = problem.learner(bco.BarrierBGD, 3000, rng=0)
    result = bco.run(learner, problem, 3000, trace="full")
    assert shapes.outside(name, result.trace.x) < 1e-11
    assert result.regret <= learner.regret_bound + 1e-9 < 1e9


@pytest.mark.filterwarnings("ignore:.*exceeds loss_bound")
@given(st.sampled_from(WITH_BARRIER), st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=8))
def test_no_losses_can_throw_it_out(name, losses):
    learner = bco.BarrierBGD(shapes.build(name), horizon=9, loss_bound=1, smoothness=0, rng=0)
    late = [(learner.ask(), learner.ticket) for _ in range(3)]
    for loss in losses * 8:
        late.append((learner.ask(), learner.ticket))
        assert shapes.outside(name, late[-1][0]) < 1e-11
        learner.tell(loss, ticket=late.pop(0)[1])
    assert shapes.outside(name, learner.recommend()) < 1e-11


def test_regret_grows_as_the_two_thirds_power():
    problem = ex.Quadratic(bco.Ball([0, 0], 1), [0.3, 0.4], noise=0.1)
    result = ex.sweep(bco.BarrierBGD, problem, [10**4, 10**5, 10**6], 3)
    assert result.slopes()[0]["slope"] == pytest.approx(2 / 3, abs=0.04)
    assert all(row["mean"] < row["bound"] < 1e6 for row in result.summary())


def test_the_schedule_minimises_its_bound():
    d, radius, nu, horizon, c, smoothness = 3, 2, 7, 10**8, 5, 4
    schedule = bco.theory.barrier_schedule(
        dim=d, outer_radius=radius, barrier_parameter=nu, horizon=horizon, loss_bound=c,
        smoothness=smoothness,
    )  # fmt: skip

    def bound(delta, eta):
        descent = 2 * eta * (d * c / delta) ** 2 * horizon + nu * math.log(horizon + 1) / eta
        return descent + smoothness * (delta * radius) ** 2 * horizon + 2 * c

    near = [
        bound(a * schedule.delta, b * schedule.eta) for a in (0.9, 1, 1.1) for b in (0.9, 1, 1.1)
    ]
    assert schedule.regret_bound == pytest.approx(min(near), rel=1e-12)


@pytest.mark.parametrize("kind", [bco.Ball, bco.Box, bco.Simplex, bco.Polytope])
def test_the_documented_sets_have_barriers(kind):
    assert {*shapes.of_kind(kind)} <= {*WITH_BARRIER}


def test_a_custom_set_is_refused():
    with pytest.raises(TypeError, match="a CustomSet has no barrier"):
        bco.BarrierBGD(shapes.build("custom").scaled(0.5), horizon=9, loss_bound=1, smoothness=1)
