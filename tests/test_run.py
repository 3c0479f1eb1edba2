import ctypes
import io
import math
import signal
import subprocess
import sys
import threading
import tracemalloc

import cffi
import numba
import numpy as np
import pytest
from native import SIGNATURE, distance
from scipy import LowLevelCallable

import bcofast as bco
from bcofast.running import driver

TARGET = np.array([0.3, -0.2])
DOUBLES = ctypes.POINTER(ctypes.c_double)
CTYPES_LOSS = ctypes.CFUNCTYPE(
    None, ctypes.c_int64, DOUBLES, ctypes.c_int64, DOUBLES, ctypes.c_void_p
)
FFI = cffi.FFI()
CFFI_LOSS = "void(*)(int64_t, const double *, int64_t, double *, void *)"
FOREVER = 10**13


def learner():
    return bco.BGD(bco.Box([-1, -1], 1), horizon=1000, loss_bound=2, lipschitz=1, rng=0)


def python_loss(t, x):
    a, b = x[0] - TARGET[0], x[1] - TARGET[1]
    return math.sqrt(a * a + b * b)


def through_pointers(t, x, n, out, data):
    out[0] = python_loss(t, x)


@pytest.mark.parametrize(
    ("loss", "data"),
    [
        (distance, TARGET),
        (distance.ctypes, TARGET.ctypes.data_as(DOUBLES)),
        (FFI.cast(CFFI_LOSS, distance.address), TARGET),
        (CTYPES_LOSS(through_pointers), None),
        (FFI.callback(CFFI_LOSS)(through_pointers), None),
        (LowLevelCallable(distance.ctypes, TARGET.ctypes.data_as(ctypes.c_void_p)), None),
        (LowLevelCallable(FFI.cast(CFFI_LOSS, distance.address)), TARGET),
    ],
)
def test_native_losses_play_the_same_points(loss, data):
    expected, found = bco.run(learner(), python_loss, 300), bco.run(learner(), loss, 300, data=data)
    np.testing.assert_array_equal(found.trace.x, expected.trace.x)
    assert found.total_loss == expected.total_loss


@pytest.mark.parametrize(
    "loss",
    [
        numba.cfunc("float64(float64)")(lambda x: x),
        ctypes.CFUNCTYPE(None, ctypes.c_int32, DOUBLES, ctypes.c_int64, DOUBLES, ctypes.c_void_p)(
            print
        ),
        ctypes.CDLL(None).abs,
        FFI.callback("void(int64_t, float *, int64_t, double *, void *)")(print),
        FFI.new("double *"),
        LowLevelCallable(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(abs)),
    ],
)
def test_a_wrong_signature_is_refused(loss):
    with pytest.raises(TypeError, match="must have the signature"):
        bco.run(learner(), loss, 1)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"loss": CTYPES_LOSS()}, ValueError, "null pointer"),
        ({"loss": 3}, TypeError, "loss must be a function"),
        ({"loss": lambda t, x: None}, TypeError, "one real number, not NoneType"),
        ({"loss": lambda t, x: x}, TypeError, r"shape \(2,\)"),
        ({"learner": "BGD"}, TypeError, "must be a learner"),
        ({"rounds": -1}, ValueError, "rounds"),
        ({"best": [0]}, ValueError, "best must have shape"),
        ({"data": TARGET}, TypeError, "for native functions"),
        ({"trace": "all"}, ValueError, "trace must be"),
        ({"trace": "full", "rounds": FOREVER}, ValueError, "trace would exceed"),
    ],
)
def test_bad_arguments_name_their_cause(options, error, message):
    with pytest.raises(error, match=message):
        bco.run(**{"learner": learner(), "loss": python_loss, "rounds": 5} | options)


@pytest.mark.parametrize("wrap", [lambda function: function, LowLevelCallable])
def test_a_native_loss_that_needs_the_gil_is_refused(wrap):
    loss = ctypes.PyDLL(None)["PyErr_Clear"]
    loss.restype, loss.argtypes = None, CTYPES_LOSS._argtypes_
    with pytest.raises(TypeError, match=r"without the GIL.*PyDLL"):
        bco.run(learner(), wrap(loss), 1)


def test_a_native_loss_that_writes_nothing_has_failed():
    silent = numba.cfunc(SIGNATURE)(lambda t, x, n, out, data: None)
    with pytest.warns(RuntimeWarning, match="every loss was NaN"):
        result = bco.run(learner(), silent, 10)
    assert (result.failed, result.total_loss, result.success) == (10, 0, False)


