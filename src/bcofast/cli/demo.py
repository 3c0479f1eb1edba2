"""`bcofast demo`: two learners on one small problem."""

import math
import time

import numpy as np

import bcofast as bco
from bcofast.cli.common import Commands
from bcofast.core.checks import Floats


def add_to(commands: Commands) -> None:
    parser = commands.add_parser("demo", help="learn a constrained problem, and report the regret")
    parser.add_argument("--rounds", type=int, default=300_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(run=lambda options: demo(options.rounds, options.seed))


def demo(rounds: int, seed: int) -> None:
    """Three services share a budget that is too small for what they want."""
    domain = bco.Polytope(A_ub=[[1, 1, 1]], b_ub=[1], lb=0)
    wanted = np.array([0.8, 0.4, 0.1])
    best, noise, place = domain.project(wanted), 0.1, wanted.tolist()
    errors: list[float] = np.random.default_rng(seed).uniform(-noise, noise, 65_537).tolist()

    def loss(t: int, x: Floats) -> float:
        return math.dist(x.tolist(), place) + errors[t % len(errors)]

    # BGD needs constants: the distance is 1-Lipschitz, and greatest at a vertex.
    farthest = max(math.dist(vertex, place) for vertex in np.eye(4, 3))
    learners = [
        bco.Optimizer(domain, rng=seed),
        bco.BGD(domain, horizon=rounds, loss_bound=farthest + noise, lipschitz=1, rng=seed),
    ]
    print(f"Get near {wanted} with x >= 0 and sum(x) <= 1, from one noisy distance a round.")
    print(f"The best point is {_show(best)}. There are {rounds:,} rounds, with a Python loss.\n")
    _print_row("learner", "ends at", "regret", "theorem's bound", "rounds per second")
    for learner in learners:
        start = time.perf_counter()
        result = bco.run(learner, loss, rounds, best=best)
        speed = rounds / (time.perf_counter() - start)
        bound = f"{learner.regret_bound:,.0f}" if learner.regret_bound < math.inf else "none"
        name = type(learner).__name__
        _print_row(name, _show(result.x), f"{result.regret:,.0f}", bound, f"{speed:,.0f}")
    idle = rounds * (loss(0, domain.center) - loss(0, best))
    _print_row("never moving", _show(domain.center), f"{idle:,.0f}", "", "")


def _show(x: Floats) -> str:
    return "[" + " ".join(f"{value:.3f}" for value in x) + "]"


def _print_row(name: str, point: str, regret: str, bound: str, speed: str) -> None:
    print(f"{name:14}{point:21}{regret:>8}{bound:>17}{speed:>19}".rstrip())
