"""`run` and `minimize`: the Python around the compiled loop."""

from __future__ import annotations

import math
import signal
import sys
import threading
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bcofast.adaptive import Optimizer
from bcofast.core.checks import count, flag, set_point
from bcofast.core.learner import Learner, PointLearner, checked_learner
from bcofast.core.native import native_addresses
from bcofast.running._contexts import context_blocks
from bcofast.running._loop import Loop, Oracle
from bcofast.running._signatures import asks_for_seed, takes_seed
from bcofast.running.result import Result, Trace
from bcofast.sets import Box, ConvexSet

if TYPE_CHECKING:
    from bcofast.core.checks import Seed
    from bcofast.core.learner import Context

LOSS_SIGNATURE = "void (int64_t, const double *, int64_t, double *, void *)"
TRACE_ROUNDS = 1_000
#: The default trace holds at most this many numbers, and any trace at most the second.
TRACE_NUMBERS, MAX_TRACE_NUMBERS = 1_000_000, 1_000_000_000
#: Seconds before a run counts as long, and shows its bar.
BAR_DELAY = 1.0


class Stage(NamedTuple):
    """The arguments of `run` that a problem supplies."""

    loss: Any
    contexts: Any = None
    best: ArrayLike | None = None


class Environment(ABC):
    """What `run` needs of a problem."""

    @abstractmethod
    def _stage(self, learner: Learner, rounds: int) -> Stage: ...


