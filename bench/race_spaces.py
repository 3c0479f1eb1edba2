"""Race `Tuner` and Optuna's TPE on mixed, constrained and conditional spaces.

Both begin at the same start. Regret is a share of never leaving it. TPE is told of a suggestion
that breaks a constraint, but is charged no round for it.
"""

import argparse
import csv
import math
from typing import NamedTuple

import numpy as np
import optuna

from bcofast import Choice, Integer, Ordered, Real, Tuner

ROUNDS, NOISE = 200, 0.05  # the noise is a share of the start's loss
POWERS = [2**k for k in range(10)]


class Problem(NamedTuple):
    """`loss` takes the values and `g`, a point in the unit cube that sets the optimum."""

    parameters: dict
    loss: object
    constraints: tuple = ()


def octaves(value, best):
    return math.log2(value / best) ** 2


def storage(g, engine, cache, fill=None, fanout=None, bloom=None, buckets=None):
    total = octaves(cache, 64 * 32 ** g[0]) / 8 + (0.4, 0, 0.8)[(len(engine) + int(3 * g[1])) % 3]
    if engine == "btree":
        return total + 6 * (fill - 0.5 - 0.5 * g[2]) ** 2
    if engine == "lsm":
        return total + octaves(fanout, 3 + 20 * g[3]) / 4 + (bloom - 4 - 12 * g[4]) ** 2 / 90
    return total + octaves(buckets, 2 ** (2 + 6 * g[5])) / 12


def training(g, rule, rate, batch, momentum=None, beta=None):
    """The best rate depends on the rule, the batch and the momentum."""
    best = math.sqrt(batch) * 10 ** -g[0] * (0.05 * (1 - momentum) if rule == "sgd" else 1e-3)
    own = 3 * (momentum - 0.6 - 0.3 * g[1]) ** 2 if rule == "sgd" else octaves(beta, 0.02) / 30
    total = math.hypot(1, math.log10(rate / best)) - 1 + octaves(batch, 8 * 16 ** g[2]) / 15
    return total + own + 0.25 * ((rule == "sgd") == (g[3] < 0.5))


def network(g, layers, dropout, **widths):
    shape = sum(octaves(width, 16 * 16 ** g[int(name[-1])]) for name, width in widths.items())
    return shape / 12 + 0.3 * abs(layers - 2 - round(g[0])) + 3 * (dropout - 0.5 * g[5]) ** 2


def cluster(g, replicas, cores, heap, collector):
    work = (30 + 40 * g[0]) / (replicas * cores ** (0.6 + 0.3 * g[1])) + replicas / 60
    return work + (0.5 + g[2]) * cores / heap / 4 + 0.2 * (collector != "abc"[int(3 * g[3])])


def tiling(g, rows, columns, depth, unroll, prefetch):
    traffic = (1 + g[0]) / rows + (1 + g[1]) / columns + (1 + 3 * g[2]) / depth / 4
    stalls = octaves(unroll, 2 + 6 * g[3]) / 30 + 0.15 * (prefetch != (rows > columns))
    return 6 * traffic + stalls


PROBLEMS = {
    "storage engine": Problem(
        {
            "engine": Choice(["btree", "lsm", "hash"]),
            "cache": Integer(16, 4096, log=True, start=32),
            "fill": Real(0.4, 1, when="engine == 'btree'"),
            "fanout": Integer(2, 32, log=True, when="engine == 'lsm'"),
            "bloom": Integer(0, 20, when="engine == 'lsm'"),
            "buckets": Ordered(POWERS, when="engine == 'hash'"),
        },
        storage,
    ),
    "training": Problem(
        {
            "rule": Choice(["sgd", "adam"]),
            "rate": Real(1e-5, 1, log=True, start=1e-4),
            "batch": Ordered(POWERS, start=256),
            "momentum": Real(0, 0.98, when="rule == 'sgd'"),
            "beta": Real(1e-4, 0.3, log=True, when="rule == 'adam'"),
        },
        training,
    ),
    "network": Problem(
        {"layers": Integer(1, 4, start=1), "dropout": Real(0, 0.8, start=0.7)}
        | {f"width{k}": Ordered(POWERS, when=f"layers >= {k}") for k in range(1, 5)},
        network,
    ),
    "cluster": Problem(
        {
            "replicas": Integer(1, 64, start=4),
            "cores": Ordered([1, 2, 4, 8, 12, 16, 32], start=4),
            "heap": Real(0.5, 64, log=True, start=2),
            "collector": Choice(["a", "b", "c"]),
        },
        cluster,
        ("replicas * cores <= 96", "replicas * heap <= 256", "collector != 'c' or heap >= 4"),
    ),
    "tiling": Problem(
        {name: Ordered(POWERS, start=4) for name in ("rows", "columns", "depth")}
        | {"unroll": Integer(1, 16, start=1), "prefetch": Choice([False, True])},
        tiling,
        ("(rows + columns) * depth + rows * columns <= 4096", "depth % unroll == 0"),
    ),
}
KERNEL = Problem(
    {"x": Integer(16, 256, step=16), "y": Ordered([1, 2, 4, 8, 16])}
    | {name: Integer(1, 4) for name in ("tile_x", "tile_y")}
    | {name: Choice([0, 1]) for name in ("read_only", "padding")},
    None,
    (
        "x * y <= 1024",
        "padding == 0 or x % 32 != 0",
        "(x * tile_x + 14) * (y * tile_y + 14) < 12288",
    ),
)


