"""The default learners' regret beside other libraries at their own defaults.

Each figure is regret as a share of staying at the start. Peers see the set scaled to the unit
cube, and get an exact projection for free.
"""

import argparse
import contextlib
import statistics
import warnings

import cmaes
import contextual_problems
import matplotlib.pyplot as plt
import nevergrad
import noisyopt
import numpy as np
import plain_problems
from peers import Cbzo

import bcofast as bco

SEEDS = range(5)


class FinishedError(Exception):
    """The rounds are used up."""


class Meter:
    """A problem as a function of the played point, which charges each call its regret."""

    def __init__(self, problem):
        self.problem, self.t, self.regret = problem, 0, 0.0

    def __call__(self, played):
        loss = self.problem.observe(self.t, played)
        self.regret += self.problem.regret(self.t, played)
        self.t += 1
        if self.t == self.problem.rounds:
            raise FinishedError
        return loss

    def on_unit_cube(self):
        """The loss and the start, in the peers' coordinates."""
        problem, domain = self.problem, self.problem.domain()
        width = problem.ub - problem.lb
        start = (problem.start - problem.lb) / width
        return lambda u: self(domain.project(problem.lb + width * u)), start

    @property
    def context(self):
        return self.problem.contexts[self.t]

    def clipped(self, played):
        reach = self.problem.radius * np.linalg.norm(self.context)
        return self(min(max(played, -reach), reach))


def evolve(loss, start, sigma, seed, bounds=None):
    # CMA needs two dimensions, so a line gets an idle second one.
    mean = np.resize(start, max(2, len(start)))
    search = cmaes.CMA(mean, sigma, bounds and np.tile(bounds, (len(mean), 1)), seed=seed)
    while True:
        points = [search.ask() for _ in range(search.population_size)]
        search.tell([(x, loss(x[: len(start)])) for x in points])


def plain_idle(meter, seed):
    while True:
        meter(meter.problem.start)


def plain_bcofast(meter, seed):
    problem = meter.problem
    bco.minimize(meter, problem.domain(), rounds=problem.rounds, x0=problem.start, rng=seed)


def plain_cmaes(meter, seed):
    evolve(*meter.on_unit_cube(), 0.2, seed, bounds=(0.0, 1.0))


def plain_nevergrad(meter, seed):
    loss, start = meter.on_unit_cube()
    space = nevergrad.p.Array(init=start, lower=0, upper=1)
    space.random_state.seed(seed)
    search = nevergrad.optimizers.TBPSA(space, budget=meter.problem.rounds)
    while True:
        candidate = search.ask()
        search.tell(candidate, float(loss(candidate.value)))


def plain_spsa(meter, seed):
    loss, start = meter.on_unit_cube()
    np.random.seed(seed)  # noqa: NPY002 (noisyopt has no other seed)
    steps = meter.problem.rounds // 2
    noisyopt.minimizeSPSA(loss, start, bounds=[(0, 1)] * len(start), niter=steps, paired=False)


def contextual_idle(meter, seed):
    while True:
        meter(0.0)


def contextual_bcofast(meter, seed):
    ball = bco.Ball(np.zeros(len(meter.context)), meter.problem.radius)
    learner = bco.ContextualOptimizer(ball, rng=seed)
    while True:
        learner.tell(meter(learner.ask(meter.context)))


def contextual_cmaes(meter, seed):
    dim = len(meter.context)
    sigma = 0.3 * meter.problem.radius / dim**0.5
    evolve(lambda w: meter.clipped(w @ meter.context), np.zeros(dim), sigma, seed)


def contextual_cbzo(meter, seed):
    learner = Cbzo()
    while True:
        played = learner.ask(learner.encode(meter.context))
        learner.tell(meter.clipped(np.nan_to_num(played)))


TRACKS = {
    "Optimizer": (
        plain_problems.PROBLEMS,
        plain_idle,
        {
            "bcofast": plain_bcofast,
            "cmaes": plain_cmaes,
            "nevergrad TBPSA": plain_nevergrad,
            "noisyopt SPSA": plain_spsa,
        },
    ),
    "ContextualOptimizer": (
        contextual_problems.PROBLEMS,
        contextual_idle,
        {"bcofast": contextual_bcofast, "cmaes": contextual_cmaes, "VW --cbzo": contextual_cbzo},
    ),
}
COLOURS = {"bcofast": "C3", "cmaes": "C0", "nevergrad TBPSA": "C2", "noisyopt SPSA": "C1"}


def regret(play, problem, seed):
    meter = Meter(problem)
    with contextlib.suppress(FinishedError), warnings.catch_warnings(action="ignore"):
        play(meter, seed)
    return meter.regret


def compare(problems, idle, players):
    """Print a Markdown table, and return its figures by problem and player."""
    print(f"| problem | {' | '.join(players)} | bcofast / best other |")
    print("|---" * (len(players) + 2) + "|")
    table, ratios = {}, []
    for name, make in problems.items():
        shares = []
        for seed in SEEDS:
            problem = make(np.random.default_rng(seed))
            found = [regret(play, problem, seed) for play in players.values()]
            shares.append(np.divide(found, regret(idle, problem, seed)))
        table[name] = ours, *others = np.mean(shares, axis=0)
        ratios.append(ours / min(1, *others))
        print(f"| {name} | {' | '.join(f'{x:.3g}' for x in table[name])} | {ratios[-1]:.2f} |")
    # A learner that beats the comparator has no ratio.
    mean = statistics.geometric_mean([ratio for ratio in ratios if ratio > 0])
    print(f"| geometric mean |{' |' * len(players)} {mean:.2f} |\n")
    return table


def plot(tables, path):
    heights = [len(table) for table in tables.values()]
    figure, panels = plt.subplots(2, figsize=(7.5, 7), height_ratios=heights, layout="constrained")
    for panel, (track, table) in zip(panels, tables.items(), strict=True):
        columns = np.transpose(list(table.values()))
        for player, shares in zip(TRACKS[track][2], columns, strict=True):
            marker = "D" if player == "bcofast" else "o"
            panel.plot(shares, list(table), marker, color=COLOURS.get(player, "C4"), label=player)
        panel.axvline(1, color="grey", linestyle="--", label="never moving")
        panel.set(title=track, xscale="log")
        panel.invert_yaxis()
        panel.grid(axis="y", alpha=0.3)
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    panels[-1].set_xlabel("regret, as a share of never moving (less is better)")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", metavar="PNG")
    path = parser.parse_args().plot
    tables = {track: compare(*setting) for track, setting in TRACKS.items()}
    if path:
        plot(tables, path)
