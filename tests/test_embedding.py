"""The C struct, through each way in."""

import ctypes
import gc
import os
import runpy
import shlex
import subprocess
import threading
import weakref
from pathlib import Path

import learners
import numpy as np
import pytest
import shapes
from simulators import EMBEDDING, build_simulators

import bcofast as bco

INVALID, REFUSED, FAILED = -1, -2, -3
every_kind = pytest.mark.parametrize("kind", learners.KINDS, ids=lambda kind: kind.__name__)


@pytest.fixture(scope="module")
def simulators(tmp_path_factory):
    return build_simulators(tmp_path_factory.mktemp("examples"))


def address(array):
    return None if array is None else array.ctypes.data


@every_kind
@pytest.mark.parametrize("name", ["box", "birkhoff", "custom"])
def test_plays_what_python_plays(kind, name):
    learner, twin = (learners.build_anywhere(kind, name) for _ in range(2))
    c, played = bco.Handle(learner).ctypes, []
    assert (c.dim, c.context_size) == (learner.domain.dim, learner.context_size)
    for t in range(60):
        x = np.empty(c.action_size)
        assert c.ask(c.state, address(learners.CONTEXTS[t]), address(x)) == t
        gradient = learners.gradient_at(x) if c.gradient_size else None
        assert c.tell(c.state, t, learners.loss_at(x), address(gradient)) == 0
        played.append(x)
    np.testing.assert_array_equal(np.ravel(played), learners.play(twin, 60).ravel())
    best = np.empty(c.dim)
    assert c.recommend(c.state, address(best)) == 0
    np.testing.assert_array_equal(best, twin.recommend())
    best.fill(np.nan)
    assert c.recommend_for(c.state, address(learners.CONTEXTS[0]), address(best)) == 0
    np.testing.assert_array_equal(best, twin.recommend())


@pytest.mark.parametrize("way", ["C", "Cython", "Numba"])
@pytest.mark.parametrize("kind", [bco.BGD, bco.Optimizer])
def test_examples_play_what_python_plays(simulators, way, kind):
    ours, python = (bco.Handle(learners.build(kind, bco.Simplex(4))) for _ in range(2))
    assert simulators[way](ours, 500) == simulators["Python"](python, 500)
    np.testing.assert_array_equal(ours.learner.ask(), python.learner.ask())


@pytest.mark.parametrize("way", ["C", "Cython", "Numba"])
def test_examples_report_errors(simulators, way):
    with pytest.raises((ValueError, RuntimeError), match="needs a gradient"):
        simulators[way](bco.Handle(learners.build(bco.OGD, bco.Simplex(4))), 5)


