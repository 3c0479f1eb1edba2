"""The built-in problems: their losses, their constants, and their optima against SciPy's."""

from functools import partial

import numpy as np
import pytest
from scipy import optimize, stats

import bcofast as bco
from bcofast import experiments as ex

ROWS = np.array([[1.0, 2, 1], [1, -1, 0]])
#: name: the set, and the same for SciPy
SETS = {
    "ball": (
        bco.Ball([1, 0, 0], 0.5),
        optimize.NonlinearConstraint(lambda x: np.sum((x - [1, 0, 0]) ** 2), -np.inf, 0.25),
    ),
    "box": (
        bco.Box([0, -1, 2], [1, 3, 2]),
        optimize.LinearConstraint(np.eye(3), [0, -1, 2], [1, 3, 2]),
    ),
    "simplex": (
        bco.Simplex(3),
        optimize.LinearConstraint(np.vstack([np.ones(3), np.eye(3)]), [1, 0, 0, 0], 1),
    ),
    "polytope": (
        bco.Polytope(ROWS, [2, 0.5], lb=0),
        optimize.LinearConstraint(np.vstack([ROWS, -np.eye(3)]), ub=[2, 0.5, 0, 0, 0]),
    ),
}
POINT_KINDS = [ex.Linear, ex.Quadratic, ex.Absolute, ex.NonLipschitz]
MOTIONS = [{}, {"drift": 17}, {"switch": 9}]
every_set = pytest.mark.parametrize("name", SETS)
pytestmark = pytest.mark.filterwarnings("ignore::scipy.optimize.OptimizeWarning")


def scipy_least(total, name):
    domain, constraint = SETS[name]
    options = {"ftol": 1e-14, "maxiter": 300}
    found = optimize.minimize(total, domain.center, constraints=constraint, options=options)
    return total(domain.project(found.x))


@every_set
@pytest.mark.parametrize("motion", MOTIONS, ids=str)
@pytest.mark.parametrize("kind", POINT_KINDS)
def test_the_best_point_is_scipys(kind, motion, name):
    problem, rounds = kind(SETS[name][0], noise=0.3, **motion), 47

    def total(x):
        return sum(problem(t, x) for t in range(rounds)) / rounds

    best = problem.best(rounds)
    assert problem.domain.contains(best)
    assert -1e-8 < scipy_least(total, name) - total(best) < 1e-4


@pytest.mark.parametrize("rounds", [1, 1500, 2999, 7777])
def test_a_long_drift_is_averaged_exactly(rounds):
    problem = ex.Quadratic(bco.Box(0, 1), [[0], [1]], drift=3001)
    targets = np.sqrt([problem(t, [0]) for t in range(rounds)])
    np.testing.assert_allclose(targets, 1 - abs(1 - np.arange(rounds) % 6002 / 3001), atol=1e-3)
    assert problem.best(rounds)[0] == pytest.approx(targets.mean())


@every_set
@pytest.mark.parametrize("motion", MOTIONS, ids=str)
@pytest.mark.parametrize("kind", POINT_KINDS)
def test_constants_and_gradients_are_true(kind, motion, name):
    problem = kind(SETS[name][0], noise=0.1, **motion)
    inside, far = problem.domain.sample(40, rng=0), np.random.default_rng(0).normal(0, 9, (40, 3))
    for t, (x, y) in enumerate(zip(inside, problem.domain.project(far), strict=True)):
        gradient, gap = problem.gradient(t, x), np.linalg.norm(y - x)
        slopes = optimize.approx_fprime(x, lambda x, t=t: problem(t, x), 1e-7)
        np.testing.assert_allclose(gradient, slopes, rtol=1e-3, atol=1e-5)
        assert abs(problem(t, y)) <= problem.loss_bound
        rise = problem(t, y) - problem(t, x)
        assert rise >= gradient @ (y - x) - 1e-12
        if problem.lipschitz is not None:
            assert abs(rise) <= problem.lipschitz * gap + 1e-12
        if problem.smoothness is not None:
            assert rise <= gradient @ (y - x) + problem.smoothness / 2 * gap**2 + 1e-12


def test_the_non_lipschitz_slope_is_unbounded():
    problem = ex.NonLipschitz(bco.Box(0, 1))
    assert max(abs(problem.gradient(0, [x])[0]) for x in (1e-12, 1 - 1e-12)) > 1e5
    with pytest.raises(ValueError, match="TwoPointBGD needs a lipschitz, which NonLipschitz"):
        problem.learner(bco.TwoPointBGD, 10)


