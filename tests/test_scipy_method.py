"""`scipy_method`, called through SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, OptimizeWarning

import bcofast as bco
from bcofast.integrations import scipy_method

GOAL = np.array([0.8, 0.4, -0.2])
CUBE = [(0, 1)] * 3


def bowl(x):
    return np.sum((x - GOAL) ** 2)


def solve(fun=bowl, x0=(0.2, 0.2, 0.2), bounds=CUBE, options=(), **more):
    options = {"maxfev": 300, "rng": 0, **dict(options)}
    return optimize.minimize(fun, x0, method=scipy_method, bounds=bounds, options=options, **more)


class Recorded:
    """A noisy bowl that keeps its calls, and spoils its argument."""

    def __init__(self, noise=0.01):
        self.points, self.losses, self.noise = [], [], noise
        self.random = np.random.default_rng(1)

    def __call__(self, x):
        self.points.append(x.copy())
        self.losses.append(bowl(x) + self.random.normal(0, self.noise))
        x[:] = np.nan
        return self.losses[-1]


BUDGET = LinearConstraint([1, 1, 1], ub=1)


@pytest.mark.parametrize(
    ("bounds", "constraints"),
    [
        (CUBE, ()),
        (np.array(CUBE), None),
        (Bounds(0, 1), []),
        ([(0, 1), (0.2, 0.2), (0, 1)], ()),
        ([(0, None)] * 3, BUDGET),
        (Bounds(0, np.inf), [BUDGET, LinearConstraint([1, -1, 0], 0, 0)]),
        (None, (BUDGET, LinearConstraint(np.eye(3), lb=0))),
        (None, ()),
        ([(0, 1), (None, 0.3), (0, None)], ()),
        (None, BUDGET),
    ],
)
def test_agrees_with_slsqp(bounds, constraints):
    fun = Recorded()
    result = solve(fun, bounds=bounds, constraints=constraints)
    exact = optimize.minimize(
        bowl, [0.2] * 3, method="SLSQP", bounds=bounds, constraints=constraints or ()
    )
    assert isinstance(result, optimize.OptimizeResult)
    assert (result.success, result.status) == (True, 0)
    assert np.allclose(result.x, exact.x, atol=0.05)
    assert (result.x == fun.points[-1]).all()
    assert result.fun == fun.losses[-1]


BALL = NonlinearConstraint(lambda x: x @ x, -np.inf, 0.25)
BANDS = NonlinearConstraint(lambda x: [x @ x, x[0] * np.exp(x[1])], [-np.inf, 0.05], [0.25, 0.4])
ROOM = {"type": "ineq", "fun": lambda x, radius: radius**2 - x @ x, "args": (0.5,)}


@pytest.mark.parametrize(
    ("x0", "bounds", "constraints"),
    [
        ([0.2] * 3, None, BALL),
        ([0.2] * 3, None, ROOM),
        ([1] * 3, [(-1, 1)] * 3, [ROOM]),
        ([0.2] * 3, Bounds(0, np.inf), [BANDS, LinearConstraint([1, 1, 1], ub=0.65)]),
    ],
)
def test_nonlinear_constraints_agree_with_slsqp(x0, bounds, constraints):
    fun = Recorded(noise=0.003)
    result = solve(fun, x0, bounds, constraints=constraints)
    exact = optimize.minimize(bowl, x0, method="SLSQP", bounds=bounds, constraints=constraints)
    assert result.success
    assert 0 <= result.maxcv < 1e-12
    assert np.allclose(result.x, exact.x, atol=0.05)
    assert max(x @ x for x in fun.points) <= 0.25


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 60), st.integers(0, 99), st.floats(0.3, 1), st.booleans())
def test_no_call_breaks_a_nonlinear_constraint(maxfev, seed, radius, is_nan_outside):
    def size(x):
        assert x.min() >= 0
        assert x.sum() <= 1 + 1e-12
        return np.nan if is_nan_outside and x @ x > radius**2 else x @ x

    fun, x0 = Recorded(), [0.1, 0.1, 0]
    both = [BUDGET, NonlinearConstraint(size, -np.inf, radius**2, keep_feasible=True)]
    result = solve(fun, x0, constraints=both, options={"maxfev": maxfev, "rng": seed})
    assert len(fun.points) == result.nfev == maxfev
    assert max(map(size, [*fun.points, result.x])) <= radius**2
    assert np.isfinite(list(map(size, fun.points))).all()


def test_a_feasible_point_is_found_from_far_outside():
    for rng in range(8):
        assert solve(x0=[3, -2, 2], bounds=None, constraints=BALL, options={"rng": rng}).success
    ball = NonlinearConstraint(lambda x: x @ x, -np.inf, 0.375**2)
    assert solve(x0=[1, 0.1, 0], constraints=[BUDGET, ball], options={"rng": 75}).success


def test_a_noisy_constraint_holds_on_average():
    noise = np.random.default_rng(0)
    noisy = NonlinearConstraint(lambda x: x @ x + noise.normal(0, 0.02), -np.inf, 0.25)
    x = solve(Recorded(), bounds=None, constraints=noisy).x
    assert 0.2 < x @ x < 0.255


def test_without_a_feasible_point_the_least_violation_is_reported():
    beyond = NonlinearConstraint(lambda x: x @ x, 4, np.inf)
    result = solve(lambda x: pytest.fail("called"), constraints=beyond)
    assert (result.success, result.status, result.nfev) == (False, 2, 0)
    assert result.maxcv == 4 - result.x @ result.x == pytest.approx(1, abs=0.05)
    assert np.isnan(result.fun)


def test_a_callback_may_be_annotated_with_what_does_not_exist():
    def note(intermediate_result: OnlyForTypeChecking):  # noqa: F821
        seen.append(intermediate_result.nit)

    seen = []
    solve(callback=note, options={"maxiter": 3})
    assert seen == [1, 2, 3]


def test_plays_what_minimize_plays():
    same = bco.minimize(bowl, bco.Box([0] * 3, [1] * 3), rounds=299, x0=[0.2] * 3, rng=0)
    assert (solve().x == same.x).all()


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(0, 99))
def test_calls_are_counted_and_feasible(maxfev, seed):
    fun, budget = Recorded(), LinearConstraint(sparse.csr_array([[1.0, 1, 1]]), ub=1)
    result = solve(fun, (1, 1, 1), constraints=budget, options={"maxfev": maxfev, "rng": seed})
    assert len(fun.points) == result.nfev == result.nit + 1 == maxfev
    assert np.min(fun.points) >= 0
    assert np.sum(fun.points, axis=1).max() <= 1 + 1e-12


def test_budgets(capsys):
    assert optimize.minimize(bowl, [0] * 3, method=scipy_method, bounds=CUBE).nfev == 600
    assert solve(options={"maxiter": 7, "disp": True}).nit == 7
    assert "nit: 7" in capsys.readouterr().out
    with pytest.raises(ValueError, match="maxfev"):
        solve(options={"maxfev": 0})


def test_args_and_a_loss_in_an_array():
    result = solve(lambda x, goal: (x - goal) ** 2, 0, [(-1, 1)], args=0.3)
    assert result.x == pytest.approx([0.3], abs=0.01)
    assert type(result.fun) is float


@pytest.mark.parametrize("loss", [None, "1", [1, 2], 1j])
def test_a_loss_must_be_one_number(loss):
    with pytest.raises(ValueError, match="one real number"):
        solve(lambda x: loss)


def test_both_callbacks():
    fun, points, seen = Recorded(), [], []
    assert solve(fun, callback=points.append).nit == len(points)
    assert np.array_equal(points, fun.points[:-1])

    def stop(intermediate_result):
        seen.append(intermediate_result)
        if len(seen) == 5:
            raise StopIteration

    result = solve(Recorded(), callback=stop)
    assert [each.fun for each in seen] == fun.losses[:5]
    assert (result.nfev, result.fun, list(result.x)) == (5, seen[-1].fun, list(seen[-1].x))
    seen.clear()
    theirs = optimize.minimize(bowl, [0.2] * 3, method="Nelder-Mead", callback=stop)
    assert all(result[key] == theirs[key] for key in ("success", "status", "message"))


def test_unused_arguments():
    assert solve(tol=1e-3).nfev == 300
    with pytest.warns(RuntimeWarning, match="jac"):
        assert solve(lambda x: (bowl(x), 2 * (x - GOAL)), jac=True).fun == solve().fun
    with pytest.warns(OptimizeWarning, match="Unknown solver options: xatol") as caught:
        solve(options={"xatol": 1})
    assert caught[0].filename == __file__


def test_a_start_outside_the_bounds_is_clipped():
    fun = Recorded()
    with pytest.warns(OptimizeWarning, match="not within the bounds"):
        solve(fun, [2, 0.5, -1])
    assert list(fun.points[0]) == [1, 0.5, 0]


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"bounds": [(0, 1)] * 2}, ValueError, "3 variables"),
        ({"bounds": (0, 1)}, ValueError, "pair"),
        ({"bounds": [(1, 0)] * 3}, ValueError, "empty"),
        ({"constraints": LinearConstraint([1, 1, 1], lb=4)}, ValueError, "empty"),
        ({"constraints": {"type": "eq", "fun": bowl}}, ValueError, "is an equality"),
        (
            {"constraints": [BUDGET, NonlinearConstraint(abs, [0, 1, 0], 1)]},
            ValueError,
            r"\[1\] is an eq",
        ),
        ({"constraints": NonlinearConstraint(bowl, 2, 1)}, ValueError, "cannot be met"),
        ({"constraints": NonlinearConstraint(abs, [0, 0], 1)}, ValueError, "gives 3 values"),
        ({"constraints": NonlinearConstraint(lambda x: None, 0, 1)}, ValueError, "not None"),
        ({"constraints": NonlinearConstraint(lambda x: [1] * 17, 0, 2)}, ValueError, "34 limits"),
        ({"constraints": {"fun": bowl}}, ValueError, "must be 'ineq'"),
        ({"constraints": {"type": "ineq"}}, TypeError, "'fun' of constraints"),
        ({"constraints": bowl}, TypeError, "or a dict, not function"),
        ({"x0": [0, np.nan, 0]}, ValueError, "x0"),
    ],
)
def test_refusals_come_before_any_call(arguments, error, words):
    with pytest.raises(error, match=words):
        solve(lambda x: pytest.fail("called"), **arguments)


@pytest.mark.parametrize("loss", [np.nan, np.inf])
def test_a_run_without_a_loss_is_no_success(loss):
    result = solve(lambda x: loss)
    assert (result.success, result.status, result.nfev) == (False, 1, 300)


def test_a_failed_last_measurement_gives_the_one_before():
    fun = Recorded()
    result = solve(lambda x: fun(x) if len(fun.points) < 299 else np.nan)
    assert result.success
    assert (result.fun, list(result.x)) == (fun.losses[-1], list(fun.points[-1]))


@pytest.mark.filterwarnings("ignore:x0 is not within")
def test_inside_basinhopping():
    local = {"method": scipy_method, "bounds": CUBE, "options": {"maxfev": 100, "rng": 0}}
    result = optimize.basinhopping(bowl, [0.2] * 3, niter=3, minimizer_kwargs=local)
    assert np.allclose(result.x, GOAL.clip(0, 1), atol=0.03)
    assert result.nfev == 400
