"""Unbounded sets, their frames, open ranges of parameters, and the `max_step` argument."""

import json
import pickle
from math import inf

import learners
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import bcofast as bco
import bcofast.experiments as ex
from bcofast import Integer, Real
from bcofast.adaptive.frame import OPEN_RANGE, frame_of
from bcofast.storage.saveable import Given, from_tree, to_tree
from bcofast.tuning._codec import Codec
from bcofast.tuning._grid import Grid
from bcofast.tuning._space import Space
from bcofast.tuning.parameters import LARGEST_INTEGER, describe, from_description

SEEDS = st.integers(0, 2**32)
quick = settings(max_examples=40, deadline=None, derandomize=True)
#: Each set, its first open coordinate, and its affine dimension.
SETS = {
    "half-line": (lambda: bco.Box(0, inf), 0, 1),
    "plane": (lambda: bco.Box(-inf, [inf, inf]), 0, 2),
    "box": (lambda: bco.Box([0, 2, -inf], [1, 2, -3]), 2, 2),
    "bounds": (lambda: bco.Polytope(lb=[0, 1], ub=[1, inf]), 1, 2),
    "cone": (lambda: bco.Polytope([[1, -1]], [0], lb=0), 0, 2),
    "prism": (lambda: bco.Polytope([[1, 1, 0]], [1], lb=0), 2, 3),
    "line": (lambda: bco.Polytope(A_eq=[[1, -2]], b_eq=[1]), 0, 1),
    "hidden": (lambda: bco.Polytope([[1, 1, 0], [1, 0, -1]], [2, 0], lb=[1, 1, -inf]), 2, 1),
}


@pytest.mark.parametrize("name", SETS)
def test_an_unbounded_set_works_and_survives_saving(name):
    build, coordinate, affine_dim = SETS[name]
    domain = build()
    y = np.random.default_rng(0).normal(0, 1e3, (20, domain.dim))
    nearest = domain.project(y)
    assert domain.contains(nearest).all()
    assert domain.contains(domain.center)
    assert np.array_equal(domain.contains(y), abs(nearest - y).max(axis=1) < 1e-9)
    assert domain.inner_radius > 0
    loaded = from_tree(to_tree(domain, bco.ConvexSet), Given(), bco.ConvexSet)
    for each in domain, loaded, pickle.loads(pickle.dumps(domain)):
        assert not each.is_bounded
        assert each.outer_radius == inf
        assert (each._open_coordinate, each.affine_dim) == (coordinate, affine_dim)
        assert repr(each) == repr(domain)
        assert each.inner_radius == domain.inner_radius
        np.testing.assert_allclose(each.project(y), nearest, atol=1e-9)
    for use in domain.rounded, lambda: domain.sample(1), lambda: domain.scaled(0.5):
        with pytest.raises(ValueError, match=f"unbounded along coordinate {coordinate}"):
            use()


def test_an_infinite_side_does_not_loosen_the_other():
    assert not bco.Box(0, inf).contains([-1e-6])
    with pytest.raises(ValueError, match="empty"):
        bco.Polytope([[1, -1, 0], [-1, 0, 1], [0, 1, -1]], [-1, 0, 0])


@pytest.mark.parametrize("name", ["box", "prism"])
def test_only_optimizer_takes_an_unbounded_set(name):
    domain, complaint = SETS[name][0](), "coordinate 2, so only Optimizer takes it, with an x0"
    for kind in set(learners.KINDS) - {bco.Optimizer}:
        with pytest.raises(ValueError, match=complaint):
            learners.build(kind, domain)
    for problem in ex.Quadratic, ex.Linear, ex.Regression:
        with pytest.raises(ValueError, match=complaint):
            problem(domain)


def random_polyhedron(seed):
    """Small whole-numbered rows about a point, for linprog; and the same set in unlike units."""
    random = np.random.default_rng(seed)
    dim = random.integers(2, 7)
    point, units = random.integers(-3, 4, dim), 10.0 ** random.integers(-3, 4, dim)
    A, E = (
        random.integers(-2, 3, (rows, dim)) * (random.random((rows, dim)) < 0.6)
        for rows in (random.integers(1, 7), random.integers(0, 3))
    )
    b = A @ point + random.integers(0, 3, len(A))
    lb, ub = (point + sign * random.choice([0, 2, inf, inf], dim) for sign in (-1, 1))
    rows = {"A_ub": A, "b_ub": b, "A_eq": E, "b_eq": E @ point}
    domain = bco.Polytope(A / units, b, E / units, E @ point, lb * units, ub * units)
    return rows | {"bounds": np.c_[lb, ub]}, units, point * units, domain


def axis_lengths(frame):
    return frame.map._to_tree()["scale"]


def true_ranges(program):
    def most(direction):
        found = optimize.linprog(-direction, **program, options={"presolve": False})
        return -found.fun if found.status == 0 else inf

    return np.array([most(axis) + most(-axis) for axis in np.eye(len(program["bounds"]))])


