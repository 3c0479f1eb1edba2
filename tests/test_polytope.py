"""Polytopes: the projection against its optimality conditions and DAQP, and the geometry."""

import itertools

import daqp
import numpy as np
import pytest
import shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse

import bcofast as bco
from bcofast.sets._active_set import ActiveSetProjector

FORMULAS = {
    "birkhoff": (shapes.birkhoff(6), 25),
    "transport": (shapes.transport(7, 9), 54),
    "order": (shapes.order(20), 20),
    "cross": (shapes.cross(6), 6),
    "random": (shapes.random_rows(12, 90), 12),
    "klee-minty": (shapes.klee_minty(9), 9),
    "budget": (shapes.budget(40), 40),
    "flow": (shapes.flow(20), 11),
}


def one_sided(rows):
    A, b, E, e, lb, ub = shapes.standard_form(**rows)
    A, b = np.vstack([A, E, -E, np.eye(len(lb)), -np.eye(len(lb))]), np.r_[b, e, -e, ub, -lb]
    kept = np.isfinite(b) & A.any(axis=1)
    return A[kept] / shapes.lengths(A[kept])[:, None], b[kept] / shapes.lengths(A[kept])


def assert_optimal(rows, y, x, tol=1e-9):
    """x is feasible, and y - x is a non-negative sum of the normals that are tight at x."""
    A, b = one_sided(rows)
    size = 1 + np.linalg.norm(x)
    assert (A @ x - b).max(initial=0) <= tol * size
    tight = np.vstack([A[b - A @ x <= tol * size], np.zeros(len(x))])
    fit = optimize.lsq_linear(tight.T, y - x, bounds=(0, np.inf), method="bvls", tol=1e-14)
    assert np.linalg.norm(fit.fun) <= 100 * tol * (size + np.linalg.norm(y))


def daqp_projection(rows, y):
    A, b = one_sided(rows)
    x, _, status, _ = daqp.solve(np.eye(len(y)), -y, A, b, primal_tol=1e-10)
    return x if status > 0 else None


