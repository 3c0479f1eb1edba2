"""Projection beside DAQP, rounding beside hopsy, and BGD on polytopes."""

import contextlib
import io
import warnings

import numpy as np
import pytest
import shapes
from native import quadratic
from peers import DaqpProjector

import bcofast as bco

POLYTOPES = {
    "Birkhoff 5": shapes.birkhoff(5),
    "Birkhoff 10": shapes.birkhoff(10),
    "Birkhoff 20": shapes.birkhoff(20),
    "transport 4x6": shapes.transport(4, 6),
    "transport 12x15": shapes.transport(12, 15),
    "order 10": shapes.order(10),
    "order 100": shapes.order(100),
    "cross 9": shapes.cross(9),
    "flow 60": shapes.flow(60),
    "budget 300": shapes.budget(300),
    "random 5x20": shapes.random_rows(5, 20),
    "random 50x500": shapes.random_rows(50, 500),
    "random 150x1500": shapes.random_rows(150, 1500),
}


def make_queries(polytope, kind, count):
    """Unrelated queries lie about three widths away. Nearby ones step a hundredth of a width."""
    random, dim = np.random.default_rng(0), polytope.dim
    far = polytope.project(polytope.outer_radius * random.standard_normal((10, dim)))
    steps = np.linalg.norm(far.std(axis=0)) * random.standard_normal((count, dim)) / dim**0.5
    if kind == "unrelated":
        return list(polytope.center + 3 * steps)
    queries = [far[0] + 0.01 * steps[0]]
    for step in steps[1:]:
        queries.append(polytope.project(queries[-1]) + 0.01 * step)
    return queries


@pytest.mark.parametrize("name", POLYTOPES)
@pytest.mark.parametrize("kind", ["nearby", "unrelated"])
def test_project(race, kind, name):
    rows = POLYTOPES[name]
    ours, peer = bco.Polytope(**rows), DaqpProjector(*shapes.standard_form(**rows))
    queries = make_queries(ours, kind, (4_000 if kind == "nearby" else 1_000) // ours.dim + 5)
    np.testing.assert_allclose(ours.project(queries), [peer.project(y) for y in queries], atol=1e-6)
    race(
        f"project, {kind}, {name}",
        lambda: [ours.project(y) for y in queries],
        "DAQP",
        lambda: [peer.project(y) for y in queries],
        len(queries),
        family=(f"project, {kind}", 3 if kind == "nearby" else 2),
    )


@pytest.mark.parametrize("reshape", [True, False])
def test_bgd_round_beside_a_box(race, reshape):
    dim, rounds = 50, 200_000
    polytope = bco.Polytope(**shapes.random_rows(dim, 500))
    target = polytope.center + 0.02

    def runner(domain):
        c = (domain.outer_radius + 1) ** 2
        learner = bco.BGD(
            domain, horizon=10**7, loss_bound=c, lipschitz=2 * c**0.5, reshape=reshape, rng=0
        )
        return lambda: bco.run(learner, quadratic, rounds, data=target)

    box = bco.Box(-np.ones(dim), 1)
    job = f"BGD, 500 rows, d=50, reshape={reshape}"
    race(job, runner(polytope), "BGD on a box", runner(box), rounds, target=1 / 3)


@pytest.mark.parametrize(
    "name", ["Birkhoff 5", "transport 4x6", "order 10", "flow 60", "random 5x20"]
)
def test_rounded(race, name):
    with warnings.catch_warnings(action="ignore"):
        import hopsy
    A, b, E, e, lb, ub = shapes.standard_form(**POLYTOPES[name])
    rows, limits = np.vstack([A, np.eye(len(lb)), -np.eye(len(lb))]), np.r_[b, ub, -lb]

    def peer():
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            problem = hopsy.Problem(rows[limits < np.inf], limits[limits < np.inf])
            if len(E):
                problem = hopsy.add_equality_constraints(problem, E, e)
            hopsy.round(problem)

    race(
        f"build and round, {name}",
        lambda: bco.Polytope(**POLYTOPES[name]).rounded(),
        "hopsy.round",
        peer,
        1,
        turns=2,
        family=("build and round", 2),
    )


def test_reshaping_saves_regret(note):
    """A rotated box whose widths fall from 1 to 1/100, with the optimum far along its length."""
    dim, rounds = 4, 1_000_000
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((dim, dim)))[0]
    widths = np.geomspace(1, 0.01, dim)
    thin, target = bco.Polytope(np.vstack([turn, -turn]), np.r_[widths, widths]), 0.7 * turn[0]
    for reshape in (False, True):
        options = {"horizon": rounds, "loss_bound": 3, "lipschitz": 3.5, "reshape": reshape}
        learners = [bco.BGD(thin, rng=seed, **options) for seed in range(5)]
        regrets = [bco.run(each, quadratic, rounds, data=target).total_loss for each in learners]
        note(
            f"Regret on a 100:1 set, reshape={reshape}: {np.mean(regrets):,.0f} "
            f"± {np.std(regrets):,.0f} (bound {learners[0].regret_bound:,.0f})"
        )
