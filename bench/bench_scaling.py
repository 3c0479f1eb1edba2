"""Time and memory at ten times the usual dimension, rows, rounds and open asks."""

import time
import tracemalloc

import learners
import numpy as np
import pytest
import shapes

import bcofast as bco
from bcofast import experiments as ex


def growth(note, name, job, usual, expected):
    """`job(size)` sets up, and returns the work."""
    times, peaks = [], []
    for size in (usual, 10 * usual):
        turns = []
        for _ in range(2):
            work, start = job(size), time.perf_counter()
            work()
            turns.append(time.perf_counter() - start)
        tracemalloc.start()
        job(size)()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        times.append(min(turns))
    note(
        f"{name}, {usual:,} to {10 * usual:,}: time x{times[1] / times[0]:.1f}, memory "
        f"x{peaks[1] / peaks[0]:.1f} to {peaks[1] / 1e6:.2g} MB (the work grows x{expected})"
    )


def runner(kind, dim, rounds):
    ball = bco.Ball(np.zeros(dim), 1)
    problem = ex.Quadratic(ball, noise=0.1)
    if issubclass(kind, bco.Pseudo1dLearner):
        rows = ex.point_problems.unit_vectors(np.random.default_rng(0), 256, dim)
        problem = ex.Regression(ball, "absolute", contexts=rows, noise=0.1)
    return lambda: bco.run(problem.learner(kind, 10**5, rng=0), problem, rounds, trace=2)


every_kind = pytest.mark.parametrize("kind", learners.KINDS, ids=lambda kind: kind.__name__)


@every_kind
def test_dimension(note, kind):
    usual, expected = (30, 100) if kind is bco.KernelizedEXP3 else (300, 10)
    growth(note, f"{kind.__name__}, d", lambda dim: runner(kind, dim, 3000), usual, expected)


@every_kind
def test_rounds(note, kind):
    growth(note, f"{kind.__name__}, rounds", lambda n: runner(kind, 5, n), 30_000, 10)


def test_a_million_rounds(note):
    tuner = bco.Tuner({"share": bco.Real(0, 1), "workers": bco.Integer(1, 64)}, rng=0)
    noises, times = np.random.default_rng(0).normal(0, 0.05, 100_000).tolist(), []
    for _ in range(10):
        start = time.perf_counter()
        for noise in noises:
            trial = tuner.ask()
            loss = (trial.params["share"] - 0.3) ** 2 + (trial.params["workers"] / 20 - 1) ** 2
            tuner.tell(trial, loss + noise)
        times.append(time.perf_counter() - start)
    note(f"Tuner, the last 1e5 of 1e6 rounds over the first: time x{times[-1] / times[0]:.2f}")


def test_rows(note):
    def job(count):
        rows = shapes.random_rows(20, count)
        queries = np.random.default_rng(0).normal(0, 3, (200, 20))
        return lambda: bco.Polytope(**rows).rounded().domain.project(queries)

    growth(note, "build, round and project, rows", job, 1000, 10)


@pytest.mark.parametrize("kind", [bco.BGD, bco.Optimizer], ids=lambda kind: kind.__name__)
def test_open_asks(note, kind):
    def job(count):
        learner = learners.build(kind, bco.Box(0, np.ones(5)))
        order = np.random.default_rng(0).permutation(count).tolist()

        def work():
            losses = [learner.ask().item(0) for _ in order]
            for ticket in order:
                learner.tell(losses[ticket], ticket=ticket)

        return work

    growth(note, f"{kind.__name__}, open asks", job, 30_000, 10)
