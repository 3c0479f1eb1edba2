"""`run`, `minimize` and `sweep` with measured limits, seeds and open ranges."""

import functools
import math

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from native import SIGNATURE

import bcofast as bco
from bcofast.experiments import CustomProblem, Quadratic, sweep

SQUARE = bco.Box([0, 0], 1)
START = [0.1, 0.1]


def bowl(x):
    return (x[0] - 0.7) * (x[0] - 0.7) + (x[1] - 0.5) * (x[1] - 0.5)


def simulate(t, x, seed=0):
    """Every seventh round fails, and one region is refused."""
    if t % 7 == 6 or x[0] > 0.9:
        return math.nan if t % 7 == 6 else math.inf
    return bowl(x) + seed % 5 / 8, [x[0] + x[1], -x[1]]


@numba.cfunc(SIGNATURE)
def simulate_natively(t, x, n, out, data):
    seed = x[n] if numba.carray(data, 1, numba.float64)[0] else 0
    if t % 7 == 6 or x[0] > 0.9:
        out[0] = math.nan if t % 7 == 6 else math.inf
    else:
        out[0] = (x[0] - 0.7) * (x[0] - 0.7) + (x[1] - 0.5) * (x[1] - 0.5) + seed % 5 / 8
        out[1], out[2] = x[0] + x[1], -x[1]


def limited(seeded=False, rng=0):
    return bco.Optimizer(SQUARE, START, limits=[0.8, -0.05], seeded=seeded, rng=rng)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.booleans(), st.integers(0, 99))
def test_both_kinds_of_loss_play_what_ask_and_tell_play(seeded, rng):
    learner, points, regret = limited(seeded, rng), [], 0
    for t in range(60):
        points.append(learner.ask())
        answer = simulate(t, points[-1], learner.seed or 0)
        loss, measured = answer if isinstance(answer, tuple) else (answer, None)
        learner.tell(loss, measured=measured)
        if not math.isnan(loss):  # the seed's term cancels only if the comparator shares it
            regret += bowl(points[-1]) - bowl([0.5, 0.3]) if loss < math.inf else loss
    for loss, data in (simulate, None), (simulate_natively, np.array([float(seeded)])):
        result = bco.run(limited(seeded, rng), loss, 60, best=[0.5, 0.3], data=data)
        np.testing.assert_array_equal(result.trace.x, points)
        assert result.regret == pytest.approx(regret)


def test_a_native_loss_without_limits_gets_the_seed():
    @numba.cfunc(SIGNATURE)
    def echo(t, x, n, out, data):
        out[0] = x[n]

    found = bco.minimize(echo, SQUARE, rounds=30, seeded=True, rng=0).trace.loss
    expected = bco.minimize(lambda x, seed: seed, SQUARE, rounds=30, rng=0).trace.loss
    assert found.tolist() == expected.tolist()
    assert 0 == found[0] < found[-1] < 29


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        (0.5, TypeError, r"\(loss, measured\), but it gave only the loss 0.5"),
        ((0.5, None), TypeError, "only the loss"),
        ((0.5, 1, 2), TypeError, "not 3 values"),
        ((0.5, 1), ValueError, "1 values, but there are 2 limits"),
        ((0.5, [1, None]), TypeError, r"measured\[1\] must be one real number, not NoneType"),
        ((0.5, ["1", 2]), TypeError, r"measured\[0\] must be one real number, not str"),
        (("0.5", [1, 2]), TypeError, "a loss must be"),
    ],
)
def test_a_bad_answer_is_named_and_not_counted(answer, error, words):
    learner = limited()
    with pytest.raises(error, match=words):
        bco.run(learner, lambda t, x: answer, 5)
    assert learner.rounds == 0


def test_a_native_loss_must_write_each_measurement():
    @numba.cfunc(SIGNATURE)
    def forgetful(t, x, n, out, data):
        out[0], out[1] = x[0], math.nan

    with pytest.raises(ValueError, match=r"did not write out\[2\], .* limits\[1\]"):
        bco.run(limited(), forgetful, 5)


def test_minimize_keeps_limits_and_steps():
    result = bco.minimize(
        lambda x: (bowl(x), x.sum()),
        SQUARE,
        rounds=200,
        x0=START,
        limits=[0.8],
        max_step=0.05,
        rng=0,
    )
    np.testing.assert_allclose(result.x, [0.5, 0.3], atol=0.02)
    assert abs(np.diff(result.trace.x, axis=0)).max() <= 0.05