def ours(problem, measure, seed):
    tuner = Tuner(problem.parameters, constraints=problem.constraints, rng=seed)
    for _ in range(ROUNDS):
        trial = tuner.ask()
        tuner.tell(trial, measure(trial.params))
    return tuner.recommend()


def suggested(trial, space):
    """An ordered list is an integer index, which serves TPE best."""
    params = {}
    for name, each in space.parameters.items():
        if name in space.inactive(params):
            continue
        if isinstance(each, Choice):
            params[name] = trial.suggest_categorical(name, each.values)
        elif isinstance(each, Ordered):
            params[name] = each.values[trial.suggest_int(name, 0, len(each.values) - 1)]
        else:
            suggest = trial.suggest_int if isinstance(each, Integer) else trial.suggest_float
            params[name] = suggest(name, each.low, each.high, log=each.log, step=each.step)
    return params


def through_optuna(problem, measure, sampler):
    tuner = Tuner(problem.parameters, constraints=problem.constraints)
    study, space, measured = optuna.create_study(sampler=sampler), tuner._space, []
    study.enqueue_trial(
        {
            name: each.values.index(x) if isinstance(each := space.parameters[name], Ordered) else x
            for name, x in tuner.recommend().items()
        }
    )
    while len(measured) < ROUNDS:
        params = suggested(trial := study.ask(), space)
        try:
            space.positions(params)
        except ValueError:
            trial.set_constraint("broken", 1)
            study.tell(trial, measured[0][0])
        else:
            measured.append((measure(params), params))
            trial.set_constraint("broken", 0)
            study.tell(trial, measured[-1][0])
    return min(measured, key=lambda pair: pair[0])[1]


def tpe(problem, measure, seed):
    return through_optuna(problem, measure, optuna.samplers.TPESampler(seed=seed))


def at_random(problem, measure, seed):
    return through_optuna(problem, measure, optuna.samplers.RandomSampler(seed))


def scores(solver, problem, seed):
    """The losses of the rounds, and last of the recommendation."""
    random, losses = np.random.default_rng([2, seed]), []
    goal = random.uniform(size=6)

    def measure(params):
        losses.append(problem.loss(goal, **params))
        return losses[-1] + NOISE * losses[0] * random.standard_normal()

    measure(solver(problem, measure, seed))
    return losses


def race(problem, solvers, seeds):
    """For each solver, the mean and worst regret, and the recommendation's mean and worst gap.

    They are counted from the least loss that any solver met with that seed.
    """
    losses = np.array([[scores(solver, problem, seed) for seed in seeds] for solver in solvers])
    gaps = losses - losses.min(axis=(0, 2), keepdims=True)
    gaps /= gaps[:, :, :1]
    regret, last = gaps[:, :, :-1].mean(axis=2), gaps[:, :, -1]
    return np.column_stack([regret.mean(1), regret.max(1), last.mean(1), last.max(1)])


def race_kernel(path, solvers, seeds):
    with open(path, newline="") as file:
        rows = [list(map(float, row)) for row in list(csv.reader(file))[1:]]
    times = {tuple(row[:-1]): row[-1] for row in rows}
    for solver in solvers:
        found, least = [], []
        for seed in seeds:
            seen = []

            def measure(params, seen=seen):
                seen.append(times[tuple(params.values())])
                return seen[-1]

            found.append(measure(solver(KERNEL, measure, seed)))
            least.append(min(seen))
        worst = np.divide(found, least).max()
        print(
            f"{solver.__name__}: median {np.median(found):.3f}, worst {max(found):.3f}, "
            f"at most {worst:.3f} times the least that it measured"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--kernel", metavar="CSV", help="race on this table of convolution times")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if arguments.kernel:
        race_kernel(arguments.kernel, [ours, tpe, at_random], seeds)
        return
    print("| space | regret: bcofast | TPE | ratio | gap: bcofast | TPE |\n" + "|---" * 6 + "|")
    for name, problem in PROBLEMS.items():
        own, peer = race(problem, [ours, tpe], seeds)
        cells = [f"{each[k]:.3f} ({each[k + 1]:.2f})" for k in (0, 2) for each in (own, peer)]
        cells.insert(2, f"{own[0] / peer[0]:.2f}")
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
