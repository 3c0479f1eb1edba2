"""Faults that users of similar tools have reported, each with its right behaviour."""

import json
import math
import subprocess
import sys
import tracemalloc

import learners
import numpy as np
import pytest
from test_tuner import tune

import bcofast as bco
from bcofast import Integer, Real, Tuner


def test_an_integer_budget_holds_after_rounding():
    tuner = Tuner({"a": Integer(0, 100), "b": Integer(0, 100)}, constraints=["a + b <= 100"], rng=0)
    seen = tune(tuner, lambda a, b: -math.sqrt(a) - math.sqrt(b), noise=0.1)
    assert max(params["a"] + params["b"] for params in seen) == 100 == sum(seen[-1].values())


def test_weights_sum_to_one_and_differ():
    weights = {name: Real(0, 1) for name in "abcde"}
    tuner = Tuner(weights, constraints=["a + b + c + d + e == 1"], rng=0)
    seen = tune(tuner, lambda a, b, **_: (a - 0.5) ** 2 + b, 100, 0.01)
    np.testing.assert_allclose([sum(params.values()) for params in seen], 1, rtol=1e-14)
    assert len({params["a"] for params in seen}) > 90


def test_no_probe_leaves_a_box_from_its_corner():
    learner = bco.Optimizer(bco.Box([0.1, -3], [0.7, 0.3]), x0=[0.7, -3], rng=0)
    played = learners.play(learner, 300)
    assert ((played >= [0.1, -3]) & (played <= [0.7, 0.3])).all()


@pytest.mark.parametrize(("sign", "end"), [(1, 1e-4), (-1, 0.2)])
def test_log_scale_bounds_hold_exactly(sign, end):
    tuner = Tuner({"rate": Real(1e-4, 0.2, log=True)}, rng=0)
    rates = [
        params["rate"] for params in tune(tuner, lambda rate: sign * math.log(rate), noise=0.1)
    ]
    assert 1e-4 <= min(rates) <= max(rates) <= 0.2
    assert rates[-1] == end


def test_equal_bounds_fix_a_parameter():
    tuner = Tuner({"x": Real(0, 10), "y": Real(2, 2)}, rng=0)
    seen = tune(tuner, lambda x, y: (x - 7) ** 2 + y)
    assert {params["y"] for params in seen} == {2}
    assert seen[-1]["x"] == pytest.approx(7, abs=0.01)


def test_nan_losses_are_counted_and_skipped():
    def loss(t, x):
        return math.nan if t % 20 == 0 else (x[0] - 0.3) ** 2

    result = bco.run(bco.Optimizer(bco.Box(0, 1), rng=0), loss, 200)
    assert (result.failed, result.success) == (10, True)
    assert result.x[0] == pytest.approx(0.3, abs=0.01)
    with pytest.warns(RuntimeWarning, match="every loss was NaN"):
        assert not bco.minimize(lambda x: math.nan, bco.Box(0, 1), rounds=20).success


def test_shuffled_losses_go_to_their_own_asks():
    tuner = Tuner({"x": Real(0, 1), "y": Real(0, 1)}, history=True, rng=0)
    trials = [tuner.ask() for _ in range(100)]
    for index in np.random.default_rng(0).permutation(100)[:90]:
        tuner.tell(trials[index], math.dist(trials[index].params.values(), (0.4, 0.6)) ** 2)
    for row in tuner.history:
        assert row["loss"] == math.dist((row["x"], row["y"]), (0.4, 0.6)) ** 2
    assert math.dist(tuner.recommend().values(), (0.4, 0.6)) < 0.01
    with pytest.raises(ValueError, match="already told"):
        tuner.tell(tuner.history[0]["ticket"], 0)


GO_ON = """
import json, sys, bcofast as bco
tuner = bco.load(sys.argv[1])
for _ in range(40):
    trial = tuner.open_trials[0]
    tuner.tell(trial, trial.params["a"] * trial.params["t"] + len(trial.params["c"]))
    print(json.dumps(tuner.ask().params))
"""


