"""The adapters against the libraries' own methods, at their defaults.

No constant of the learner or the sampler was set on these problems.
"""

import math

import numpy as np
import optuna
import pytest
from scipy import optimize

from bcofast.integrations import OptunaSampler, scipy_method

optuna.logging.set_verbosity(optuna.logging.ERROR)
TRIALS, SEEDS = 200, 10
SAMPLERS = {
    "bcofast": OptunaSampler,
    "TPE": lambda seed: optuna.samplers.TPESampler(seed=seed),
    "random": optuna.samplers.RandomSampler,
}


# Each problem's least value is 0, at a place that `goal`, in the unit cube, decides.
def chain(trial, goal):
    gaps = np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(6)]) - goal
    return np.sum(np.log(np.cosh(2 * np.cumsum(gaps)))) / 2


def training(trial, goal):
    rate = math.log10(trial.suggest_float("rate", 1e-6, 1, log=True)) + 6 * goal[0]
    width = math.log2(trial.suggest_int("width", 8, 1024, log=True) / round(8 * 128 ** goal[1]))
    dropout = trial.suggest_float("dropout", 0, 1, step=0.05) - round(20 * goal[2]) / 20
    rule = trial.suggest_categorical("rule", [0, 1, 2]) != int(3 * goal[3])
    return math.hypot(1, rate + width / 4) - 1 + width**2 / 20 + abs(dropout) + 0.3 * rule


def branches(trial, goal):
    kind = trial.suggest_categorical("kind", [0, 1])
    own = trial.suggest_float(f"x{kind}", 0, 1) - goal[kind]
    shared = trial.suggest_float("shared", 0, 1) - goal[2]
    return 4 * own**2 + 4 * shared**2 + 0.3 * (kind != round(goal[3]))


def valleys(trial, goal):
    """Not convex."""
    gaps = np.array([trial.suggest_float(f"x{i}", 0, 1) for i in range(3)]) - goal[:3]
    return np.sum(gaps**2 + 0.2 * (1 - np.cos(8 * np.pi * gaps)))


def regrets(problem, sampler, seed, trials=TRIALS):
    random, found = np.random.default_rng([1, seed]), []
    goal = random.uniform(0.05, 0.95, 6)

    def objective(trial):
        found.append(problem(trial, goal))
        return found[-1] + random.normal(0, 0.1)

    optuna.create_study(sampler=SAMPLERS[sampler](seed)).optimize(objective, trials)
    return found


@pytest.mark.parametrize("problem", [chain, training, branches, valleys])
def test_regret(note, problem):
    totals, parts = {}, []
    for name in SAMPLERS:
        runs = np.array([regrets(problem, name, seed) for seed in range(SEEDS)])
        totals[name], error = runs.sum(axis=1).mean(), runs.sum(axis=1).std(ddof=1) / SEEDS**0.5
        parts.append(f"{name} {totals[name]:.1f} ± {error:.1f} ({runs[:, -50:].mean():.3f})")
    note(f"{problem.__name__}, regret in {TRIALS} trials (a trial, last 50): {', '.join(parts)}")
    assert totals["bcofast"] < totals["random"]


@pytest.mark.parametrize("peer", ["TPE", "random"])
def test_sampler_speed(race, peer):
    race(
        f"an Optuna trial, 4 mixed, {TRIALS} trials",
        lambda: regrets(training, "bcofast", 0),
        f"Optuna, {peer}",
        lambda: regrets(training, peer, 0),
        TRIALS,
        turns=3,
    )


def test_scipy_speed(race):
    def solve(method, **options):
        noise = np.random.default_rng(0)
        return optimize.minimize(
            lambda x: x @ x + noise.normal(0, 0.1),
            np.ones(6),
            method=method,
            bounds=[(-2, 2)] * 6,
            options={"maxfev": 2_000, **options},
        ).nfev

    race(
        "a call in scipy.optimize.minimize, d = 6",
        lambda: solve(scipy_method, rng=0),
        "Nelder-Mead",
        lambda: solve("Nelder-Mead"),
        2_000,
        peer_per=solve("Nelder-Mead"),
    )