def test_a_native_loss_gives_ogd_its_gradient():
    @numba.cfunc(SIGNATURE)
    def bowl(t, x, n, out, data):
        out[0], out[1], out[2] = (x[0] - 0.5) ** 2 + x[1] ** 2, 2 * (x[0] - 0.5), 2 * x[1]

    ogd = bco.OGD(bco.Ball([0, 0.5], 1), horizon=10_000, gradient_bound=4)
    np.testing.assert_allclose(bco.run(ogd, bowl, 10_000).x, [0.5, 0], atol=1e-6)


def test_sums_and_the_thinned_trace_agree_with_the_full_one():
    def loss(t, x):
        return np.nan if t % 20 == 3 else python_loss(t, x) + 0.1

    full, thin = (bco.run(learner(), loss, 5_000, best=TARGET, trace=t) for t in ("full", 100))
    assert (full.rounds, full.failed, full.success, len(full.trace)) == (5_000, 250, True, 5_000)
    np.testing.assert_allclose(full.trace.total_loss, np.nancumsum(full.trace.loss))
    np.testing.assert_allclose(full.trace.regret, np.nancumsum(full.trace.loss - 0.1))
    assert (thin.total_loss, thin.regret) == (full.trace.total_loss[-1], full.trace.regret[-1])
    assert 80 < len(thin.trace) <= 100
    assert thin.trace.t[[0, -1]].tolist() == [0, 4_999]
    np.testing.assert_array_equal(thin.trace.x, full.trace.x[thin.trace.t])
    assert bco.run(learner(), loss, 2).regret is None
    assert len(bco.run(learner(), loss, 0).trace) == 0


def test_memory_does_not_grow_with_the_rounds():
    peaks = []
    for rounds in (10**4, 10**7):
        tracemalloc.start()
        bco.run(learner(), distance, rounds, data=TARGET)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 50_000


def test_a_callback_sees_progress_and_can_stop_the_run():
    seen = []

    def callback(so_far):
        seen.append(so_far.rounds)
        return so_far.rounds >= 30

    result = bco.run(
        learner(), distance, FOREVER, data=TARGET, callback=callback, callback_every=10
    )
    assert (seen, result.rounds) == ([10, 20, 30], 30)
    np.testing.assert_array_equal(result.x, bco.run(learner(), python_loss, 30).x)


def test_after_an_exception_the_learner_keeps_what_it_learnt():
    hurt = learner()
    with pytest.raises(ZeroDivisionError):
        bco.run(hurt, lambda t, x: python_loss(t, x) + 0 / (t - 40), 100)
    assert (hurt.rounds, hurt.open_asks) == (40, 0)
    np.testing.assert_array_equal(hurt.recommend(), bco.run(learner(), python_loss, 40).x)
    assert bco.run(hurt, python_loss, 5).rounds == 5


@pytest.mark.parametrize("loss", [distance, CTYPES_LOSS(through_pointers)])
def test_ctrl_c_stops_a_native_run(interruptible, loss):
    interrupted = learner()
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        bco.run(interrupted, loss, 10**9, data=TARGET)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    replay = bco.run(learner(), distance, interrupted.rounds, data=TARGET)
    np.testing.assert_array_equal(interrupted.recommend(), replay.x)
    assert interrupted.domain.contains(interrupted.ask())


def test_a_native_loss_runs_without_the_gil():
    holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))

    @numba.cfunc(SIGNATURE)
    def loss(t, x, n, out, data):
        out[0] = 1 - holds_gil()

    assert bco.run(learner(), loss, 50).total_loss == 50


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_run_shows_a_bar_on_a_terminal_only(monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(driver, "BAR_DELAY", -1)
    bco.run(learner(), python_loss, 100)
    assert ("rounds/s" in screen.getvalue()) == terminal


def test_the_demo_learns_and_stays_under_its_bound():
    command = [sys.executable, "-m", "bcofast", "demo", "--rounds", "100000"]
    lines = subprocess.check_output(command, text=True).replace(",", "").splitlines()
    default, bgd, idle = (line.split("]")[1].split() for line in lines[-3:])
    assert 0 < float(default[0]) < float(bgd[0]) < min(float(idle[0]) / 2, float(bgd[1]))
    assert float(default[2]) > 0