def test_noise_is_white_bounded_and_of_the_stated_size():
    problem = ex.Linear(bco.Box(0, 1), [0], noise=2)
    noises = [
        bco.run(each.learner(bco.BGD, 10**5), each, 10**5, trace="full").trace.loss
        for each in (problem, problem.reseeded(1))
    ]
    sums = np.random.default_rng(0).uniform(-(3**0.5), 3**0.5, (4, 10**5)).sum(axis=0)
    assert stats.ks_2samp(noises[0], sums).pvalue > 0.01
    assert noises[0].std() == pytest.approx(2, rel=0.01)
    assert abs(noises[0]).max() <= problem.loss_bound
    for other in (noises[1], np.roll(noises[0], 1)):
        assert abs(np.corrcoef(noises[0], other)[0, 1]) < 0.015


@pytest.mark.parametrize("kind", [bco.BGD, bco.OGD, bco.Optimizer, bco.BarrierBGD])
def test_run_reports_the_exact_regret(kind):
    problem = ex.Quadratic(bco.Simplex(3), noise=0.5, switch=70)
    result = bco.run(problem.learner(kind, 300, rng=0), problem, 300, trace="full")
    losses = [problem(t, x) for t, x in enumerate(result.trace.x)]
    np.testing.assert_array_equal(result.trace.loss, losses)
    least = sum(problem(t, problem.best(300)) for t in range(300))
    assert result.regret == pytest.approx(sum(losses) - least)


LOSSES = {
    "squared": lambda miss: miss**2,
    "absolute": abs,
    "pinball": lambda miss: np.where(miss < 0, -0.9 * miss, 0.1 * miss),
}


@every_set
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("rounds", [2, 40, 100])
def test_the_best_weights_for_given_rows_are_scipys(loss, name, rounds):
    (domain, constraint), random = SETS[name], np.random.default_rng(rounds)
    contexts = random.normal(size=(60, 3))
    targets = contexts @ [0.9, 0.2, -0.1] + random.standard_t(3, 60)
    problem = ex.Regression(domain, loss, contexts=contexts, targets=targets)
    rows, ys = np.resize(contexts, (rounds, 3)), np.resize(targets, rounds)

    def total(w):
        return LOSSES[loss](rows @ w - ys).mean()

    if loss == "squared" or name == "ball":
        least, room = scipy_least(total, name), 1e-3
    else:
        one = np.eye(rounds)
        least, room = optimize.milp(
            np.r_[0, 0, 0, np.repeat(LOSSES[loss](np.array([1.0, -1])), rounds) / rounds],
            bounds=optimize.Bounds(np.r_[[-np.inf] * 3, np.zeros(2 * rounds)]),
            constraints=[
                (np.hstack([rows, -one, one]), ys, ys),
                (np.pad(constraint.A, ((0, 0), (0, 2 * rounds))), constraint.lb, constraint.ub),
            ],
        ).fun, 1e-9  # fmt: skip
    assert domain.contains(problem.best(rounds))
    assert -1e-8 < least - total(problem.best(rounds)) < room


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", [bco.Pseudo1dOGD, bco.ContextualOptimizer, bco.BGD, bco.OGD])
def test_regression_is_played_by_number_or_by_weights(kind, loss):
    weights, rounds = np.array([0.3, -0.2, 0.1]), 5000
    problem = ex.Regression(bco.Ball(np.zeros(3), 1), loss, weights=weights)
    learner = problem.learner(kind, rounds, rng=0)
    result = bco.run(learner, problem, rounds, trace="full")
    rows = np.resize(problem.contexts, (rounds, 3))
    scores = result.trace.x if learner.context_size else np.sum(rows * result.trace.x, axis=1)
    np.testing.assert_allclose(result.trace.loss, LOSSES[loss](scores - rows @ weights), atol=1e-14)
    assert problem(4999, scores[-1]) == pytest.approx(result.trace.loss[-1])
    assert result.regret == pytest.approx(result.total_loss)
    assert result.regret < learner.regret_bound
    if kind in (bco.OGD, bco.ContextualOptimizer):
        np.testing.assert_allclose(result.x, weights, atol=0.03)


@pytest.mark.parametrize(("dim", "horizon", "groups"), [(4, 10_000, 4), (50, 400, 20)])
def test_no_learner_escapes_the_lower_bound(dim, horizon, groups):
    problem = ex.LowerBound(dim, horizon)
    assert problem.domain.affine_dim == groups
    gains = [
        problem(t, 0) - problem(t, row @ problem.best(horizon))
        for t, row in enumerate(problem.contexts)
    ]
    rate = bco.theory.pseudo1d_lower_rate(dim=dim, horizon=horizon)
    np.testing.assert_allclose(gains, rate / horizon)
    learners = [bco.Pseudo1dOGD, bco.KernelizedEXP3, bco.ContextualOptimizer]
    for row in ex.sweep(learners, problem, horizon, 8).summary():
        assert 0.2 * rate < row["mean"] < 2 * rate


