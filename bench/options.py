"""What a step limit, a useless seed and past rows do to Optimizer's regret.

Each figure is the mean regret with the option over that without it, on the same problems.
"""

import argparse

import numpy as np

import bcofast as bco

# Each has a dimension, the power of the distance that the loss is, and noise over the start's gap.
PROBLEMS = {
    "bowl-2": (2, 2, 0.01),
    "bowl-5": (5, 2, 0.05),
    "bowl-12": (12, 2, 0.05),
    "loud-4": (4, 2, 0.3),
    "cone-4": (4, 1, 0.05),
}


def regret(problem, seed, rounds, past=0, **options):
    dim, power, noise = problem
    random = np.random.default_rng(seed)
    best, shape = random.uniform(0.15, 0.85, dim), random.normal(0, 0.3, (dim, dim)) + np.eye(dim)

    def gap(x):
        return np.linalg.norm((x - best) @ shape, axis=-1) ** power

    learner, total = bco.Optimizer(bco.Box(np.zeros(dim), 1), rng=seed, **options), 0.0
    unit = gap(learner.domain.center)
    if past:
        tried = random.uniform(0, 1, (past, dim))
        learner.add(tried, gap(tried) / unit + random.normal(0, noise, past))
    for error in random.normal(0, noise, rounds):
        loss = gap(learner.ask()) / unit
        learner.tell(loss + error)
        total += loss
    return total


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    seeds = range(parser.parse_args().runs)
    columns = [(500, {"max_step": 0.05}), (500, {"seeded": True}), (40, {"past": 200})]
    print("| problem | a step limit of 5% | seeds that do not help | 200 past rows |")
    print("|---" * 4 + "|")
    for name, problem in PROBLEMS.items():
        plain = {n: sum(regret(problem, seed, n) for seed in seeds) for n in (500, 40)}
        shares = [
            sum(regret(problem, seed, rounds, **options) for seed in seeds) / plain[rounds]
            for rounds, options in columns
        ]
        print(f"| {name} |", " | ".join(f"{share:.2f}" for share in shares), "|")


if __name__ == "__main__":
    main()
