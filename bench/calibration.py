"""How well `report()` is calibrated, on families of problems whose true gain is known.

    python bench/calibration.py [--runs 100] [--first 0] [FAMILY ...]

A run's seed draws its problem, its noise and its learner's choices. Gains, widths and gaps are in
deviations of the noise, and are medians over the runs.
"""

import argparse
import math
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import bcofast as bco
from bcofast.tuning._report import report as report_of


@dataclass(frozen=True)
class Family:
    """`gain` is the start's loss less the least, and `load` scales the level's movement."""

    dim: int = 4
    gain: float = 3.0
    rounds: int = 250
    shape: str = "quadratic"
    noise: str = "normal"
    load: str = ""
    context: bool = False
    seeded: bool = False
    limited: bool = False
    named: bool = False
    jump: bool = False
    past: int = 0
    confirm: int = 0


FAMILIES = {
    "quadratic": Family(),
    "heavy tails": Family(noise="student"),
    "skewed noise": Family(noise="lognormal"),
    "noise grows with loss": Family(noise="relative", gain=10),
    "kinks": Family(shape="kinks"),
    "steep wall": Family(shape="exponential", gain=10),
    "narrow valley": Family(shape="valley", gain=10),
    "wandering load": Family(load="wandering"),
    "seasonal load": Family(load="seasonal"),
    "small gain": Family(gain=0.7),
    "no effect": Family(gain=0),
    "no effect, heavy tails": Family(gain=0, noise="student"),
    "no effect, wandering": Family(gain=0, load="wandering"),
    "no effect, seasonal": Family(gain=0, load="seasonal"),
    "gain of 100": Family(gain=100),
    "almost no noise": Family(gain=1e6, shape="exponential"),
    "kinks, gain of 100": Family(gain=100, shape="kinks"),
    "d = 1": Family(dim=1),
    "d = 10": Family(dim=10),
    "d = 30": Family(dim=30, gain=10, rounds=600),
    "integers and choices": Family(named=True),
    "contexts": Family(context=True),
    "seeds": Family(seeded=True),
    "a limit": Family(limited=True, gain=10),
    "a jump": Family(jump=True, gain=10, rounds=400),
    "past rows": Family(past=200, rounds=60),
    "20 rounds": Family(dim=2, rounds=20),
    "5,000 rounds": Family(rounds=5000),
    "5,000 rounds, wandering": Family(rounds=5000, load="wandering"),
    "confirmed": Family(noise="student", load="seasonal", confirm=40),
}
CHOICE_COSTS = {"a": 0.3, "b": 0.0, "c": 0.6}  # as shares of the gain
LEVELS = 20  # of an integer


class Problem:
    """On the unit cube, from a random start. Its least mean loss is 0."""

    def __init__(self, family, rng):
        self.family, self.rng, dim = family, rng, family.dim
        self.start = np.round(rng.uniform(0.1, 0.9, dim) * LEVELS) / LEVELS
        self.move()
        self.matrix = np.diag(rng.uniform(0.5, 1.5, dim))
        if family.shape == "valley":
            self.matrix = (
                np.geomspace(1, 10, dim)[:, None] * np.linalg.qr(rng.normal(size=(dim, dim))).Q
            )
        self.scale = family.gain / self.shape(self.start - self.optimum)
        steps = np.arange(family.rounds + family.confirm)
        self.levels = {
            "": 0 * steps,
            "wandering": np.cumsum(rng.normal(0, 0.2, len(steps))),
            "seasonal": 2 * np.sin(2 * np.pi * (steps / rng.uniform(20, 150) + rng.random())),
        }[family.load]
        self.streams = rng.normal(size=(len(steps) + 1, dim + 1))

    def move(self):
        away = self.rng.uniform(0.15, 0.4, self.family.dim)
        self.optimum = self.start + np.where(self.start < 0.5, away, -away)

    def shape(self, offset):
        z = self.matrix @ offset
        if self.family.shape == "kinks":
            return np.maximum(z, -2 * z).sum()
        return (np.expm1(5 * z) - 5 * z).sum() if self.family.shape == "exponential" else z @ z

    def mean(self, x, context=None, choice="b"):
        shift = 0 if context is None else 0.1 * context[0]
        cost = self.family.gain * CHOICE_COSTS[choice]
        return self.scale * self.shape(x - self.optimum - shift) + cost

    def measured(self, x):
        """It is 1 where x has gone 70% of the way to the optimum, by the quadratic's own metric."""
        way = self.matrix @ (self.optimum - self.start)
        return 0.3 + way @ self.matrix @ (x - self.start) / (way @ way)

    def loss(self, t, x, context=None, choice="b", seed=None):
        mean, kind = self.mean(x, context, choice), self.family.noise
        noise = self.rng.normal()
        if kind == "student":
            noise = self.rng.standard_t(3) / math.sqrt(3)
        elif kind == "lognormal":
            noise = (math.exp(noise) - math.exp(0.5)) / math.sqrt(math.e**2 - math.e)
        elif kind == "relative":
            noise *= 1 + mean / 5
        if seed is not None:
            noise = 0.3 * noise + self.streams[seed] @ np.r_[x - 0.5, 1]
        return mean + noise + self.levels[t] + (0 if context is None else 2 * context[0])


