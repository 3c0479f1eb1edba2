"""Each planner alone, against DAQP or SciPy on random quadratic programs."""

import daqp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import bcofast as bco
from bcofast.adaptive.frame import MOST_COORDINATES, MOST_ROWS
from bcofast.adaptive.planning import ActiveSetPlanner, SplittingPlanner
from bcofast.estimation.curvature import Curvature

randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)
dims = st.sampled_from([1, 2, 3, 5, 8, 14, 32])
DAQP_EQUALITY = 5


class Program:
    """A quadratic in u, with bounds and half-spaces that `inside` satisfies."""

    def __init__(self, parts, random, dim, is_dense, decades, half_spaces=0, stiffness=1.0):
        self.parts, self.random, self.dim = parts, random, dim
        self.curvature = Curvature(dim, is_dense)
        state, values = parts.kept(self.curvature), 10 ** (decades * random.uniform(-0.5, 0.5, dim))
        state["values"][:] = values
        if is_dense:
            axes = np.linalg.qr(random.normal(size=(dim, dim)))[0]
            state["axes"][:], self.H = axes.ravel(), axes.T * values @ axes
        else:
            stiff = stiffness * random.normal(size=dim)
            state["stiff"][:], self.H = stiff, np.diag(values) + np.outer(stiff, stiff)
        self.origin, self.widths = random.normal(size=dim), np.exp(random.uniform(-1, 1, dim))
        self.inside = 0.1 * random.normal(size=dim)
        self.normals = random.normal(size=(half_spaces, dim))
        self.draw_bounds()

    def draw_bounds(self):
        below, above = self.random.uniform(0.05, 1, (2, self.dim))
        self.lower, self.upper = self.inside - below, self.inside + above
        self.sides = self.normals @ self.inside + self.random.uniform(0.01, 1, len(self.normals))

    def draw_slopes(self):
        """The unconstrained least point may be near, or far outside the bounds."""
        free = 10 ** self.random.uniform(-1.5, 1.5) * self.random.normal(size=self.dim)
        return -self.H @ (self.inside + free)

    def prepare(self, planner, keeps_start=False):
        self.parts.prepare(planner, self.origin, self.widths, self.normals, keeps_start)
        return planner

    def plan(self, planner, slopes, is_central=True):
        u, limits = np.full(self.dim, np.nan), (self.lower, self.upper, self.sides)
        self.parts.plan(planner, u, slopes, *limits, self.inside, is_central)
        return u

    def point(self, u):
        return self.origin + self.widths * u

    def cost(self, u, slopes):
        return slopes @ u + u @ self.H @ u / 2

    def shortfall(self, u, best, slopes):
        """The share of the possible decrease that u misses."""
        least = self.cost(best, slopes)
        return (self.cost(u, slopes) - least) / (self.cost(self.inside, slopes) - least)

    def draw_rows(self, inequalities, equalities=0):
        """Rows of the set in the point's own coordinates, with their two sides."""
        rows = self.random.normal(size=(inequalities + equalities, self.dim))
        gaps = self.random.uniform(0.01, 1, (2, len(rows)))
        gaps[self.random.random(gaps.shape) < 0.3] = np.inf
        gaps[:, inequalities:] = 0
        levels = rows @ self.point(self.inside)
        return rows, levels - gaps[0], levels + gaps[1]

    def daqp(self, slopes, rows, low, high):
        levels = rows @ self.origin
        A = np.vstack([rows * self.widths, self.normals])
        upper = np.concatenate([self.upper, high - levels, self.sides])
        lower = np.concatenate([self.lower, low - levels, np.full(len(self.sides), -np.inf)])
        sense = np.where(lower == upper, DAQP_EQUALITY, 0).astype(np.intc)
        upper, lower = np.clip([upper, lower], -1e30, 1e30)
        u, _, status, _ = daqp.solve(self.H, slopes, A, upper, lower, sense, primal_tol=1e-10)
        assert status == 1
        return u

    def check(self, planner, constraints):
        slopes = self.draw_slopes()
        u = self.plan(planner, slopes)
        assert_allclose(u, self.daqp(slopes, *constraints), rtol=0, atol=1e-6)
        assert_array_equal(u, np.clip(u, self.lower, self.upper))


@given(randoms, dims, st.booleans(), st.sampled_from([0, 1, 6, 40, 256]), st.integers(0, 4))
def test_active_sets_agree_with_daqp(parts, random, dim, is_dense, count, half_spaces):
    program = Program(parts, random, dim, is_dense, 4, half_spaces)
    constraints = program.draw_rows(count, random.integers(min(dim, 4)))
    planner = ActiveSetPlanner(program.curvature, *constraints)
    for _ in range(3):
        program.check(program.prepare(planner), constraints)