def test_the_comparison_script_prints_one_answer(simulators, capsys):
    runpy.run_path(str(EMBEDDING / "compare.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    assert (len(lines), len({line[7:] for line in lines})) == (4, 1)


def test_only_the_right_capsule_is_taken(simulators):
    import in_c

    with pytest.raises(TypeError, match=r"Handle\(learner\).capsule"):
        in_c.simulate(np.random.SFC64().capsule, 1)
    with pytest.raises(TypeError, match="must be a learner"):
        bco.Handle(bco.Simplex(2))


def test_failures_give_a_status_and_change_nothing():
    learner, twin = (learners.build(bco.Pseudo1dOGD, bco.Ball([0, 0], 1)) for _ in range(2))
    handle, x, context = bco.Handle(learner), np.empty(1), np.array([0.1, 0.2])
    c = handle.ctypes
    ticket = c.ask(c.state, address(context), address(x))
    spoilt = np.array([np.nan, 0])
    for call, cause in [
        (lambda: c.ask(c.state, address(spoilt), address(x)), "holds NaN"),
        (lambda: c.ask(c.state, None, address(x)), "null pointer"),
        (lambda: c.recommend(c.state, None), "null pointer"),
        (lambda: c.tell(c.state, ticket, np.inf, None), "infinite loss"),
        (lambda: c.tell(c.state, -1, 0.5, None), "unknown ticket"),
        (lambda: c.cancel(c.state, 7), "unknown ticket"),
    ]:
        assert call() == INVALID
        with pytest.raises(ValueError, match=cause):
            handle.check(INVALID)
    learner.tell(0.5, ticket=ticket)
    assert c.cancel(c.state, ticket) == INVALID
    twin.ask(context)
    twin.tell(0.5)
    assert learner.ask(context) == twin.ask(context)
    assert handle.check(c.cancel(c.state, learner.ticket)) == learner.open_asks == 0


def test_measurements_and_seeds_are_those_of_python():
    learner, twin = (
        bco.Optimizer(bco.Box([0, 0], 1), limits=[0.8, -0.1], seeded=True, rng=0) for _ in range(2)
    )
    c = bco.Handle(learner).ctypes
    assert (c.gradient_size, c.measured_size, c.seeded) == (0, 2, 1)
    for _ in range(20):
        batch = []
        for x in np.empty((3, 2)):
            ticket = c.ask(c.state, None, address(x))
            np.testing.assert_array_equal(x, twin.ask())
            batch.append((ticket, twin.seed, x))
        for ticket, seed, x in batch:
            assert c.seed(c.state, ticket) == seed
            loss, measured = seed % 3 - x[0], np.array([x.sum(), -x[1]])
            if ticket % 10 == 9:
                loss, measured = np.inf if ticket % 20 == 9 else np.nan, None
            assert c.tell(c.state, ticket, loss, address(measured)) == 0
            twin.tell(loss, ticket=ticket, measured=measured)
    assert seed > 2


def test_absent_measurements_and_seeds_give_a_status():
    handle, x = bco.Handle(bco.Optimizer(bco.Box(0, 1), limits=[1])), np.empty(1)
    seeded, c = bco.Handle(bco.Optimizer(bco.Box(0, 1), seeded=True)), handle.ctypes
    ticket = c.ask(c.state, None, address(x))
    with pytest.raises(ValueError, match="need measurements"):
        handle.check(c.tell(c.state, ticket, 0.5, None))
    with pytest.raises(ValueError, match="no seeds"):
        handle.check(c.seed(c.state, ticket))
    with pytest.raises(ValueError, match="unknown ticket"):
        seeded.check(seeded.ctypes.seed(seeded.ctypes.state, 0))
    assert (handle.learner.rounds, handle.learner.open_asks) == (0, 1)


def test_a_running_learner_refuses_and_a_failed_projection_is_reported():
    def project(y):
        if broken:
            raise OSError("no licence")
        return shapes.onto_cube(y)

    broken, x = False, np.empty(2)
    handle = bco.Handle(learners.build(bco.BGD, bco.CustomSet(project, [3, 3], 1, 2)))
    c = handle.ctypes
    result = bco.run(handle.learner, lambda t, _: c.ask(c.state, None, address(x)), 1)
    assert result.total_loss == REFUSED
    broken = True
    assert c.tell(c.state, c.ask(c.state, None, address(x)), 1, None) == FAILED
    with pytest.raises(OSError, match="no licence"):
        handle.check(FAILED)


@pytest.mark.parametrize("keep", [lambda h: h, lambda h: h.capsule, lambda h: h.ctypes.tell])
def test_each_kind_of_handle_keeps_the_learner_alive(keep):
    learner = bco.Optimizer(bco.Simplex(2))
    kept, watch = [keep(bco.Handle(learner))], weakref.ref(learner)
    del learner
    gc.collect()
    assert watch() is not None
    kept.clear()
    gc.collect()
    assert watch() is None


def test_foreign_threads_share_a_learner_with_python(tmp_path):
    source, library = Path(__file__).with_name("foreign_threads.c"), tmp_path / "threads.so"
    flags = ["-shared", "-fPIC", "-pthread", "-I", bco.get_include(), "-o", library]
    subprocess.run([*shlex.split(os.environ.get("CC", "cc")), source, *flags], check=True)
    handle = bco.Handle(learners.build(bco.BGD, bco.Box([0, 0], 1)))
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    struct = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(handle.capsule, b"bcofast.learner")

    def from_python():
        for _ in range(20_000):
            handle.learner.tell(handle.learner.ask()[0], ticket=handle.learner.ticket)

    thread = threading.Thread(target=from_python)
    thread.start()
    surprises = ctypes.CDLL(library).play_in_threads(ctypes.c_void_p(struct), 20_000)
    thread.join()
    assert (surprises, handle.learner.rounds, handle.learner.open_asks) == (0, 100_000, 0)
    with pytest.raises(ValueError, match="infinite loss"):
        handle.check(INVALID)
