"""Search Optimizer's constants on generated problems, by simultaneous perturbation (SPSA).

Each problem is played twice with one seed, at opposite perturbations of the constants'
logarithms, so that most of its luck cancels. Copy the result into estimation/constants.pyx.
"""

import argparse
import itertools
import math
import multiprocessing
import time

import numpy as np
from generated_problems import generate, play

import bcofast as bco
from bcofast.estimation import constants

SEEDS = 1_000, 1_000_000  # Lower seeds are kept for judging.
BATCH = 200
# The later constants are for contexts, which the generated problems lack.
FIRST = dict(itertools.takewhile(lambda pair: pair[0] != "policy_sd", constants.values().items()))
# The size of a perturbation, in the logarithm. Regret is most sensitive to those listed.
SIZES = dict.fromkeys(FIRST, 0.45) | {"keep": 0.1, "clip": 0.1}
SIZES |= dict.fromkeys(["radius", "drift_evidence", "change_evidence"], 0.2)
SIZES |= dict.fromkeys(["step", "span", "reach", "margin"], 0.25)
SIZE = np.array(list(SIZES.values()))
MOST = np.log([0.9 if name == "keep" else math.inf for name in FIRST])


def cost(seed, logarithms):
    """Mostly log regret, with more weight on poor and bad runs than the logarithm gives them."""
    constants.replace(**dict(zip(FIRST, np.exp(np.minimum(logarithms, MOST)), strict=True)))
    problem = generate(seed)  # Afresh, as a problem's noise has state.
    regret, final, is_bad = play(
        problem, bco.Optimizer(problem.domain(), x0=problem.start, rng=seed)
    )
    return (
        math.log(min(regret, 3) + 0.003)
        + 0.6 * min(regret, 1.5)
        + 0.5 * is_bad
        + 0.12 * math.log(min(final, 1) + 0.003)
    )


def gradient(seed, logarithms, signs):
    """One problem's estimate, for a step of SIZE on each constant."""
    difference = cost(seed, logarithms + SIZE * signs) - cost(seed, logarithms - SIZE * signs)
    return np.clip(difference, -1.5, 1.5) / 2 * signs


def search(seconds, rate):
    rng, end = np.random.default_rng(), time.monotonic() + seconds
    path = [np.log(list(FIRST.values()))]
    with multiprocessing.Pool() as pool:
        while time.monotonic() < end:
            signs = rng.choice([-1, 0, 1], (BATCH, len(FIRST)), p=[0.3, 0.4, 0.3])
            seeds = rng.integers(*SEEDS, BATCH).tolist()
            tasks = [(seed, path[-1], row) for seed, row in zip(seeds, signs, strict=True)]
            step = np.clip(5 * np.mean(pool.starmap(gradient, tasks), axis=0), -0.3, 0.3)
            path.append(np.minimum(path[-1] - rate * SIZE * step, MOST))
    return np.exp(np.mean(path[len(path) * 3 // 4 :], axis=0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--rate", type=float, default=0.5, help="the size of the search's steps")
    arguments = parser.parse_args()
    for name, value in zip(FIRST, search(arguments.seconds, arguments.rate), strict=True):
        print(f"{name}={value:.2g},  # was {FIRST[name]:.2g}")