def test_the_largest_polyhedron_is_solved_from_a_cold_start(parts):
    random = np.random.default_rng(0)
    for _ in range(30):
        program = Program(parts, random, MOST_COORDINATES, False, 4)
        constraints = program.draw_rows(MOST_ROWS)
        planner = program.prepare(ActiveSetPlanner(program.curvature, *constraints))
        program.check(planner, constraints)


@settings(max_examples=60)
@given(randoms, dims, st.sampled_from([0, 3, 30]), st.integers(0, 4))
def test_warm_starts_agree_with_daqp(parts, random, dim, count, half_spaces):
    program = Program(parts, random, dim, True, 4, half_spaces)
    constraints = program.draw_rows(count, random.integers(min(dim, 3)))
    planner = program.prepare(ActiveSetPlanner(program.curvature, *constraints))
    for t in range(15):
        if t % 3 == 2:
            program.draw_bounds()
        if t % 5 == 4:  # a coordinate is pinned, until the bounds are next drawn
            program.draw_bounds()
            axis = random.integers(dim)
            program.lower[axis] = program.upper[axis] = program.inside[axis]
        program.check(planner, constraints)


@given(randoms, dims)
def test_dependent_rows_change_nothing(parts, random, dim):
    program = Program(parts, random, dim, True, 4, 1)
    constraints = program.draw_rows(4, random.integers(min(dim, 4)))
    rows, low, high = constraints
    ends = program.point(program.lower), program.point(program.upper)
    implied = [
        constraints,
        (-3 * rows, -3 * high, -3 * low),
        (rows[1:] + rows[:-1], low[1:] + low[:-1], high[1:] + high[:-1]),
        (np.eye(dim), *ends),
        (np.zeros((1, dim)), [-1], [1]),
    ]
    stacked = (np.concatenate(blocks) for blocks in zip(constraints, *implied, strict=True))
    planner = program.prepare(ActiveSetPlanner(program.curvature, *stacked))
    for _ in range(6):
        program.check(planner, constraints)


@given(randoms, dims)
def test_a_vertex_with_more_rows_than_coordinates(parts, random, dim):
    """The slopes are built from multipliers, so that the vertex is the optimum."""
    program = Program(parts, random, dim, True, 4)
    rows = random.normal(size=(3 * dim, dim))
    rows *= np.sign(rows[:, :1])
    low, high = np.full(len(rows), -np.inf), rows @ program.point(program.inside)
    planner = program.prepare(ActiveSetPlanner(program.curvature, rows, low, high))
    for _ in range(4):
        multipliers = random.exponential(size=len(rows)) * (random.random(len(rows)) < 0.6)
        slopes = -program.H @ program.inside - multipliers @ rows * program.widths
        assert_allclose(program.plan(planner, slopes), program.inside, rtol=0, atol=1e-7)


@settings(max_examples=30)
@given(randoms, dims)
def test_a_restored_planner_keeps_its_working_set(parts, random, dim):
    program = Program(parts, random, dim, True, 4, 2)
    constraints = program.draw_rows(10)
    planner, twin = (ActiveSetPlanner(program.curvature, *constraints) for _ in range(2))
    program.plan(program.prepare(planner), program.draw_slopes())
    parts.restore(twin, parts.snapshot(planner))
    program.prepare(twin, keeps_start=True)
    assert parts.kept(twin)["size"] == parts.kept(planner)["size"]
    for _ in range(4):
        slopes = program.draw_slopes()
        assert_array_equal(program.plan(twin, slopes), program.plan(planner, slopes))


@settings(max_examples=30)
@given(randoms, dims)
def test_an_infeasible_half_space_still_gives_a_step_within_the_bounds(parts, random, dim):
    program = Program(parts, random, dim, True, 4, 1)
    constraints = program.draw_rows(0)
    planner = program.prepare(ActiveSetPlanner(program.curvature, *constraints))
    program.sides -= 1e3
    u = program.plan(planner, program.draw_slopes())
    assert ((program.lower <= u) & (u <= program.upper)).all()
    program.draw_bounds()
    program.check(planner, constraints)


@settings(max_examples=30)
@given(randoms, dims)
def test_splitting_is_exact_for_a_diagonal_curvature_in_a_box(parts, random, dim):
    program = Program(parts, random, dim, False, 4, stiffness=0)
    planner = program.prepare(SplittingPlanner(program.curvature, None, 1))
    program.check(planner, program.draw_rows(0))


