"""`TwoPointBGD` against its formula and its theorem."""

import math

import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st

import bcofast as bco
from bcofast import experiments as ex

SLOPE = np.array([0.6, -0.8, 0])


def roomy():
    return bco.TwoPointBGD(bco.Ball(np.zeros(3), 1), horizon=10**6, lipschitz=1, rng=0)


@given(st.lists(st.none() | st.integers(0, 1000), max_size=120))
def test_the_iterate_is_the_sum_of_the_whole_pairs_steps(script):
    learner, y, points, losses, waiting = roomy(), np.zeros(3), [], {}, []
    for step in script:
        if step is None or not waiting:
            points.append(learner.ask())
            waiting.append(learner.ticket)
            if learner.ticket % 2:
                assert math.dist(*points[-2:]) == pytest.approx(2 * learner.delta)
            else:
                assert math.dist(points[-1], y) == pytest.approx(learner.delta)
            continue
        ticket = waiting.pop(step % len(waiting))
        if step % 7 == 0:
            learner.cancel(ticket)
        elif step % 7 == 1:
            learner.tell(math.nan, ticket=ticket)
        else:
            losses[ticket] = 5 + SLOPE @ points[ticket]
            learner.tell(losses[ticket], ticket=ticket)
            if ticket ^ 1 in losses:
                u = (points[ticket] - points[ticket ^ 1]) / (2 * learner.delta)
                y -= learner.eta * 3 * (SLOPE @ u) * u
    np.testing.assert_allclose(learner.recommend(), y, atol=1e-12)


def test_run_gives_a_pair_one_t_and_counts_its_mean():
    calls = []

    def loss(t, x):
        calls.append((t, t + SLOPE @ x))
        return math.nan if len(calls) == 3 else calls[-1][1]

    learner = roomy()
    learner.ask()  # half a pair, which the run must not finish
    result = bco.run(learner, loss, 4)
    times, losses = np.transpose(calls)
    assert times.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    assert (result.rounds, result.failed) == (4, 1)
    assert result.total_loss == pytest.approx(losses[[0, 1, 4, 5, 6, 7]].sum() / 2)
    assert losses[0] == pytest.approx(-losses[1])
    assert learner.regret_bound < math.inf


def test_a_steeper_pair_voids_the_bound_but_a_large_offset_does_not():
    learner = bco.TwoPointBGD(bco.Box(0, 1), horizon=10**6, lipschitz=1, rng=0)
    bco.run(learner, lambda t, x: 1e9 + x[0], 100)
    with pytest.warns(RuntimeWarning, match="exceeds lipschitz=1"):
        bco.run(learner, lambda t, x: 2 * x[0], 1)
    assert learner.regret_bound == math.inf


@pytest.mark.parametrize("name", [name for name in shapes.SETS if "custom" not in name])
@pytest.mark.parametrize("kind", [ex.Linear, ex.Absolute])
def test_stays_inside_and_within_its_bound(name, kind):
    problem = kind(shapes.build(name), noise=1, switch=3000)
    learner = problem.learner(bco.TwoPointBGD, 10_000, rng=0)
    result = bco.run(learner, problem, 10_000, trace="full")
    assert shapes.outside(name, result.trace.x) < 1e-11
    assert result.regret <= learner.regret_bound + 1e-9 < 1e9


def test_regret_grows_as_the_root_of_the_horizon():
    problem = ex.Absolute(bco.Ball(np.zeros(6), 1), noise=1)
    (fit,) = ex.sweep(bco.TwoPointBGD, problem, [10**3, 10**4, 10**5], 4).slopes()
    assert fit["slope"] == pytest.approx(0.5, abs=0.05)