def test_only_the_end_of_a_run_warns_of_a_limit_that_cannot_be_kept():
    with pytest.warns(RuntimeWarning, match="keeps the limit") as caught:
        bco.minimize(
            lambda x: (bowl(x), 2 + x[0]),
            SQUARE,
            rounds=60,
            limits=[1],
            callback=lambda _: False,
            rng=0,
        )
    assert len(caught) == 1


def test_minimize_without_a_domain():
    result = bco.minimize(lambda x: bowl(x / 10), rounds=200, x0=[1, -1], rng=0)
    np.testing.assert_allclose(result.x, [7, 5], atol=0.1)
    with pytest.raises(ValueError, match=r"without a domain.*x0"):
        bco.minimize(bowl, rounds=5)


def passing_on(function):
    return functools.wraps(function)(lambda *args, **options: function(*args, **options))


def supplying(function):
    return functools.wraps(function)(lambda x: function(x, 7))


@pytest.mark.parametrize(
    ("fun", "seeded", "fixed"),
    [
        (lambda x, seed: seed, None, None),
        (lambda x, *, seed: seed, None, None),
        (lambda x, seed=None: seed, None, None),
        (passing_on(lambda x, seed: seed), None, None),
        (functools.partial(lambda scale, x, seed: seed, 2), None, None),
        (numba.njit(lambda x, seed: seed), None, None),
        (lambda x, seed=7: seed, True, None),
        (lambda x, **options: options["seed"], True, None),
        (lambda x, seed=7: seed, None, 7),
        (lambda x, seed=None: seed or 7, False, 7),
        (functools.partial(lambda x, seed: seed, seed=7), None, 7),
        (functools.partial(lambda x, seed: 7 if seed is None else seed, seed=None), None, 7),
        (supplying(lambda x, seed: seed), None, 7),
        (lambda x, **options: options.get("seed", 7), None, 7),
        (lambda seed: 7, None, 7),
    ],
)
def test_minimize_passes_a_seed_only_where_it_is_left_open(fun, seeded, fixed):
    seeds = bco.minimize(fun, SQUARE, rounds=20, seeded=seeded, rng=0).trace.loss
    if fixed is None:
        assert seeds[0] == 0
        assert set(np.diff(seeds)) == {0, 1}
    else:
        assert set(seeds) == {fixed}


def test_an_annotation_may_name_what_does_not_exist():
    def fun(x: OnlyForTypeChecking, seed):  # noqa: F821
        return seed

    assert bco.minimize(fun, SQUARE, rounds=20, rng=0).trace.loss[-1] > 0


def test_a_loss_that_cannot_take_the_seed_is_refused():
    with pytest.raises(TypeError, match=r"loss\(t, x, seed\)"):
        bco.run(bco.Optimizer(SQUARE, seeded=True), lambda t, x: 0, 5)
    with pytest.raises(TypeError, match=r"fun\(x, seed\)"):
        bco.minimize(bowl, SQUARE, rounds=5, seeded=True)
    with pytest.raises(TypeError, match="seeded must be true or false"):
        bco.minimize(bowl, SQUARE, rounds=5, seeded=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"seeded": True}, "takes no seed"), ({"limits": [1]}, "measures nothing")],
)
def test_a_sweep_of_a_built_in_problem_says_what_it_lacks(options, words):
    with pytest.warns(RuntimeWarning, match=f"1 of 1 runs failed.*{words}"):
        sweep(functools.partial(bco.Optimizer, **options), Quadratic(SQUARE), 10, seeds=1)


def test_a_sweep_of_a_custom_problem_takes_limits_and_seeds():
    def loss(t, x, seed):
        return bowl(x) + seed % 5, [x.sum()]

    kind = functools.partial(bco.Optimizer, x0=START, limits=[0.8], seeded=True)
    found = sweep(kind, CustomProblem(SQUARE, loss, best=[0.5, 0.3]), 50, seeds=[3])
    assert (
        found.table[0]["regret"] == bco.run(kind(SQUARE, rng=3), loss, 50, best=[0.5, 0.3]).regret
    )


@pytest.mark.filterwarnings("ignore:no point has been found")
@pytest.mark.parametrize(("offset", "success"), [(0, True), (5, False), (np.nan, False)])
def test_success_needs_every_limit_to_be_measured_and_kept(offset, success):
    def fun(x):
        return -x[0], [x[0] - 2, x[0] + offset]

    def minimized(**options):
        return bco.minimize(fun, bco.Box([0], [1]), rounds=60, limits=[0, 0.5], rng=0, **options)

    seen = []
    result, watched = minimized(), minimized(callback=seen.append)
    assert result.failed == 0
    assert result.success is watched.success is seen[-1].success is success
    assert np.array_equal(result.trace.x, watched.trace.x)
