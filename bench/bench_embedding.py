"""A round through the C struct, learners on separate threads, and the import."""

import compileall
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import pytest
from bench_bgd import learner_on_box
from native import SIGNATURE
from simulators import build_simulators

import bcofast as bco


@numba.cfunc(SIGNATURE)
def examples_loss(t, x, n, out, data):
    total = 0.0
    for i in range(n):
        total += (x[i] - 0.25) * (x[i] - 0.25)
    out[0] = total


@pytest.fixture(scope="module")
def simulators(tmp_path_factory):
    return build_simulators(tmp_path_factory.mktemp("examples"))


@pytest.mark.parametrize("dim", [2, 10, 100])
@pytest.mark.parametrize("way", ["C", "Cython", "Numba"])
def test_c_struct(race, note, simulators, way, dim):
    rounds = 20_000_000 // (dim + 10)
    learner = learner_on_box(dim, rounds)
    ours, in_run = race(
        f"BGD, box, C struct from {way}, d={dim}",
        lambda: simulators[way](bco.Handle(learner), rounds),
        "our own run",
        lambda: bco.run(learner, examples_loss, rounds),
        rounds,
    )
    note(f"{way} at d={dim}: {(ours - in_run) * 1e9:+.0f} ns over run (target: at most 20)")


@pytest.mark.parametrize("way", ["run", "C"])
def test_threads(race, simulators, way):
    rounds, learners = 3_000_000, [learner_on_box(10, 10**7) for _ in range(2)]

    def play(learner):
        if way == "run":
            return bco.run(learner, examples_loss, rounds)
        return simulators[way](bco.Handle(learner), rounds)

    with ThreadPoolExecutor(2) as pool:
        race(
            f"two learners on two threads, {way}",
            lambda: list(pool.map(play, learners)),
            "one thread",
            lambda: list(map(play, learners)),
            2 * rounds,
            target=1.8,
        )


def test_import(race):
    # NumPy has the bytecode that pip wrote. A checkout may have none.
    assert compileall.compile_dir(bco.__path__[0], quiet=1)

    def importer(name):
        return lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True)

    race("import", importer("bcofast"), "import numpy", importer("numpy"), 1, target=1 / 1.5)