@quick
@given(SEEDS)
def test_open_and_fixed_coordinates_agree_with_linear_programs(seed):
    program, units, start, domain = random_polyhedron(seed)
    ranges = true_ranges(program)
    assert domain.is_bounded == np.isfinite(ranges).all()
    if domain.is_bounded:
        assert not frame_of(domain, start).is_open.any()
        return
    frame, free = frame_of(domain, start), ranges > 1e-9
    lengths, closed = axis_lengths(frame), free & (ranges < inf)
    assert domain._open_coordinate == np.isinf(ranges).argmax()
    assert np.array_equal(lengths > 0, free)
    assert np.array_equal(frame.is_open, np.isinf(ranges[free]))
    shares = lengths[closed] / (ranges * units)[closed]
    assert ((shares > 0.25) & (shares < 4)).all()


@quick
@given(SEEDS, st.sampled_from([1e-6, 1, 1e3, 1e6]))
def test_the_chart_projects_in_the_frames_metric(seed, distance):
    _, _, start, domain = random_polyhedron(seed)
    frame = frame_of(domain, start)
    if domain.is_bounded or frame.chart is None:
        return
    chart, axes = frame.chart, np.eye(frame.map.local_dim)
    assert chart._map.local_dim <= len(axes)
    normals = np.vstack([frame.rows, -frame.rows, axes, -axes])
    sides = np.r_[frame.high, -frame.low, frame.ub, -frame.lb]
    lengths = np.linalg.norm(normals, axis=1)
    normals, sides = normals / lengths[:, None], sides / lengths
    projector, room = chart.domain._new_projector(), 1e-12 * (10 + distance)
    for y in np.random.default_rng(seed).normal(0, distance / OPEN_RANGE, (5, len(axes))):
        x = chart.backward(projector.project_points(chart.forward(frame.map.backward(y))))
        z = frame.map.forward(x)
        excess = normals @ z - sides
        assert excess.max() <= room
        # It is nearest if the tight normals sum to y - z, with weights that are not negative.
        tight = np.vstack([normals[excess > -room], 0 * y])
        fit = optimize.lsq_linear(tight.T, y - z, bounds=(0, inf), method="bvls", tol=1e-15)
        assert np.linalg.norm(fit.fun) <= 100 * room


def test_the_chart_keeps_its_digits_near_a_bound():
    chart = frame_of(bco.Polytope([[2, -1]], [0], lb=0), np.array([1.0, 3])).chart
    z = chart.domain._new_projector().project_points(chart.forward([1e-6, 1e-6]))
    # The nearest point of the ray t * (1, 2), with distances in the hints (1, 3).
    np.testing.assert_allclose(chart.backward(z), np.array([1, 2]) * 11 / 13 * 1e-6, rtol=1e-14)


def test_hints_follow_the_start():
    box = bco.Box([1, -inf, -inf, 5, 0, -inf, 0, 7], [inf, 3, inf, inf, inf, inf, 4, 7])
    start = np.array([3.0, -2, -6, 5, 0, 0, 1, 7])
    frame = frame_of(box, start)
    lengths = [*OPEN_RANGE * np.array([2, 5, 6, 5, 1, 1]), 4, 0]
    assert axis_lengths(frame).tolist() == lengths
    assert frame.chart is None
    assert frame.rows.shape == (0, 7)
    assert frame.hints.tolist() == [1 / OPEN_RANGE] * 6 + [0]
    assert frame.lb.tolist() == [-1 / OPEN_RANGE, -inf, -inf, 0, 0, -inf, -0.25]
    assert frame.ub.tolist() == [inf, 1 / OPEN_RANGE, inf, inf, inf, inf, 0.75]
    units = np.array([10, *[np.nan] * 5, 10, 10])
    assert axis_lengths(frame_of(box, start, units)).tolist() == [320, *lengths[1:]]


def test_a_large_unbounded_polyhedron_keeps_the_users_axes():
    frame = frame_of(bco.Polytope(-np.diff(np.eye(40), axis=0), np.zeros(39), lb=0), np.ones(40))
    assert frame.rows.shape == (39, 40)
    assert frame.is_open.all()


OPEN = {
    "a": Real(0, inf, start=100),
    "b": Real(-inf, inf, step=0.25, start=10.1),
    "c": Integer(-inf, 20, step=3, start=4, max_step=6),
    "d": Real(0, inf, log=True, start=1e-3, max_step=1.5),
    "e": Integer(1, inf, log=True, start=8),
    "f": Integer(0, inf, step=5, start=0),
    "g": Real(0, 1, max_step=0.1),
}


