"""Race bcofast, cmaes and paired SPSA on three simulators, with common random numbers.

A figure is the mean gap of a solver's recommendation, as a share of the start's gap. Each peer
gets the settings that are best in hindsight for each simulator.
"""

import argparse
import functools
import itertools

import cmaes
import numpy as np
from simulation_problems import HELD_OUT, NAMES, Instance

import bcofast as bco

BUDGET, SHARES = 1_000, (0.1, 0.5, 1.0)
RUNS_AN_INSTANCE = 4
SCREENING = HELD_OUT // 4  # These few held-out seeds pick a peer's settings.

# A solver is a generator. Whenever its recommendation may have changed, it yields the number of
# simulations so far, and a function that gives the recommendation.


def bcofast(problem, simulate, seed):
    box = bco.Box(np.zeros(len(problem.start)), np.inf)
    learner = bco.Optimizer(box, x0=problem.start, seeded=True, rng=seed)
    for spent in itertools.count(1):
        x = learner.ask()
        learner.tell(simulate(x, learner.seed))
        yield spent, learner.recommend


def evolution(problem, simulate, seed, sigma):
    """CMA-ES in units of the start. The points of a generation share a seed."""
    start = problem.start
    bounds = np.tile([0, np.inf], (len(start), 1))
    search = cmaes.CMA(np.ones(len(start)), sigma, bounds, seed=seed)
    for generation in itertools.count():
        points = [search.ask() for _ in range(search.population_size)]
        search.tell([(y, simulate(start * y, generation)) for y in points])
        yield (generation + 1) * len(points), lambda: start * search.mean


def paired_spsa(problem, simulate, seed, step, width):
    """Projected SPSA with Spall's gain sequences, in units of the start and of its mean cost.

    `step` and `width` are the first gains. The points of a pair share a seed.
    """
    start, unit = problem.start, problem.start_costs.mean()
    rng, y, stability = np.random.default_rng(seed), np.ones(len(start)), 0.1 * BUDGET / 2
    for pair in itertools.count():
        offset = width / (pair + 1) ** 0.101 * np.sign(rng.random(len(y)) - 0.5)
        plus, minus = np.maximum(y + offset, 0), np.maximum(y - offset, 0)
        rise = (simulate(start * plus, pair) - simulate(start * minus, pair)) / unit
        gain = step * ((1 + stability) / (pair + 1 + stability)) ** 0.602
        y = np.maximum(y - gain * rise / (plus - minus), 0)
        yield 2 * (pair + 1), functools.partial(np.multiply, start, y)


PEERS = {
    "cmaes": (evolution, {"sigma": (0.06, 0.125, 0.25, 0.5, 1, 2, 4)}),
    "SPSA": (paired_spsa, {"step": (0.015, 0.03, 0.07, 0.15), "width": (0.15, 0.4, 0.8)}),
}


def recommendations(solver, problem, seed, **settings):
    """What the solver recommends at each share of the budget.

    A generation that straddles a share is allowed to finish, which favours cmaes a little.
    """

    def simulate(x, own_seed):
        return problem.simulate(x, seed * BUDGET + own_seed)

    progress = solver(problem, simulate, seed, **settings)
    return [
        next(recommend() for spent, recommend in progress if spent >= share * BUDGET)
        for share in SHARES
    ]


def play(solver, runs, **settings):
    return [(problem, recommendations(solver, problem, seed, **settings)) for problem, seed in runs]


def mean_gaps(played, count=HELD_OUT):
    return np.mean([[problem.gap(x, count) for x in points] for problem, points in played], axis=0)


def best_in_hindsight(solver, grid, runs):
    """The gaps and the settings whose gaps have the least geometric mean over the shares."""
    choices = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    tried = [(play(solver, runs, **settings), settings) for settings in choices]
    played, settings = min(tried, key=lambda pair: mean_gaps(pair[0], SCREENING).prod())
    return mean_gaps(played), settings


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=20, help=f"{RUNS_AN_INSTANCE} to an instance")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--alone", action="store_true", help="run bcofast without its peers")
    arguments = parser.parse_args()
    if arguments.first_seed < 0 or arguments.runs < 1:
        parser.error("--first-seed must be at least 0, and --runs at least 1")
    return arguments


def print_row(*cells):
    texts = (cell if isinstance(cell, str) else f"{cell:.3g}" for cell in cells)
    print("|", " | ".join(f"{text:14}" for text in texts), "|", flush=True)


def main():
    arguments = parse_arguments()
    peers = {} if arguments.alone else PEERS
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    heads = ["simulator", "budget", "bcofast", *peers] + ["over the best"] * bool(peers)
    print_row(*heads)
    print_row(*["-" * 14] * len(heads))
    instance, tables, notes = functools.cache(Instance), [], []
    for name in arguments.only:
        runs = [(instance(name, seed // RUNS_AN_INSTANCE), seed) for seed in seeds]
        columns = [mean_gaps(play(bcofast, runs))]
        for peer, (solver, grid) in peers.items():
            gaps, settings = best_in_hindsight(solver, grid, runs)
            columns.append(gaps)
            notes.append(f"{name}, {peer}: " + ", ".join(f"{k} {v}" for k, v in settings.items()))
        if peers:
            columns.append(columns[0] / np.min(columns[1:], axis=0))
        tables.append(np.transpose(columns))
        for share, row in zip(SHARES, tables[-1], strict=True):
            print_row(name, f"{share:.0%}", *row)
    for share, row in zip(SHARES, np.exp(np.log(tables).mean(axis=0)), strict=True):
        print_row("geometric mean", f"{share:.0%}", *row)
    if notes:
        print("\nThe settings that were best in hindsight:", *notes, sep="\n")


if __name__ == "__main__":
    main()
