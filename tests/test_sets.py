"""What holds for every set."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import bcofast as bco

every_set = pytest.mark.parametrize("name", shapes.SETS)


def queries(domain, n=60):
    random = np.random.default_rng(0)
    spread = (domain.outer_radius or 1) * 10 ** random.uniform(-2, 2, (n, 1))
    return domain.center + spread * random.standard_normal((n, domain.dim))


@pytest.mark.parametrize("kind", shapes.KINDS)
def test_every_kind_is_checked(kind):
    assert shapes.of_kind(kind), f"add a {kind.__name__} to SETS, in tests/shapes.py"


@every_set
def test_projection_is_the_nearest_point(level, name):
    domain = shapes.build(name)
    y = queries(domain)
    x = domain.project(y)
    assert shapes.outside(name, x) < 1e-11
    assert domain.contains(x).all()
    # Nearest means that no point of the set makes an acute angle with the query.
    angles = np.einsum("id,ijd->ij", y - x, x[None] - x[:, None])
    assert angles.max() < 1e-9 * max(1, domain.outer_radius) ** 2
    np.testing.assert_allclose(domain.project(y[7]), x[7], atol=1e-11)
    assert not domain.contains(y[np.linalg.norm(y - x, axis=1) > 1e-6]).any()


@every_set
def test_radii_are_true_bounds(name):
    domain = shapes.build(name)
    assert domain.affine_dim == shapes.SETS[name][1]
    offsets = domain.project(queries(domain, 300)) - domain.center
    distances = np.linalg.norm(offsets, axis=1)
    assert distances.max() <= domain.outer_radius + 1e-12
    assert np.linalg.matrix_rank(offsets, tol=1e-9) == domain.affine_dim
    if domain.affine_dim:
        rim = domain.inner_radius * offsets[distances > 1e-6] / distances[distances > 1e-6, None]
        assert shapes.outside(name, domain.center + np.vstack([rim, -rim])) < 1e-9


@every_set
@pytest.mark.parametrize("factor", [0, 0.3, 1])
def test_scaled_shrinks_about_the_centre(name, factor):
    domain = shapes.build(name)
    small, y, c = domain.scaled(factor), queries(domain), domain.center
    expected = c + factor * (domain.project(c + (y - c) / (factor or 1)) - c)
    np.testing.assert_allclose(small.project(y), expected, atol=1e-9)
    np.testing.assert_allclose(small.center, c, atol=1e-12)
    assert small.inner_radius == pytest.approx(factor * domain.inner_radius)
    assert small.outer_radius == pytest.approx(factor * domain.outer_radius)
    assert small.contains(small.sample(3, rng=0)).all()
    chart = small.scaled(0.5).rounded()
    assert small.contains(c + 2 * (chart.backward(chart.domain.sample(3, rng=0)) - c)).all()


@every_set
def test_rounded_is_the_same_set_in_other_coordinates(name):
    domain = shapes.build(name)
    chart, k = domain.rounded(), domain.affine_dim
    local, x = chart.domain, domain.project(queries(domain))
    assert local.dim == local.affine_dim == k
    assert local.contains(chart.forward(x)).all()
    np.testing.assert_allclose(chart.backward(chart.forward(x)), x, atol=1e-11)
    np.testing.assert_allclose(chart.backward(np.zeros(k)), domain.center, atol=1e-12)
    assert shapes.outside(name, chart.backward(local.project(queries(local)))) < 1e-11
    if k:
        assert local.inner_radius == pytest.approx(1)
        assert local.outer_radius <= 1.05 * k, "a long set needs a _rounded_chart of its own"
        matrix = chart.backward(np.eye(k)) - domain.center
        assert chart.stretch == pytest.approx(np.linalg.norm(matrix, 2))


@every_set
def test_facets_bound_the_set_and_touch_it(name):
    for domain in shapes.build(name).scaled(0.5), shapes.build(name).rounded().domain:
        if domain.affine_dim and (rows := domain._facets) is not None:
            normals = rows / np.linalg.norm(rows, axis=1, keepdims=True)
            far = domain.project(domain.center + 1e6 * domain.outer_radius * normals)
            assert ((far - domain.center) @ rows.T).max() == pytest.approx(1)


@every_set
def test_samples_are_inside_and_repeatable(name):
    domain = shapes.build(name)
    points = domain.sample(25, rng=1)
    assert points.shape == (25, domain.dim)
    assert shapes.outside(name, points) < 1e-11
    assert np.linalg.matrix_rank(points - domain.center, tol=1e-9) == domain.affine_dim
    np.testing.assert_array_equal(points, domain.sample(25, rng=1))
    assert domain.sample(0).shape == (0, domain.dim)


@pytest.mark.parametrize(
    ("domain", "statistic", "law"),
    [
        (
            bco.Ball([1, 2, 3], 2),
            lambda x: np.linalg.norm(x - [1, 2, 3], axis=1),
            stats.powerlaw(3, 0, 2),
        ),
        (bco.Ball([1, 2, 3], 2), lambda x: x[:, 0], stats.beta(2, 2, -1, 4)),
        (bco.Box([0, 5], [1, 9]), lambda x: x[:, 1], stats.uniform(5, 4)),
        (bco.Simplex(6, 2), lambda x: x[:, 5], stats.beta(1, 5, 0, 2)),
        (bco.Polytope(**shapes.order(8)), lambda x: x[:, 2], stats.beta(3, 6)),
        (bco.Polytope(**shapes.cross(5)), lambda x: abs(x).sum(axis=1), stats.powerlaw(5)),
        (bco.Polytope(A_eq=[[1, 1e3, 1e-3]], b_eq=1, lb=0), lambda x: x[:, 0], stats.beta(1, 2)),
        (shapes.build("custom"), lambda x: x[:, 0], stats.uniform(2, 2)),
    ],
)
def test_samples_are_uniform(domain, statistic, law):
    n = 300 if isinstance(domain, bco.CustomSet) else 20_000
    values = statistic(domain.sample(n, rng=0))
    assert stats.kstest(values, law.cdf).pvalue > 1e-3
    assert values.mean() == pytest.approx(law.mean(), abs=4 * law.std() / n**0.5)
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.02 + 3 / n**0.5


@every_set
def test_sets_pickle(name):
    domain = shapes.build(name)
    y, chart = queries(domain), domain.rounded()
    twin = pickle.loads(pickle.dumps(domain))
    np.testing.assert_allclose(twin.project(y), domain.project(y), atol=1e-10)
    np.testing.assert_array_equal(twin.rounded().forward(y), chart.forward(y))


@pytest.mark.parametrize("name", ["random", "simplex", "custom-flat"])
def test_threads_may_share_a_set(name):
    domain = shapes.build(name).scaled(0.5)
    batches = queries(domain, 1600).reshape(8, 200, -1)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(domain.project, batches))
    np.testing.assert_allclose(together, [domain.project(batch) for batch in batches], atol=1e-9)


@given(arrays(float, st.integers(1, 40), elements=st.floats(-1e12, 1e12)), st.floats(1e-3, 1e3))
def test_simplex_projection_matches_sorting(y, total):
    shifted = y - y.max()
    ordered = np.sort(shifted)[::-1]
    shift = np.max((ordered.cumsum() - total) / np.arange(1, len(y) + 1))
    x = bco.Simplex(len(y), total).project(y)
    np.testing.assert_allclose(x, np.maximum(shifted - shift, 0), atol=1e-12 * total)


@pytest.mark.parametrize(("radius", "distance"), [(1, 1e300), (1e-200, 1e-190), (1e90, 1e200)])
def test_ball_survives_extreme_sizes(radius, distance):
    x = bco.Ball([0, 0], radius).project([0.6 * distance, -0.8 * distance])
    np.testing.assert_allclose(x, [0.6 * radius, -0.8 * radius], rtol=1e-14)


def test_a_set_keeps_its_own_copy():
    lb, A = np.zeros(2), np.ones((1, 2))
    box, triangle = bco.Box(lb, 1), bco.Polytope(A, [1], lb=lb)
    lb[:], A[:] = 0.9, 5
    np.testing.assert_allclose([box.project([-1, 1]), triangle.project([-1, 1])], [[0, 1]] * 2)
    with pytest.raises(ValueError, match="read-only"):
        box.center[0] = 7


@pytest.mark.parametrize(
    "y",
    [
        [3, 0],
        (3.0, 0.0),
        np.array([3, 0], "f4"),
        np.array([3, 0], ">f8"),
        np.arange(3, -3, -1.0)[::3],
    ],
)
def test_any_array_like_is_accepted(y):
    np.testing.assert_array_equal(bco.Ball([0, 0], 1).project(y), [1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bco.Box([0, 2], [1, 1]), "lb > ub at coordinate 1"),
        (lambda: bco.Box([0, np.nan], [1, 1]), r"lb\[1\] is nan"),
        (lambda: bco.Box([0, 0], [1, -np.inf]), "lb > ub at coordinate 1"),
        (lambda: bco.Box([0, 0], [1, 1, 1]), "shape"),
        (lambda: bco.Box([[0, 0]], [[1, 1]]), "shape"),
        (lambda: bco.Box([], []), "empty"),
        (lambda: bco.Box(["a"], [1]), "real numbers"),
        (lambda: bco.Ball([0, 0], -1), "radius must be"),
        (lambda: bco.Ball([0, 0], np.inf), "finite"),
        (lambda: bco.Ball([np.nan], 1), "NaN"),
        (lambda: bco.Simplex(0), "dim must be"),
        (lambda: bco.Simplex(10**12), "dim must be"),
        (lambda: bco.Simplex(3, np.nan), "total must be"),
        (lambda: bco.Simplex(3).project([1, 2]), r"shape \(3,\)"),
        (lambda: bco.Simplex(3).project([1, 2, np.nan]), "NaN"),
        (lambda: bco.Simplex(3).project([1, 2, 1j]), "real numbers"),
        (lambda: bco.Simplex(3).contains([1, 2]), "shape"),
        (lambda: bco.Simplex(3).scaled(-1), "factor"),
        (lambda: bco.Simplex(3).sample(-1), "n must be"),
        (lambda: bco.CustomSet(shapes.onto_cube, [0, 0], 1, 2), "center is not in the set"),
        (lambda: bco.CustomSet(shapes.onto_cube, [3, 3], 1.2, 2), "inner_radius 1.2 is too large"),
        (lambda: bco.CustomSet(lambda y: y, [3, 3], 1, 2), "may be unbounded"),
        (lambda: bco.CustomSet(shapes.onto_cube, [3, 3], 2, 1), "exceeds"),
        (lambda: bco.CustomSet(shapes.onto_disc, shapes.DISC_CENTER, 2, 2), "give its basis"),
        (lambda: bco.CustomSet(lambda y: y[:1], [0, 0], 1, 1), "result of project must have shape"),
        (lambda: bco.CustomSet(lambda y: y * np.nan, [0], 1, 1), "result of project holds NaN"),
        (lambda: bco.CustomSet(lambda y: y, [0, 0, 0], 1, 1, np.ones((3, 2))), "not independent"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