@pytest.mark.parametrize("half_spaces", [0, 1, 3])
@pytest.mark.parametrize("stiffness", [0.2, 1, 10])
def test_splitting_ends_near_the_optimum_in_a_box(parts, stiffness, half_spaces):
    random, shortfalls, excesses = np.random.default_rng(0), [], []
    for _ in range(40):
        program = Program(parts, random, random.integers(15, 50), False, 1, half_spaces, stiffness)
        planner = program.prepare(SplittingPlanner(program.curvature, None, 1))
        slopes = program.draw_slopes()
        u, best = program.plan(planner, slopes), program.daqp(slopes, *program.draw_rows(0))
        assert ((program.lower <= u) & (u <= program.upper)).all()
        shortfalls.append(program.shortfall(u, best, slopes))
        distances = (program.normals @ u - program.sides) / np.linalg.norm(program.normals, axis=1)
        excesses.append(distances.max(initial=0) / np.linalg.norm(u - program.inside))
    # The turns are few, and half-spaces are met one at a time, so the worst case has no bound.
    assert max(np.median(shortfalls), np.median(excesses)) < 0.01
    assert max(np.quantile([shortfalls, excesses], 0.9, axis=1)) < 0.1


def test_central_solutions_warm_start_the_splitting(parts):
    random, shortfalls = np.random.default_rng(0), []
    for _ in range(40):
        program = Program(parts, random, random.integers(15, 50), False, 1, stiffness=10)
        planner = program.prepare(SplittingPlanner(program.curvature, None, 1))
        slopes = program.draw_slopes()
        best = program.daqp(slopes, *program.draw_rows(0))
        steps = [program.plan(planner, slopes) for _ in range(8)]
        shortfalls.append([program.shortfall(u, best, slopes) for u in steps])
        multipliers = parts.snapshot(planner)["central"]
        program.plan(planner, program.draw_slopes(), is_central=False)
        assert_array_equal(parts.snapshot(planner)["central"], multipliers)
    worst = np.max(shortfalls, axis=0)
    assert worst[-1] < min(worst[0] / 2, 0.1)


def in_a_ball(program, unit):
    """A ball that holds `inside`, and its planner."""
    center = unit * program.point(program.inside)
    center += program.random.uniform(-0.9, 0.9, program.dim) / np.sqrt(program.dim)
    ball = bco.Ball(center, 1)
    return ball, program.prepare(SplittingPlanner(program.curvature, ball._new_projector(), unit))


def least_in_ball(program, slopes, ball, unit):
    """By the secular equation of the trust-region subproblem."""
    scales, shift = unit * program.widths, unit * program.origin - ball.center

    def step(multiplier):
        matrix = program.H + multiplier * np.diag(scales**2)
        return -np.linalg.solve(matrix, slopes + multiplier * scales * shift)

    def excess(multiplier):
        return np.linalg.norm(shift + scales * step(multiplier)) - ball.radius

    return step(optimize.brentq(excess, 0, 1e9) if excess(0) > 0 else 0)


@pytest.mark.parametrize("is_dense", [False, True])
def test_splitting_ends_near_the_optimum_in_a_ball(parts, is_dense):
    random, shortfalls = np.random.default_rng(0), []
    for _ in range(40):
        program = Program(parts, random, random.integers(2, 15), is_dense, 2)
        program.widths[:] = program.widths[0]  # as in a chart, whose projection is Euclidean
        program.lower[:], program.upper[:] = -np.inf, np.inf
        (ball, planner), slopes = in_a_ball(program, 2), program.draw_slopes()
        u, best = program.plan(planner, slopes), least_in_ball(program, slopes, ball, 2)
        assert ball.contains(2 * program.point(u))
        shortfalls.append(program.shortfall(u, best, slopes))
    assert max(shortfalls) < 0.01


@given(randoms, dims, st.booleans(), st.integers(0, 4))
def test_splitting_always_ends_in_the_set(parts, random, dim, is_dense, half_spaces):
    program = Program(parts, random, dim, is_dense, 10, half_spaces)
    ball, planner = in_a_ball(program, 0.7)
    for t in range(6):
        u = program.plan(planner, 100.0**t * program.draw_slopes(), is_central=t % 2 == 0)
        assert ball.contains(0.7 * program.point(u))
        assert_allclose(u, np.clip(u, program.lower, program.upper), rtol=0, atol=1e-12)
