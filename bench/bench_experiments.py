"""Built-in problems beside a bare native loss, and a sweep on all cores."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from native import quadratic

import bcofast as bco
from bcofast import experiments as ex


@pytest.mark.parametrize("dim", [3, 100])
def test_problem(race, dim):
    rounds, box = 20_000_000 // (dim + 10), bco.Box(-np.ones(dim), 1)
    problem, target = ex.Quadratic(box, noise=0.1, drift=10**5), np.zeros(dim)
    race(
        f"BGD, box, a noisy drifting problem with regret, d={dim}",
        lambda: bco.run(problem.learner(bco.BGD, rounds), problem, rounds),
        "a bare Numba loss",
        lambda: bco.run(problem.learner(bco.BGD, rounds), quadratic, rounds, data=target),
        rounds,
    )


@pytest.mark.parametrize("rounds", [20_000, 1_000_000])
def test_sweep_scales(race, rounds):
    problem, seeds = ex.Quadratic(bco.Box(-np.ones(10), 1), noise=0.1), 8_000_000 // rounds
    with ThreadPoolExecutor(1) as one:
        race(
            f"sweep, runs of {rounds:,} rounds",
            lambda: ex.sweep(bco.BGD, problem, rounds, seeds),
            "one core",
            lambda: ex.sweep(bco.BGD, problem, rounds, seeds, executor=one),
            rounds * seeds,
            target=1.8,
        )