def test_a_space_is_open_where_its_parameters_are():
    space = Space(OPEN | {"h": bco.Choice([1, 2])}, [])
    start, codec = space.start(), Codec(space)
    starts = {name: each.start for name, each in OPEN.items()}
    assert codec.params(start) == starts | {"g": 0.5, "h": 1}
    assert space.region.lb.tolist() == [0, -inf, -inf, -inf, 0, 0, 0]
    assert space.region.ub.tolist() == [inf, inf, 5, inf, inf, inf, 1]
    np.testing.assert_allclose(space.hints(start), [100, 40.4, 5, 0.14, 0.14, 1, np.nan])
    assert space.max_steps.tolist() == [inf, inf, 6, 1.5, inf, inf, 0.1]
    assert codec.params(space.positions(starts | {"b": -0.15, "g": 0, "h": 1}))["b"] == -0.15
    grid = Grid(space.program, space.inner_position(space.region))
    least, most = (codec.params([*grid.nearest(np.full(7, far)), 0]) for far in (-1e300, 1e300))
    assert np.isfinite([*least.values(), *most.values()]).all()
    assert least["d"] > 0
    assert 0 <= least["c"] + LARGEST_INTEGER < 3
    assert most["c"] == 19
    assert most["e"] == most["f"] == LARGEST_INTEGER


def test_constraints_can_close_open_ranges():
    parameters = {"a": Real(0, inf, start=1), "n": Integer(0, inf, start=2), "x": Real(0, 10)}
    assert Space(parameters, "a + n <= 1e6").region.is_bounded
    assert Space(parameters, ["a <= 1e9", "n < 1e12"]).region.ub.tolist() == [1e9, 1e12 - 1, 10]
    space = Space(parameters, "x <= a + n")
    assert not space.region.is_bounded
    np.testing.assert_allclose(space.start(), [1, 2, 1.5], rtol=0.05)
    with pytest.raises(ValueError, match="satisfy the constraints 'a < n - 1' and 'n < a'"):
        Space(parameters, ["a < n - 1", "x <= a", "n < a"]).start()
    with pytest.raises(ValueError, match=r"constraint 'a >= n'.* the start values"):
        Space(parameters, "a >= n").start()


@pytest.mark.parametrize("size", [1e-3, 1, 1e3, 1e6])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e9])
def test_rounding_keeps_constraints_far_from_the_start(size, scale):
    reals = {name: Real(0, inf, start=x * scale) for name, x in zip("abc", (7, 3, 9), strict=True)}
    whole = {"m": Integer(-inf, inf, start=3), "n": Integer(0, inf, start=5)}
    space = Space(reals | whole, ["3*a == 7*b", "a < c", "5*m == 3*n"])
    start, codec = space.start(), Codec(space)
    grid = Grid(space.program, space.inner_position(space.region))
    for y in np.random.default_rng(0).uniform(0, 2 * size, (20, 5)) * start:
        target = np.r_[7 / 3 * y[1], y[1], max(y[2], 7 / 3 * y[1]), 0.6 * y[4], y[4]]
        for found in grid.nearest(target), space.program.nearest(target):
            a, b, c, m, n = codec.params(found).values()
            assert 3 * a == pytest.approx(7 * b, rel=1e-12)
            assert a < c
            assert 5 * m == 3 * n
            np.testing.assert_allclose(found[:3], target[:3], rtol=1e-3)
            assert abs(n - target[4]) <= 5


@pytest.mark.parametrize("name", OPEN)
def test_descriptions_round_trip(name):
    parameter = OPEN[name]
    described = json.loads(json.dumps(describe(parameter)))
    assert from_description(**described) == parameter
    max_step = described.pop("max_step")
    assert (from_description(**described) == parameter) == (max_step is None)
    assert repr(parameter).endswith(f"max_step={max_step})") == (max_step is not None)


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: Space({"timeout": Real(0, inf)}, []), "'timeout' has an open range, so it needs"),
        (lambda: Space({"n": Integer(-inf, 0, step=2)}, []), "'n' has an open range"),
        (lambda: Real(inf, inf, start=1), "low must be finite"),
        (lambda: Integer(0, -inf, start=1), "high must be a whole number"),
        (lambda: Real(0, inf, start=inf), "start must be finite"),
        (lambda: Real(0, inf, step=1e-9, start=1e9), "too fine"),
        (lambda: Real(0, inf, log=True, start=0), "start=0.0 is outside"),
        (lambda: Real(0, 9, log=True, start=1), "low > 0"),
        (lambda: Real(-inf, inf, log=True, start=1), "low > 0"),
        (lambda: Integer(0, inf, log=True, start=1), "low > 0"),
        (lambda: Real(0, 1, max_step=0), "max_step must be positive"),
        (lambda: Real(0, 1, max_step=np.nan), "max_step must be positive"),
        (lambda: Real(0, 1, max_step="1"), "max_step must be a number"),
        (lambda: Integer(0, 9, max_step=True), "max_step must be a number"),
        (lambda: Real(1, 9, log=True, max_step=1), "factor"),
        (lambda: Integer(0, 9, step=3, max_step=2), "less than step=3"),
    ],
)
def test_bad_parameters_are_refused(build, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        build()
