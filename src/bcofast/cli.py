"""The `bcofast` command."""

from __future__ import annotations

import argparse
import math
import time
from collections.abc import Sequence

import numpy as np

import bcofast as bco
from bcofast._checks import Floats


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="bcofast", description=bco.__doc__)
    parser.add_argument("--version", action="version", version=f"bcofast {bco.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    command = commands.add_parser("demo", help="learn a constrained problem, and report the regret")
    command.add_argument("--rounds", type=int, default=1_000_000)
    command.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    try:
        demo(options.rounds, options.seed)
    except ValueError as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        return 130
    return 0


def demo(rounds: int, seed: int) -> None:
    """Three services share a budget that is too small for what they want."""
    domain = bco.Polytope(A_ub=[[1, 1, 1]], b_ub=[1], lb=0)
    wanted = np.array([0.8, 0.4, 0.1])
    best, noise, place = domain.project(wanted), 0.1, wanted.tolist()
    # The distance is 1-Lipschitz, and greatest at a vertex.
    vertices = np.vstack([np.zeros(3), np.eye(3)])
    loss_bound = float(np.linalg.norm(vertices - wanted, axis=1).max()) + noise
    learner = bco.BGD(domain, horizon=rounds, loss_bound=loss_bound, lipschitz=1, rng=seed)
    errors: list[float] = np.random.default_rng(seed).uniform(-noise, noise, 65_537).tolist()

    def loss(t: int, x: Floats) -> float:
        return math.dist(x.tolist(), place) + errors[t % len(errors)]

    start = time.perf_counter()
    result = bco.run(learner, loss, rounds, best=best)
    seconds = time.perf_counter() - start
    idle = rounds * (loss(0, domain.center) - loss(0, best))
    with np.printoptions(precision=3, suppress=True):
        print(f"Bandit Gradient Descent: get near {wanted} with x >= 0 and sum(x) <= 1,")
        print(f"from one noisy distance per round, for {rounds:,} rounds.\n")
        print(f"start              {domain.center}")
        print(f"learnt             {result.x}")
        print(f"best               {best}")
    print(f"regret             {result.regret:,.0f}  (never moving: {idle:,.0f})")
    print(f"theorem's bound    {learner.regret_bound:,.0f}")
    print(f"rounds per second  {rounds / seconds:,.0f}  (with a Python loss)")
