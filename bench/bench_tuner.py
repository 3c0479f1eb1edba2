"""A `Tuner` round, from the first on."""

import math

import numpy as np
import optuna
import pytest

import bcofast as bco

SEVEN = {
    "web": bco.Integer(5, 90, start=30),
    "db": bco.Integer(5, 90, start=30),
    "timeout": bco.Real(1, 1000, log=True, start=100),
    "policy": bco.Choice(["lru", "lfu"]),
    "ratio": bco.Real(0, 1),
    "share": bco.Real(0, 1, step=0.1),
    "retries": bco.Integer(1, 4),
}
SPACES = {
    "7 mixed": (SEVEN, []),
    "7 mixed, a budget": (SEVEN, ["web + db <= 100"]),
    "10 mixed, 3 nonlinear constraints": (
        SEVEN | {name: bco.Real(0, 8) for name in "xyz"},
        [
            "web * db <= 2000",
            "x**2 + y**2 + z**2 <= 49",
            "policy == 'lru' or ratio * timeout <= 99",
        ],
    ),
    "10 integers, 3 nonlinear constraints": (
        {f"x{i}": bco.Integer(1, 40) for i in range(10)},
        ["x0 * x1 * x2 <= 5000", "x3 % 4 == 0 or x4 <= 9", "x5 * x6 + x7 * x8 <= 20 * x9"],
    ),
    "7 reals": ({f"x{i}": bco.Real(0, 1) for i in range(7)}, []),
    "7 integers, an equality": (
        {f"x{i}": bco.Integer(1, 40) for i in range(7)},
        [" + ".join(f"x{i}" for i in range(7)) + " == 100"],
    ),
    "70 integers, a budget": (
        {f"x{i}": bco.Integer(1, 40) for i in range(70)},
        [" + ".join(f"x{i}" for i in range(70)) + " <= 1000"],
    ),
}


def distribution(parameter):
    kinds = optuna.distributions
    if isinstance(parameter, bco.Choice):
        return kinds.CategoricalDistribution(parameter.values)
    kind = kinds.IntDistribution if isinstance(parameter, bco.Integer) else kinds.FloatDistribution
    return kind(parameter.low, parameter.high, log=parameter.log, step=parameter.step)


@pytest.mark.parametrize("name", SPACES)
def test_tuner(race, name):
    """The losses are recorded first and replayed, so that the time is the tuner's alone."""
    parameters, constraints = SPACES[name]
    rounds, random, losses = 10_000, np.random.default_rng(0), []
    ranges = {key: p for key, p in parameters.items() if not isinstance(p, bco.Choice)}
    goals = {key: random.uniform(0.5, 0.8) for key in ranges}  # which no budget allows
    tuner = bco.Tuner(parameters, constraints=constraints, rng=0)
    for error in random.normal(0, 0.05, rounds):
        trial = tuner.ask()
        gaps = [trial.params[key] / p.high - goals[key] for key, p in ranges.items()]
        losses.append(math.hypot(*gaps) ** 2 + 0.2 * (trial.params.get("policy") == "lru") + error)
        tuner.tell(trial, losses[-1])

    def ours():
        tuner = bco.Tuner(parameters, constraints=constraints, rng=0)
        for loss in losses:
            tuner.tell(tuner.ask(), loss)

    def peer():
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
        space = {key: distribution(parameter) for key, parameter in parameters.items()}
        for loss in losses[:100]:
            study.tell(study.ask(space), loss)

    race(f"Tuner, {name}", ours, "Optuna, random", peer, rounds, peer_per=100, target=2, turns=3)