def test_a_new_process_goes_on_bit_for_bit(tmp_path):
    parameters = {"a": Integer(0, 50), "b": Real(0, 50), "t": Real(1, 9, log=True)}
    parameters["c"] = bco.Choice(["x", "yy"])
    tuner = Tuner(parameters, constraints=["a + 2*b <= 60"], maximize=True, rng=5)

    def reward(a, b, t, c):
        return a * t + len(c)

    tune(tuner, reward, 30)
    waiting = [tuner.ask() for _ in range(3)]
    tuner.save(tmp_path / "state")
    for index in range(40):
        tuner.tell(waiting[index], reward(**waiting[index].params))
        waiting.append(tuner.ask())
    lines = subprocess.check_output([sys.executable, "-c", GO_ON, tmp_path / "state"]).splitlines()
    assert list(map(json.loads, lines)) == [trial.params for trial in waiting[3:]]


def test_nothing_grows_over_a_million_rounds():
    """State of a bounded size is also what keeps a round's time flat."""
    tuner = Tuner({"x": Real(0, 1), "n": Integer(0, 9)}, rng=0)
    errors = np.random.default_rng(0).normal(0, 0.1, 1009).tolist()

    def play(rounds):
        for t in range(rounds):
            trial = tuner.ask()
            tuner.tell(trial, (trial.params["x"] - 0.3) ** 2 + trial.params["n"] + errors[t % 1009])
        return sum(array.nbytes for array in arrays(tuner._to_tree()))

    def arrays(tree):
        for value in tree.values():
            yield from arrays(value) if isinstance(value, dict) else [np.asarray(value)]

    assert play(1024) >= play(1_000_000)  # the store of observations is full at 1,024
    tracemalloc.start()
    play(20_000)
    left, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < 20_000
    assert tuner.recommend() == {"x": pytest.approx(0.3, abs=0.02), "n": 0}


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1000)])
@pytest.mark.parametrize("kind", [bco.Optimizer, bco.ContextualOptimizer])
def test_regret_ignores_the_loss_scale_and_offset(kind, scale, offset):
    def regret(scale, offset, seed):
        random, best = np.random.default_rng(seed), np.array([0.5, -0.3, 0.2])
        contexts, errors = random.normal(size=(500, 3)), random.normal(0, 0.05, 500)
        learner = kind(bco.Ball(np.zeros(3), 1), rng=seed)

        def loss(t, x):
            goal = contexts[t] @ best if learner.context_size else best
            return scale * (np.sum((x - goal) ** 2) + errors[t]) + offset

        options = {"contexts": contexts} if learner.context_size else {}
        return bco.run(learner, loss, 500, best=best, **options).regret / scale

    usual, changed = (sum(regret(*how, s) for s in range(5)) for how in [(1, 0), (scale, offset)])
    assert changed == pytest.approx(usual, rel=0.1)


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("start", [1, 2, 3, 4, None])
def test_a_small_integer_ends_on_its_bound(start, noise):
    for seed in range(5):
        tuner = Tuner({"k": Integer(1, 4, start=start)}, rng=seed)
        assert tune(tuner, lambda k: (4 - k) / 3, 200, noise, seed)[-1] == {"k": 4}


def test_zero_repeated_and_parallel_rows():
    rows = [[0, 0], [1, 1], [1, 1], [2, 2], [3, 3], [0, 0], [-1, 0], [-5, 0]]
    polytope = bco.Polytope(A_ub=rows, b_ub=[0, 1, 1, 2, 6, 1, 0, 0])
    nearest = polytope.project([[2, 2], [-1, 5], [-3, 0]])
    np.testing.assert_allclose(nearest, [[0.5, 0.5], [0, 1], [0, 0]], atol=1e-14)


def test_a_hidden_flat_set_varies_along_its_one_dimension():
    flat = bco.Polytope(A_ub=[[1, 1, 0]], b_ub=[0], lb=0, ub=[np.inf, np.inf, 1])
    assert flat.affine_dim == 1
    tuner = Tuner({name: Real(0, 1) for name in "xyz"}, constraints=["x + y <= 0"], rng=0)
    trials = np.array([list(params.values()) for params in tune(tuner, lambda **_: 0, 50, 1)])
    for points in (flat.sample(50, rng=0), learners.play(bco.Optimizer(flat, rng=0), 50), trials):
        assert abs(points[:, :2]).max() < 1e-14
        assert np.ptp(points[:, 2]) > 0.1
