import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import bcofast as bco
from bcofast import theory

SETTING = {"dim": 3, "inner_radius": 0.5, "outer_radius": 2, "horizon": 10**9, "loss_bound": 1.5}


def three_terms(alpha, delta, dim, inner_radius, outer_radius, horizon, loss_bound, lipschitz=None):
    slope = 2 * loss_bound / (alpha * inner_radius) if lipschitz is None else lipschitz
    descent = outer_radius * dim * loss_bound * horizon**0.5 / delta
    return descent + (3 * slope * delta + 2 * alpha * loss_bound) * horizon


def test_the_bounded_schedule_minimises_the_three_term_bound():
    schedule = theory.bgd_schedule(**SETTING)
    found = minimize(lambda logs: np.log(three_terms(*np.exp(logs), **SETTING)), [-1, -1], tol=1e-9)
    assert [schedule.alpha, schedule.delta] == pytest.approx(np.exp(found.x), rel=1e-4)
    assert schedule.regret_bound == pytest.approx(np.exp(found.fun))


def test_the_lipschitz_bound_is_just_above_the_three_term_bound():
    schedule = theory.bgd_schedule(**SETTING, lipschitz=2)
    exact = three_terms(schedule.alpha, schedule.delta, **SETTING, lipschitz=2)
    assert exact <= schedule.regret_bound <= 1.2 * exact
    assert schedule.delta == pytest.approx(schedule.alpha * SETTING["inner_radius"])


@given(
    st.integers(1, 10**12), st.integers(1, 1000), st.floats(1, 1e4), st.none() | st.floats(0, 1e3)
)
def test_every_schedule_is_feasible_and_its_bound_is_true(horizon, dim, outer_radius, lipschitz):
    setting = SETTING | {"horizon": horizon, "dim": dim, "outer_radius": outer_radius}
    schedule = theory.bgd_schedule(**setting, lipschitz=lipschitz)
    assert 0 < schedule.delta / setting["inner_radius"] <= schedule.alpha <= 0.5
    trivial = 2 * setting["loss_bound"] * horizon
    exact = three_terms(schedule.alpha, schedule.delta, **setting, lipschitz=lipschitz)
    assert min(exact, trivial) * (1 - 1e-12) <= schedule.regret_bound <= trivial


@pytest.mark.parametrize("lipschitz", [None, 2])
def test_explicit_values_are_kept_and_a_worse_step_costs_regret(lipschitz):
    best = theory.bgd_schedule(**SETTING, lipschitz=lipschitz, alpha=0.05, delta=0.002)
    assert (best.alpha, best.delta) == (0.05, 0.002)
    assert best.regret_bound == pytest.approx(
        three_terms(0.05, 0.002, **SETTING, lipschitz=lipschitz)
    )
    for eta in (best.eta / 2, best.eta * 2):
        other = theory.bgd_schedule(
            **SETTING, lipschitz=lipschitz, alpha=0.05, delta=0.002, eta=eta
        )
        assert other.regret_bound > best.regret_bound
    assert theory.bgd_schedule(**SETTING, lipschitz=lipschitz, delta=0.4).alpha == pytest.approx(
        0.8
    )
    assert theory.bgd_schedule(**SETTING, lipschitz=lipschitz, alpha=1e-6).delta <= 0.5e-6


def test_the_reshaped_bounds_have_their_closed_forms_and_cover_the_learner():
    d, T, c, L, R = 3, 10**9, 1.5, 2, 100.1
    setting = {"dim": d, "horizon": T, "loss_bound": c}
    bounded = theory.reshaped_bgd_bound(**setting)
    lipschitz = theory.reshaped_bgd_bound(**setting, lipschitz=L, outer_radius=R)
    assert bounded == pytest.approx(3 * c * T ** (5 / 6) * (12 * d * d) ** (1 / 3))
    assert lipschitz == pytest.approx(2 * d * T**0.75 * (3 * c * (L * R + c)) ** 0.5)
    thin = bco.Box([-100, -1, -0.01], [100, 1, 0.01])
    assert bco.BGD(thin, horizon=T, loss_bound=c).regret_bound <= bounded
    assert bco.BGD(thin, horizon=T, loss_bound=c, lipschitz=L).regret_bound <= lipschitz