@every_set
@pytest.mark.parametrize("kind", [bco.Optimizer, bco.BGD, bco.OGD])
def test_contextual_regret_is_against_the_target_of_each_round(name, kind):
    domain, rounds = SETS[name][0], 300
    problem = ex.ContextualQuadratic(domain, 5, noise=0.1)
    learner = problem.learner(kind, rounds, rng=0)
    assert learner.context_size == (5 if kind is bco.Optimizer else 0)
    result = bco.run(learner, problem, rounds, trace="full")
    misses = np.sum((result.trace.x - problem.targets[:rounds]) ** 2, axis=1)
    assert result.regret == pytest.approx(misses.sum())
    assert np.std(result.trace.loss - misses - problem.levels[:rounds]) == pytest.approx(0.1, 0.2)
    assert abs(result.trace.loss).max() <= problem.loss_bound
    assert problem(4096 + 7, problem.targets[7]) == pytest.approx(problem.levels[7], abs=0.35)
    assert all(map(domain.contains, problem.targets[:rounds]))
    np.testing.assert_allclose(problem.best(rounds), problem.targets[:rounds].mean(0), atol=1e-9)


def test_contextual_targets_and_levels_follow_the_raw_features():
    problem = ex.ContextualQuadratic(bco.Box(0, [1, 10, 100]), level=2)
    inside = ((problem.targets > 0) & (problem.targets < [1, 10, 100])).all(axis=1)
    assert 0.5 < inside.mean() < 0.99
    design = np.c_[problem.contexts, np.ones(4096)][inside]
    wanted = np.c_[problem.targets, problem.levels][inside]
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, wanted)[0], wanted, atol=1e-4)
    idle = np.sum((problem.targets - problem.domain.center) ** 2, axis=1).mean()
    assert problem.levels.std() == pytest.approx(2 * idle, 0.1)


def test_a_sweep_gives_optimizer_the_contexts_that_a_loop_would():
    problem = ex.ContextualQuadratic(bco.Simplex(3), 2, noise=0.01)
    blind = partial(bco.Optimizer, context_size=0)
    assert problem.learner(blind, 100).context_size == 0
    result = ex.sweep([bco.Optimizer, blind, bco.BGD], problem, 100, [3])
    learner, noisy = bco.Optimizer(problem.domain, context_size=2, rng=3), problem.reseeded(3)
    regret = 0
    for t in range(100):
        loss = noisy(t, learner.ask(problem.contexts[t]))
        learner.tell(loss)
        regret += loss - noisy(t, problem.targets[t])
    assert result.table[0]["regret"] == regret


def test_a_custom_problem_gives_its_contexts_to_those_who_take_them():
    contexts = np.random.default_rng(0).random((20, 3))
    problem = ex.CustomProblem(
        bco.Box(0, 1), lambda t, x: x[0], best=[0], contexts=contexts, loss_bound=1
    )
    assert problem.learner(bco.Optimizer, 20).context_size == 3
    assert not ex.sweep([bco.Optimizer, bco.BGD], problem, 20, 1).failures


def test_a_custom_problem_supplies_constants_and_a_comparator():
    problem = ex.CustomProblem(
        bco.Box(0, 1), lambda t, x: abs(x[0] - 0.2) + t, best=lambda _: [0.2], loss_bound=99
    )
    result = bco.run(problem.learner(bco.BGD, 50, rng=0), problem, 50)
    assert result.regret == pytest.approx(abs(result.trace.x - 0.2).sum())


DISC = bco.Ball([0, 0], 1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ex.Quadratic(DISC, [0, 0], drift=5), "a row for each end"),
        (lambda: ex.Quadratic(DISC, drift=5, switch=5), "not both"),
        (lambda: ex.Absolute(DISC, [[0, 0], [2, 0]], switch=5), "must be in the set"),
        (lambda: ex.Regression(DISC, "huber"), "loss must be one of"),
        (lambda: ex.Regression(DISC, contexts=np.ones((3, 2)), targets=[1]), "1 targets for 3"),
        (lambda: ex.Regression(DISC, contexts=[[1, np.nan]]), "must be finite"),
        (lambda: bco.run(bco.Optimizer(bco.Box([0, 0], 1)), ex.Linear(DISC), 1), "problem is on"),
        (lambda: bco.run(bco.ContextualOptimizer(DISC), ex.Linear(DISC), 1), "needs contexts"),
        (
            lambda: bco.run(bco.ContextualOptimizer(DISC), ex.ContextualQuadratic(DISC, 2), 1),
            "plays one number",
        ),
        (
            lambda: bco.run(bco.Optimizer(DISC, context_size=1), ex.ContextualQuadratic(DISC), 1),
            "has 4 features",
        ),
        (
            lambda: bco.run(
                bco.ContextualOptimizer(DISC, model="logistic"), ex.Regression(DISC), 1
            ),
            "for the linear model",
        ),
    ],
)
def test_mistakes_are_explained(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
