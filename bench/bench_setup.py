"""What is not a round: building, sampling, batch projection, saving and loading."""

import os
import pickle
import warnings

import cmaes
import loops
import numpy as np
import pytest
from bench_matrix import SETS, build_set
from peers import DaqpProjector

import bcofast as bco

SIZES = (6, 90)


def repeated(call, times):
    return lambda: [call() for _ in range(times)]


@pytest.mark.parametrize("dim", SIZES)
def test_build_a_polytope(race, dim):
    _, (_, _, columns, limits), _ = build_set("polytope", dim)
    rows, free = np.ascontiguousarray(columns.T), np.full(dim, np.inf)
    race(
        f"build a polytope, d={dim}",
        repeated(lambda: bco.Polytope(rows, limits), 10),
        "DAQP's set-up",
        repeated(lambda: DaqpProjector(rows, limits, rows[:0], limits[:0], -free, free), 10),
        10,
    )


@pytest.mark.parametrize("dim", SIZES)
@pytest.mark.parametrize("kind", [bco.Optimizer, bco.BGD], ids=lambda kind: kind.__name__)
def test_build_a_learner(race, kind, dim):
    options, ones = {"horizon": 100, "loss_bound": 1} if kind is bco.BGD else {}, np.ones(dim)
    bounds = np.c_[-ones, ones]
    race(
        f"build a box and {kind.__name__}, and ask, d={dim}",
        repeated(lambda: kind(bco.Box(-ones, ones), rng=0, **options).ask(), 10),
        "cmaes",
        repeated(lambda: cmaes.CMA(0 * ones, 0.4, bounds=bounds, seed=0).ask(), 10),
        10,
    )


def numpy_sample(name, dim, n, random):
    if name == "box":
        return random.uniform(-1, 1, (n, dim))
    if name == "simplex":
        return random.dirichlet(np.ones(dim), n)
    points = random.standard_normal((n, dim))
    lengths = random.random(n) ** (1 / dim) / np.linalg.norm(points, axis=1)
    return points * lengths[:, None]


@pytest.mark.parametrize("dim", SIZES)
@pytest.mark.parametrize("name", ["ball", "box", "simplex"])
def test_sample(race, name, dim):
    domain, n, random = build_set(name, dim)[0], 500_000 // dim, np.random.default_rng(0)
    race(
        f"sample, {name}, d={dim}",
        lambda: domain.sample(n, random),
        "NumPy",
        lambda: numpy_sample(name, dim, n, random),
        n,
        target=1,
    )


@pytest.mark.parametrize("dim", [6, 30])
def test_sample_a_polytope(race, dim):
    """hopsy walks the rounded set along its axes, as we do, and is given d² steps for a point."""
    with warnings.catch_warnings(action="ignore"):
        import hopsy
    domain, n = build_set("polytope", dim)[0], 300_000 // dim**2
    rows = domain._shape.rows
    chain = hopsy.MarkovChain(
        hopsy.Problem(rows, np.ones(len(rows))),
        hopsy.UniformCoordinateHitAndRunProposal,
        starting_point=np.zeros(dim),
    )
    race(
        f"sample, polytope, d={dim}",
        lambda: domain.sample(n, rng=0),
        "hopsy",
        lambda: hopsy.sample(chain, hopsy.RandomNumberGenerator(0), n, thinning=dim * dim),
        n,
        target=1,
        turns=3,
    )


@pytest.mark.parametrize("dim", SIZES)
@pytest.mark.parametrize("name", SETS)
def test_project_a_batch(race, name, dim):
    domain, shape, solver = build_set(name, dim)
    n = (3_000 if name == "polytope" else 300_000) // dim
    points = domain.center + np.random.default_rng(0).standard_normal((n, dim))

    def peer():
        if name == "polytope":
            return [solver.project(point) for point in points]
        return loops.numpy_project(shape, points)

    np.testing.assert_allclose(domain.project(points), peer(), atol=1e-6)
    peer_name = "DAQP" if name == "polytope" else "NumPy"
    job = f"project a batch, {name}, d={dim}"
    race(job, lambda: domain.project(points), peer_name, peer, n, target=1)


@pytest.mark.parametrize("dim", SIZES)
@pytest.mark.parametrize("name", ["box", "polytope"])
@pytest.mark.parametrize("action", ["save", "load"])
def test_save_and_load(race, tmp_path, action, name, dim):
    """The baseline pickles the same learner. It is as durable, but checks nothing."""
    learner = bco.Optimizer(build_set(name, dim)[0], rng=0)

    def dump():
        with open(tmp_path / "draft", "wb") as file:
            pickle.dump(learner, file)
            file.flush()
            os.fsync(file.fileno())
        os.replace(tmp_path / "draft", tmp_path / "pickle")
        folder = os.open(tmp_path, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    ours, peer = lambda: learner.save(tmp_path / "state"), dump
    if action == "load":
        ours(), peer()
        ours, peer = (
            lambda: bco.load(tmp_path / "state"),
            lambda: pickle.loads((tmp_path / "pickle").read_bytes()),
        )
    race(f"{action}, Optimizer on a {name}, d={dim}", ours, "pickle", peer, 1, turns=15)
