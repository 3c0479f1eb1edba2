"""A round of the default learners through ask and tell, from their first round on."""

import math
import time

import cmaes
import numpy as np
import pytest
from bench_pseudo1d import problem, unit_ball
from peers import Cbzo

import bcofast as bco


@pytest.mark.parametrize("dim", [2, 4, 10, 14, 15, 30, 100, 256, 300])
@pytest.mark.parametrize("reach", [0.7, 1.5], ids=["interior", "on a face"])
def test_optimizer(race, dim, reach):
    """Both sides pay for the same loss, whose time is included."""
    rounds, peer_rounds, random = 10_000, 2_000 if dim < 200 else 200, np.random.default_rng(0)
    goal = random.uniform(-reach, reach, dim).tolist()
    errors = (0.05 * dim**0.5 * random.standard_normal(rounds)).tolist()

    def ours():
        learner = bco.Optimizer(bco.Box(-np.ones(dim), 1), rng=0)
        for error in errors:
            learner.tell(math.dist(learner.ask().tolist(), goal) ** 2 + error)

    def peer():
        search, told = cmaes.CMA(np.zeros(dim), 0.4, seed=0), []
        for error in errors[:peer_rounds]:
            x = search.ask()
            told.append((x, math.dist(x.tolist(), goal) ** 2 + error))
            if len(told) == search.population_size:
                search.tell(told)
                told = []

    job = f"Optimizer, optimum {'interior' if reach < 1 else 'on a face'}, d={dim}"
    target = 5 if dim == 4 else 3
    race(job, ours, "cmaes", peer, rounds, peer_per=peer_rounds, target=target, turns=3)


@pytest.mark.parametrize(("outputs", "features"), [(3, 4), (20, 100)])
def test_optimizer_with_a_context(race, outputs, features):
    """cmaes searches the weights of the same linear policy, for one generation or more."""
    rounds, peer_rounds = (10_000, 2_000) if outputs == 3 else (2_000, 27)
    random = np.random.default_rng(0)
    contexts = random.standard_normal((rounds, features))
    policy = random.normal(0, 0.2, (3, outputs))
    goals = (contexts[:, :3] @ policy + random.uniform(-0.3, 0.3, outputs)).tolist()
    errors = (0.05 * random.standard_normal(rounds)).tolist()
    extended = np.column_stack([np.ones(rounds), contexts])

    def ours():
        learner = bco.Optimizer(bco.Box(-np.ones(outputs), 1), context_size=features, rng=0)
        for context, goal, error in zip(contexts, goals, errors, strict=True):
            learner.tell(math.dist(learner.ask(context).tolist(), goal) ** 2 + error)

    def peer():
        search, told = cmaes.CMA(np.zeros(outputs * (features + 1)), 0.1, seed=0), []
        for context, goal, error in zip(extended[:peer_rounds], goals, errors, strict=False):
            weights = search.ask()
            x = (weights.reshape(outputs, -1) @ context).clip(-1, 1)
            told.append((weights, math.dist(x.tolist(), goal) ** 2 + error))
            if len(told) == search.population_size:
                search.tell(told)
                told = []

    job = f"Optimizer, {outputs} outputs and {features} features"
    race(job, ours, "cmaes", peer, rounds, peer_per=peer_rounds, target=3, turns=2)


OPTIONS = {
    "1 limit": {"limits": [1.0]},
    "4 limits": {"limits": [1.0] * 4},
    "max_step": {"max_step": 0.1},
    "an open range": {},
    "seeds that help": {"seeded": True},
    "seeds that do not": {"seeded": True},
}


@pytest.mark.parametrize("dim", [4, 10, 30])
@pytest.mark.parametrize("option", OPTIONS)
def test_options(race, option, dim):
    """The peer is a plain round. The losses and measurements cost both sides the same."""
    rounds, random = 10_000, np.random.default_rng(0)
    goal, count = random.uniform(0.4, 0.7, dim).tolist(), len(OPTIONS[option].get("limits", []))
    errors = (0.05 * dim**0.5 * random.standard_normal(rounds)).tolist()
    factors = random.lognormal(0, 0.05, (rounds, count)).tolist()

    def play(options, high):
        learner = bco.Optimizer(bco.Box(-np.ones(dim), high), np.zeros(dim), rng=0, **options)
        is_shared = learner.seeded and option == "seeds that help"
        for t in range(rounds):
            x, luck = learner.ask().tolist(), learner.seed if is_shared else t
            loss = math.dist(x, goal) ** 2 + errors[luck] * (1 + x[0] * is_shared)
            measured = [factor * (0.7 + x[k]) for k, factor in enumerate(factors[t])]
            learner.tell(loss, measured=measured if "limits" in options else None)

    high = np.inf if option == "an open range" else 1
    race(
        f"Optimizer with {option}, d={dim}",
        lambda: play(OPTIONS[option], high),
        "a plain round",
        lambda: play({}, 1),
        rounds,
        target=1 / (2 * max(count, 1)),
        turns=3,
    )


@pytest.mark.parametrize("rows", [100_000])
def test_a_report_and_past_rows(note, rows):
    random = np.random.default_rng(0)
    table = {f"x{i}": random.uniform(0, 1, rows) for i in range(6)}
    table["loss"] = sum((x - 0.3) ** 2 for x in table.values()) + random.normal(0, 0.1, rows)
    tuner = bco.Tuner({f"x{i}": bco.Real(0, 1) for i in range(6)}, history=True, rng=0)
    began = time.perf_counter()
    tuner.add(table)
    tuner.recommend()
    note(f"add of {rows:,} rows: {time.perf_counter() - began:.2f} s (target 5 s)")
    for error in random.normal(0, 0.1, rows):
        trial = tuner.ask()
        tuner.tell(trial, sum((x - 0.3) ** 2 for x in trial.params.values()) + error)
    began = time.perf_counter()
    assert tuner.report().is_better
    note(f"a first report on {rows:,} rounds: {time.perf_counter() - began:.2f} s (target 1 s)")


@pytest.mark.parametrize("dim", [3, 10, 50, 300])
def test_contextual_optimizer(race, dim):
    rounds = 10_000
    contexts, targets = problem(dim, rounds)
    errors = 0.05 * np.random.default_rng(0).standard_normal(rounds)
    lines = [Cbzo.encode(context) for context in contexts[:2_000]]

    def player(build, inputs):
        triples = list(zip(inputs, targets.tolist(), errors.tolist(), strict=False))

        def play():
            learner = build()
            for context, target, error in triples:
                learner.tell(abs(learner.ask(context) - target) + error)

        return play

    race(
        f"ContextualOptimizer, d={dim}",
        player(lambda: bco.ContextualOptimizer(unit_ball(dim), rng=0), contexts),
        "VW --cbzo",
        player(Cbzo, lines),
        rounds,
        peer_per=len(lines),
        target=10 if dim == 10 else None,
        turns=3,
    )