def run(
    learner: Learner,
    loss: Any,
    rounds: int,
    *,
    contexts: Context | Iterable[Context] | None = None,
    best: ArrayLike | None = None,
    data: Any = None,
    trace: int | Literal["full"] | None = None,
    callback: Callable[[Result], object] | None = None,
    callback_every: int | None = None,
    progress: bool | None = None,
    stop: threading.Event | None = None,
    tolerance: float | None = None,
) -> Result:
    """Play `rounds` rounds in the compiled loop, exactly as `ask` and `tell` would.

    After Ctrl-C, or an exception in the loss, the learner is usable and keeps what it learnt.

    Parameters
    ----------
    learner : Learner
    loss : callable or Problem
        A Python ``loss(t, x)``, where t counts this run's rounds from 0. Or a native
        ``void loss(int64_t t, const double *x, int64_t n, double *out, void *data)``, as a Numba
        ``cfunc``, a ctypes or cffi function, or a ``scipy.LowLevelCallable``; that runs without
        the GIL. For `OGD`, a Python loss returns (loss, gradient), and a native one writes the
        gradient after the loss. For a learner with limits, the measurements take the gradient's
        place. A seeded learner calls ``loss(t, x, seed=seed)``, or puts the seed in ``x[n]``.
        A problem of `bcofast.experiments` brings its own contexts and comparator.
    rounds : int
        For `TwoPointBGD` a round is two losses with the same t, and their mean counts.
    contexts : array_like, DataFrame, mapping of columns or iterable, optional
        For an `Optimizer` with a `context_size`, or a pseudo-1d learner, whose loss gets the played
        number as x. A table, or an array that may be memory-mapped, has a row for each round. A
        stream yields single contexts or blocks of rows, and is read only as the rounds need it.
        Labelled data is read by label.
    best : array_like, optional
        A fixed point, or a pseudo-1d learner's weights, to measure regret against. The loss is
        evaluated there in every round, with that round's seed.
    data : ndarray or ctypes pointer, optional
        Passed to a native loss.
    trace : int or "full", optional
        The most rounds to record; by default 1,000, and fewer past 1,000 dimensions. They are
        spread to suit both linear and logarithmic plots.
    callback : callable, optional
        Called with the `Result` so far. Returning true stops the run.
    callback_every : int, optional
        Rounds between calls; by default a thousandth of the run, from 1 to 100,000.
    progress : bool, optional
        Whether a run longer than a second shows a bar. By default it does on a terminal.
    stop : threading.Event, optional
        Another thread may set it to end the run early.
    tolerance : float, optional
        For an `Optimizer`: stop once its report's `remaining` is under this many units of loss.
    """
    from bcofast.reporting.snapshot import Snapshot
    from bcofast.reporting.stopping import StoppingRule

    checked_learner(learner)
    reporter = learner if isinstance(learner, Optimizer) else None
    rule = None if tolerance is None else StoppingRule(tolerance)
    if rule and reporter is None:
        raise TypeError(f"a tolerance needs an Optimizer, not {type(learner).__name__}")
    rounds = count(rounds, "rounds", least=0)
    if isinstance(loss, Environment):
        if contexts is not None:
            raise TypeError("a problem has its own contexts")
        loss, contexts, own_best = loss._stage(learner, rounds)
        best = own_best if best is None else best
    native = native_addresses(loss, LOSS_SIGNATURE, data)
    compared = best is not None or isinstance(loss, Oracle)
    if native is None and not (callable(loss) or isinstance(loss, Oracle)):
        raise TypeError(f"loss must be a function, not {type(loss).__name__}")
    if isinstance(loss, Oracle) and (learner.seeded or learner.measured_size):
        lack = "takes no seed" if learner.seeded else "measures nothing for the learner's limits"
        raise TypeError(f"a built-in problem {lack}; put your own loss in a CustomProblem")
    if learner.seeded and native is None and not takes_seed(loss, 2):
        raise TypeError("the learner is seeded, so the loss must take a seed: loss(t, x, seed)")
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function, not {type(callback).__name__}")
    if callback_every is None:
        callback_every = min(max(1, rounds // 1_000), 100_000)
    every = rounds if callback is None else count(callback_every, "callback_every")
    plays_point = isinstance(learner, PointLearner)
    marks = _trace_marks(rounds, trace, learner.domain.dim if plays_point else 1)
    blocks = context_blocks(contexts, learner, rounds)
    loop = Loop(learner, native or loss, blocks, best, marks)

    def result(is_final: bool, converged: bool = False) -> Result:
        rows = loop.records[: loop.recorded]
        regrets = rows[:, 2] if compared else None
        played = rows[:, 3:] if plays_point else rows[:, 3]
        kept = Trace(marks[: len(rows)], played, rows[:, 0], rows[:, 1], regrets)
        regret = loop.regret if compared else None
        if loop.uncompared and loop.uncompared == loop.t - loop.failed:
            regret = math.nan  # the comparator's loss was NaN every time
        totals = loop.t, loop.failed, loop.total_loss, regret
        # Only the end of the run warns of a limit that no point has kept.
        is_quiet = learner.measured_size and not is_final
        x = Learner.recommend(learner) if is_quiet else learner.recommend()
        snapshot = None if reporter is None else Snapshot(reporter)
        if snapshot and is_final:
            snapshot.keep()
        keeps_limits = reporter is None or _may_keep_limits(reporter, x)
        return Result(x, *totals, kept, learner.regret_bound, converged, snapshot, keeps_limits)

    converged = False
    with loop, _progress_bar(rounds, progress) as show, _interrupts(native is not None) as check:
        while loop.t < rounds and not (stop is not None and stop.is_set()):
            pause = min(rounds, (loop.t // every + 1) * every)
            loop.advance(min(pause, rule.due) if rule else pause)
            check()
            show(loop.t)
            if callback is not None and loop.t == pause and callback(result(False)):
                break
            if rule and reporter and (converged := rule.is_met(loop.t, reporter.report)):
                break
    if loop.t and loop.failed == loop.t:
        warnings.warn("every loss was NaN, so nothing was learnt", RuntimeWarning, stacklevel=2)
    return result(True, converged)


def minimize(
    fun: Any,
    domain: ConvexSet | None = None,
    *,
    rounds: int,
    x0: ArrayLike | None = None,
    limits: ArrayLike | None = None,
    max_step: ArrayLike | None = None,
    seeded: bool | None = None,
    tolerance: float | None = None,
    rng: Seed = None,
    **options: Any,
) -> Result:
    """Minimise a noisy function, in `rounds` evaluations.

    This is `run` with `Optimizer`. The answer is the result's `x`.

    Parameters
    ----------
    fun : callable
        ``fun(x)`` gives the loss: NaN if the measurement failed, and +inf if x is unacceptable.
        With limits it gives (loss, measured), or NaN or +inf alone. A native loss works too, as
        in `run`.
    domain : ConvexSet, optional
        The whole space by default.
    rounds : int
    x0 : array_like, optional
        Where to start; the set's centre by default. An unbounded domain needs it.
    limits : list of float, optional
        An upper bound on the mean of each measured quantity. For a lower bound, negate both.
    max_step : float or array_like, optional
        The most that each coordinate may change from one evaluation to the next.
    seeded : bool, optional
        Whether to call ``fun(x, seed=seed)``, and compare the points that share a seed. By
        default it does if `fun` has a parameter `seed`, whose default is absent or None.
    tolerance : float, optional
        Stop once more tuning is unlikely to gain this many units of loss. The result's
        `converged` says whether it did.
    rng : seed or Generator, optional
    **options
        Passed to `run`.
    """
    is_python = native_addresses(fun, LOSS_SIGNATURE) is None and callable(fun)
    if seeded is None:
        seeded = is_python and asks_for_seed(fun)
    elif flag(seeded, "seeded") and is_python and not takes_seed(fun, 1):
        raise TypeError("with seeded=True, the function must take a seed: fun(x, seed)")
    if domain is None:
        if x0 is None:
            raise ValueError("without a domain, minimize needs a start: give x0")
        domain = Box(-math.inf, np.full(len(set_point(x0, "x0")), math.inf))
    loss = fun
    if is_python:
        loss = (lambda t, x, seed: fun(x, seed=seed)) if seeded else (lambda t, x: fun(x))
    learner = Optimizer(domain, x0=x0, limits=limits, max_step=max_step, seeded=seeded, rng=rng)
    return run(learner, loss, rounds, tolerance=tolerance, **options)


def _may_keep_limits(learner: Optimizer, x: ArrayLike) -> bool:
    if not learner.measured_size:
        return True
    # The interval of a quantity that was never measured is NaN, which fails the comparison.
    return bool(np.all(learner.estimate_limits(x)[:, 1] <= learner.limits))


def _trace_marks(rounds: int, trace: int | str | None, dim: int) -> NDArray[np.int64]:
    """The rounds to record: half of them evenly spaced, and half geometrically."""
    if trace is None:
        size = max(2, min(TRACE_ROUNDS, TRACE_NUMBERS // dim))
    elif isinstance(trace, str):
        if trace != "full":
            raise ValueError(f'trace must be a number of rounds or "full", not {trace!r}')
        size = rounds
    else:
        size = count(trace, "trace", least=0)
    if min(size, rounds) * (dim + 4) > MAX_TRACE_NUMBERS:
        raise ValueError(f"the trace would exceed {MAX_TRACE_NUMBERS:,} numbers; ask for less")
    if size >= rounds:
        return np.arange(rounds)
    even = np.linspace(rounds, 0, size - size // 2, endpoint=False)
    ends = np.concatenate([even, np.geomspace(1, rounds, size // 2)])
    return np.array(np.unique(ends.round().astype(np.int64).clip(1, rounds)) - 1, np.int64)


@contextmanager
def _progress_bar(rounds: int, wanted: bool | None) -> Iterator[Callable[[int], None]]:
    if wanted is None:
        wanted = sys.stderr is not None and sys.stderr.isatty()
    due, bar = time.monotonic() + BAR_DELAY, None

    def show(done: int) -> None:
        nonlocal bar
        if bar is not None:
            bar.update(done - bar.n)
        elif wanted and time.monotonic() > due:
            from tqdm import tqdm

            bar = tqdm(total=rounds, initial=done, unit=" rounds", unit_scale=True, leave=False)
            cleanup.callback(bar.close)

    with ExitStack() as cleanup:
        yield show


@contextmanager
def _interrupts(native: bool) -> Iterator[Callable[[], None]]:
    """Yields a check for Ctrl-C that a native loss cannot swallow.

    A ctypes or cffi callback into Python would print the KeyboardInterrupt and carry on.
    """
    pressed = False

    def note(number: int, frame: FrameType | None) -> None:
        nonlocal pressed
        pressed = True

    def check() -> None:
        if pressed:
            raise KeyboardInterrupt

    with ExitStack() as cleanup:
        in_main = threading.current_thread() is threading.main_thread()
        if native and in_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            cleanup.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, note))
        yield check
    check()
