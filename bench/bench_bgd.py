"""A BGD round, through each interface."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from native import quadratic
from peers import numba_bgd, numpy_bgd
from timing import floor

import bcofast as bco

TARGETS = {2: 1, 10: 3} | dict.fromkeys([100, 101, 333, 1000, 1003, 10_000], 6)


def learner_on_box(dim, horizon):
    box = bco.Box(-np.ones(dim), 1)
    return bco.BGD(box, horizon=horizon, loss_bound=2.25 * dim, lipschitz=3 * dim**0.5, rng=0)


def peer_arguments(learner, third):
    dim, generator = learner.domain.dim, np.random.Generator(np.random.SFC64(0))
    return generator, -np.ones(dim), np.ones(dim), third, learner.alpha, learner.delta, learner.eta


@pytest.mark.parametrize("dim", [2, 3, 7, 10, 13, 37, 100, 101, 333, 1000, 1003, 10_000])
def test_native_run(race, dim):
    rounds, target = 20_000_000 // (dim + 10), np.linspace(-0.5, 0.5, dim)
    learner = learner_on_box(dim, rounds)
    arguments = peer_arguments(learner, target)
    race(
        f"BGD, box, run, native loss, d={dim}",
        lambda: bco.run(learner, quadratic, rounds, data=target),
        "Numba loop",
        lambda: numba_bgd(*arguments, rounds // 4),
        rounds,
        peer_per=rounds // 4,
        target=TARGETS.get(dim),
        floor=floor(dim, dim),
    )


@pytest.mark.parametrize("dim", [10, 1000])
@pytest.mark.parametrize("interface", ["ask and tell", "run, Python loss"])
def test_from_python(race, interface, dim):
    rounds = 2_000_000 // (dim + 10)
    learner = learner_on_box(dim, rounds)
    arguments = peer_arguments(learner, 0.5)

    def ask_and_tell():
        for _ in range(rounds):
            learner.ask()
            learner.tell(0.5)

    def run():
        bco.run(learner, lambda t, x: 0.5, rounds)

    race(
        f"BGD, box, {interface}, d={dim}",
        ask_and_tell if interface == "ask and tell" else run,
        "NumPy round",
        lambda: numpy_bgd(*arguments, rounds // 10),
        rounds,
        peer_per=rounds // 10,
        target=20 if dim == 10 else None,
    )


MEMORY_PROBE = """
import resource, numpy as np, bcofast as bco
from bench_bgd import learner_on_box, quadratic
for rounds in (10**4, 10**8):
    bco.run(learner_on_box(10, rounds), quadratic, rounds, data=np.zeros(10))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_memory(note):
    probe = [sys.executable, "-c", MEMORY_PROBE]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    short, long = map(int, subprocess.check_output(probe, env=environment).split())
    note(f"Peak memory of 1e8 rounds over 1e4: +{(long - short) / 1024:.1f} MB (target: under 50)")


def test_ctrl_c(note):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job lacks it
    delays = []
    for dim in (2, 1000, 100_000):
        learner, pressed = learner_on_box(dim, 10**12), []

        def press(pressed=pressed):
            pressed.append(time.perf_counter())
            signal.raise_signal(signal.SIGINT)

        threading.Timer(0.3, press).start()
        with pytest.raises(KeyboardInterrupt):
            bco.run(learner, quadratic, 10**12, data=np.zeros(dim))
        delays.append(time.perf_counter() - pressed[0])
    note(f"Ctrl-C stops a native run within {max(delays):.3f} s (target: 0.2)")