@st.composite
def polyhedra(draw):
    """Rows, some point inside them, and a generator. They may be unbounded."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    dim, count = draw(st.integers(1, 12)), draw(st.integers(1, 40))
    kind = draw(st.sampled_from(["generic", "degenerate", "thin"]))
    if kind == "degenerate":  # small integers: many rows meet at one point, repeat, or are zero
        inside, A = random.integers(-1, 2, dim), random.integers(-1, 2, (count, dim))
        slack = random.integers(0, 2, count)
    else:
        inside, A = random.standard_normal(dim), random.standard_normal((count, dim))
        slack = random.random(count)
    if kind == "thin":
        A[-1], slack[[0, -1]] = -A[0], 10.0 ** -draw(st.integers(3, 17))
    E = random.integers(-2, 3, (draw(st.integers(0, dim)) * draw(st.booleans()), dim))
    rows = {"A_ub": A, "b_ub": A @ inside + slack, "A_eq": E, "b_eq": E @ inside}
    if draw(st.booleans()):
        rows["lb"] = inside - random.choice([0, 1, np.inf], dim)
        rows["ub"] = inside + random.choice([0, 1, 1, 1, np.inf], dim)
    return rows, inside, random


@settings(max_examples=300)
@given(polyhedra())
def test_projections_are_optimal_and_agree_with_daqp(case):
    rows, inside, random = case
    polytope, x = bco.Polytope(**rows), inside
    for spread in (1, 1e-3, 1e-9, 30, 0.1, 0):
        y = x + spread * random.standard_normal(len(x))
        x = polytope.project(y)
        assert_optimal(rows, y, x)
        assert polytope.contains(x)
        if (theirs := daqp_projection(rows, y)) is not None:
            np.testing.assert_allclose(x, theirs, atol=1e-6)


@settings(max_examples=100)
@given(polyhedra())
def test_geometry_is_certified(case):
    rows, inside, random = case
    rows |= {"lb": np.maximum(rows.get("lb", -9), -9), "ub": np.minimum(rows.get("ub", 9), 9)}
    polytope = bco.Polytope(**rows)
    chart, k = polytope.rounded(), polytope.affine_dim
    assert chart.domain.outer_radius <= 1.05 * k
    corners = polytope.project(inside + 100 * random.standard_normal((30, len(inside))))
    assert np.linalg.norm(corners - polytope.center, axis=1).max() <= polytope.outer_radius + 1e-9
    # Nothing of the set is missing from the chart, and the chart adds nothing to it.
    back = chart.backward(chart.domain.project(chart.forward(corners)))
    assert np.linalg.matrix_rank(corners - polytope.center, tol=1e-9) <= k
    assert shapes.violation(rows, back) < 1e-9
    if polytope.inner_radius > 1e-6:
        np.testing.assert_allclose(back, corners, atol=1e-7)


def rewritten(rows, random):
    """The same set: rows repeated, shuffled and scaled, and equalities as two inequalities."""
    A, b, E, e, lb, ub = shapes.standard_form(**rows)
    A, b = np.vstack([A, E, -E, np.zeros_like(lb)]), np.r_[b, e, -e, 1]
    order = random.permutation(np.tile(np.arange(len(b)), 2))
    scale = 10 ** random.uniform(-8, 8, len(order))
    return bco.Polytope(A[order] * scale[:, None], b[order] * scale, lb=lb, ub=ub)


@pytest.mark.parametrize("name", FORMULAS)
def test_the_answer_does_not_depend_on_how_the_rows_are_written(name):
    (rows, affine_dim), random = FORMULAS[name], np.random.default_rng(0)
    plain, messy = bco.Polytope(**rows), rewritten(rows, random)
    assert plain.affine_dim == messy.affine_dim == affine_dim
    for distance in (0.1, 10, 1e4, 1e9):
        y = plain.center + distance * random.standard_normal(plain.dim)
        x = plain.project(y)
        assert_optimal(rows, y, x)
        assert np.linalg.norm(messy.project(y) - x) <= 1e-13 * (distance * 100 + np.linalg.norm(x))


@pytest.mark.parametrize("name", FORMULAS)
def test_radii_hold_against_every_facet_and_against_highs(name):
    rows, random = FORMULAS[name][0], np.random.default_rng(0)
    polytope, (A, b) = bco.Polytope(**rows), one_sided(rows)
    chart, c, k = polytope.rounded(), polytope.center, polytope.affine_dim
    axes = (chart.backward(np.eye(k)) - c).T
    slack = b - A @ c + 1e-10
    assert np.all(np.linalg.norm(A @ axes, axis=1) <= slack * (1 + 1e-9))
    assert np.all(
        polytope.inner_radius * np.linalg.norm(A @ np.linalg.qr(axes)[0], axis=1) <= slack
    )
    assert chart.domain.outer_radius <= 1.05 * k
    for cost in random.standard_normal((10, polytope.dim)):
        vertex = optimize.linprog(cost, A, b, bounds=(None, None)).x
        assert np.linalg.norm(vertex - c) <= polytope.outer_radius
        assert np.linalg.norm(chart.forward(vertex)) <= chart.domain.outer_radius


def test_the_ellipsoid_is_the_largest():
    """That of a cube is its inscribed ball, whatever redundant rows crowd it and however skewed."""
    random = np.random.default_rng(0)
    skew, shift = random.standard_normal((5, 5)) * np.geomspace(1e-4, 1e4, 5), random.random(5)
    idle = abs(random.standard_normal((200, 5)))
    A, b = np.vstack([np.eye(5), -np.eye(5), idle]), np.r_[np.ones(10), idle.sum(axis=1)]
    chart = bco.Polytope(A @ skew, b + A @ shift).rounded()
    np.testing.assert_allclose(skew @ chart.backward(np.zeros(5)), shift, atol=0.03)
    axes = skew @ (chart.backward(np.eye(5)) - chart.backward(np.zeros(5))).T
    np.testing.assert_allclose(np.linalg.svd(axes)[1], 1, atol=0.02)


@pytest.mark.parametrize(("width", "affine_dim"), [(1e-6, 3), (1e-11, 3), (1e-15, 2), (0, 2)])
def test_a_slab_is_flat_only_below_rounding_error(width, affine_dim):
    slab = bco.Polytope([[1, 2, 3], [-1, -2, -3]], [1 + width, -1], lb=0)
    assert slab.affine_dim == affine_dim
    assert slab.contains(slab.sample(10, rng=0), tol=0).all()


def test_unlike_units_keep_every_constraint():
    rows = {"A_ub": [[0, 1, 1], [1e-9, 1e6, 0]], "b_ub": [1e-6, 8], "lb": 0}
    polytope = bco.Polytope(**rows)
    np.testing.assert_allclose(polytope.project([4e9, 8e-7, 6e-7]), [4e9, 6e-7, 4e-7], rtol=1e-9)
    assert not polytope.contains([4e9, 8e-7, 2.1e-7])
    learner = bco.BGD(polytope, horizon=10, loss_bound=1, rng=0)
    x = bco.run(learner, lambda t, x: 1, 500).trace.x
    assert polytope.affine_dim == 3
    assert x.min() >= 0
    assert np.all(x @ np.transpose(rows["A_ub"]) <= rows["b_ub"])


@pytest.mark.parametrize("name", ["birkhoff", "order", "random"])
def test_warm_starts_do_not_drift(name):
    rows, random = FORMULAS[name][0], np.random.default_rng(0)
    warm = bco.Polytope(**rows)
    path = 2 * np.sin(0.002 * random.standard_normal((100_000, warm.dim)).cumsum(axis=0) + 1)
    x = warm.project(path)
    assert shapes.violation(rows, x) < 1e-13
    np.testing.assert_allclose(x[-1], bco.Polytope(**rows).project(path[-1]), atol=1e-12)


def test_a_nearby_query_reuses_the_face():
    projector = ActiveSetProjector(bco.Polytope(**shapes.random_rows(20, 200))._constraints)
    projector.project_points(np.full(20, 5.0))
    steps = projector.steps
    projector.project_points(np.full(20, 5.0 + 1e-9))
    assert projector.steps == steps > 10


def test_a_damaged_factorisation_is_repaired():
    rows = shapes.random_rows(8, 50)
    learner = bco.OGD(bco.Polytope(**rows), horizon=1, gradient_bound=10)
    bco.run(learner, lambda t, x: (0, np.ones(8)), 1)
    rebuild, (labels, kind, arguments, state) = learner.__reduce__()
    state["projector"]["face"]["Q"] *= 1.001
    damaged = rebuild(labels, kind, arguments, state)
    x, intact = (bco.run(each, lambda t, x: (0, np.ones(8)), 1).x for each in (damaged, learner))
    np.testing.assert_allclose(x, intact, atol=1e-12)


@pytest.mark.parametrize(
    ("rows", "coordinate"),
    [
        ({"A_ub": [[1, 0], [-1, 0]], "b_ub": [1, 1], "lb": [-5, 0]}, 1),
        ({"A_ub": [[1, -1], [-1, 1]], "b_ub": [1, 1], "ub": 0}, 0),
        ({"A_eq": [[1, -2]], "b_eq": [0]}, 0),
        ({"lb": [0, -np.inf], "ub": [1, np.inf]}, 1),
    ],
)
def test_an_unbounded_polyhedron_projects_but_learners_name_an_open_coordinate(rows, coordinate):
    polyhedron = bco.Polytope(**rows)
    y = np.array([7.0, -3])
    assert_optimal({"A_ub": [[0, 0]], "b_ub": [0]} | rows, y, polyhedron.project(y))
    with pytest.raises(ValueError, match=f"unbounded along coordinate {coordinate}"):
        bco.BGD(polyhedron, horizon=10, loss_bound=1)


def test_scipys_forms_are_accepted():
    A, y = np.array([[1.0, 1, 1], [1, -1, 0]]), [3, -1, 2]
    expected = bco.Polytope(A[:1], [1], A[1:], [0.2], lb=0, ub=0.9).project(y)
    both = optimize.LinearConstraint(sparse.csr_array(A), [-np.inf, 0.2], [1, 0.2])
    apart = [optimize.LinearConstraint(A[0], ub=1), optimize.LinearConstraint(A[1], 0.2, 0.2)]
    for polytope in (
        bco.Polytope(sparse.csr_matrix(A[:1]), [1], sparse.coo_array(A[1:]), [0.2], 0, 0.9),
        bco.Polytope(constraints=both, bounds=optimize.Bounds(0, 0.9)),
        bco.Polytope(constraints=apart, bounds=optimize.Bounds([0] * 3, [0.9] * 3)),
        bco.Polytope(both, lb=optimize.Bounds(0, 0.9)),
    ):
        np.testing.assert_allclose(polytope.project(y), expected, atol=1e-14)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({}, "dimension"),
        ({"lb": 0, "ub": 1}, "dimension"),
        ({"A_ub": [[1, 1]]}, "given together"),
        ({"A_ub": [[1, 1]], "b_ub": [1, 2]}, r"b_ub must have shape \(1,\)"),
        ({"A_ub": [[1, 1], [1]], "b_ub": [1, 2]}, "differ in length"),
        ({"A_ub": [[1, 1]], "b_ub": [1], "A_eq": [[1]], "b_eq": [1]}, "A_eq has shape"),
        ({"A_ub": [[1, 1]], "b_ub": [1], "lb": [0, 0, 0]}, "lb must have shape"),
        ({"A_ub": [[1, np.nan]], "b_ub": [1]}, r"A_ub\[0, 1\] is nan"),
        ({"A_ub": [[1, 1]], "b_ub": [np.nan]}, "NaN"),
        ({"A_ub": [[1, 1]], "b_ub": [1], "lb": 2, "ub": 1}, "lb > ub"),
        ({"A_ub": [[0, 0]], "b_ub": [-1]}, "empty"),
        ({"A_ub": [[2, 0]], "b_ub": [-1], "lb": 0}, "empty.*variable 0"),
        ({"A_ub": [[1, 1]], "b_ub": [-1e-7], "lb": 0, "ub": 1}, "empty"),
        ({"A_eq": [[1, 1], [2, 2]], "b_eq": [1, 3]}, "empty"),
        ({"A_eq": [[1, 1, 0], [0, 1, 1], [1, 2, 1]], "b_eq": [1, 1, 3]}, "empty"),
        ({"A_eq": [[1, 1]], "b_eq": [np.inf]}, "empty"),
        ({"A_ub": sparse.eye_array(10**6), "b_ub": 1}, "too large"),
        ({"A_ub": np.broadcast_to(1.0, (10**5, 4000)), "b_ub": 1}, "too large"),
    ],
)
def test_bad_input_names_its_cause(rows, message):
    with pytest.raises(ValueError, match=message):
        bco.Polytope(**rows)


@settings(max_examples=200)
@given(st.integers(0, 2**32), st.integers(1, 8))
def test_emptiness_agrees_with_highs(seed, dim):
    random = np.random.default_rng(seed)
    A, b = random.integers(-2, 3, (3 * dim, dim)), random.integers(-1, 4, 3 * dim)
    if optimize.linprog(np.zeros(dim), A, b, bounds=(None, None)).status == 2:
        with pytest.raises(ValueError, match="empty"):
            bco.Polytope(A, b)
    else:
        assert shapes.violation({"A_ub": A, "b_ub": b}, bco.Polytope(A, b).project(b[:dim])) < 1e-11


def test_every_vertex_and_edge_of_a_degenerate_polytope():
    """The projection on the cross-polytope is that of |y| on a simplex."""
    cross, simplex = bco.Polytope(**shapes.cross(5)), bco.Simplex(5)
    y = np.array(list(itertools.product([-2.0, 0, 1, 2], repeat=5)))
    y = y[abs(y).sum(axis=1) >= 1]
    np.testing.assert_allclose(cross.project(y), np.sign(y) * simplex.project(abs(y)), atol=1e-14)