class Outcome(NamedTuple):
    report: bco.Report
    gain: float
    gap: float
    measured: float = math.nan


def play_named(problem, seed):
    family, start = problem.family, problem.start
    parameters = {
        f"x{i}": bco.Integer(0, LEVELS, start=round(x * LEVELS)) for i, x in enumerate(start)
    }
    parameters |= {name: bco.Choice(list(CHOICE_COSTS), start="a") for name in ("choice", "idle")}
    tuner = bco.Tuner(parameters, maximize=True, rng=seed)

    def read(params):
        return np.array(list(params.values())[: family.dim]) / LEVELS, None, params["choice"]

    for t in range(family.rounds):
        trial = tuner.ask()
        tuner.tell(trial, -problem.loss(t, *read(trial.params)))
    report = report_of(tuner)
    loss = problem.mean(*read(report.settings))
    least = problem.mean(np.round(problem.optimum * LEVELS) / LEVELS)
    return Outcome(report, problem.mean(start, None, "a") - loss, loss - least)


def play(family, seed):
    rng = np.random.default_rng([seed, 1])
    problem = Problem(family, rng)
    if family.named:
        return play_named(problem, seed)
    learner = bco.Optimizer(
        bco.Box(0, np.ones(family.dim)),
        problem.start,
        context_size=2 * family.context,
        limits=[1] * family.limited,
        seeded=family.seeded,
        rng=seed,
    )
    if family.past:  # from a system with another level and a slightly different optimum
        points = rng.random((family.past, family.dim))
        learner.add(points, [problem.loss(0, x + 0.05) + 5 for x in points])
    for t in range(family.rounds + family.confirm):
        if family.jump and t == family.rounds // 2:
            problem.move()
            problem.levels = problem.levels + 8
        if t == family.rounds:
            learner.confirm(family.confirm)
        context = rng.normal(size=2) if family.context else None
        x = learner.ask(context)
        measured = [problem.measured(x) + rng.normal(0, 0.1)] if family.limited else None
        learner.tell(problem.loss(t, x, context, seed=learner.seed), measured=measured)
    contexts = rng.normal(size=(400, 2)) if family.context else [None]
    loss = np.mean([problem.mean(learner.recommend(each), each) for each in contexts])
    gain = np.mean([problem.mean(problem.start, each) for each in contexts]) - loss
    report, least = learner.report(), 0.3**2 * family.gain * family.limited
    return Outcome(report, gain, loss - least, problem.measured(report.settings))


def measure(family, seeds):
    """Shares of the runs, and medians, by name."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "no point has been found")
        reports, gains, gaps, measured = zip(*(play(family, s) for s in seeds), strict=True)
    low, high = np.transpose([report.interval for report in reports])
    remaining = np.array([report.remaining for report in reports])
    found = {
        "covered": np.mean((low <= gains) & (gains <= high)),
        "better": np.mean([report.is_better for report in reports]),
        "gain": np.median(gains),
        "margin": np.median(high - low) / 2,
        "bounded": np.mean(remaining >= gaps),
        "gap": np.median(gaps),
        "remaining": np.median(remaining),
    }
    if family.limited:
        _, low, high = np.transpose([report.limits["measured[0]"] for report in reports])
        found["limit"] = np.mean((low <= measured) & (measured <= high))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", metavar="FAMILY", help="; ".join(FAMILIES))
    parser.add_argument("--runs", type=int, default=100, help="for each family")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"there is no family {min(unknown)!r}")
    row = (
        "| {name} | {covered:.0%} | {better:.0%} | {gain:.3g} | {margin:.2g} "
        "| {bounded:.0%} | {gap:.2g} | {remaining:.2g} |"
    )
    print("| family | covered | `is_better` | gain | ± | `remaining` ≥ gap | gap | `remaining` |")
    print("|---" * 8 + "|")
    for name in options.families or FAMILIES:
        found = measure(FAMILIES[name], range(options.first, options.first + options.runs))
        name += f" (its interval covers {found['limit']:.0%})" if "limit" in found else ""
        print(row.format(name=name, **found), flush=True)


if __name__ == "__main__":
    main()
