"""Runs several programs at once, and leaves none of them behind."""

import contextlib
import math
import os
import selectors
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from typing import Self

from bcofast.cli.common import Stop

TAIL = 65_536  # bytes kept from the end of each stream, unless more is asked for
GRACE = 1.0  # seconds for a program's processes to finish its output, or to obey SIGTERM
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Interrupted(Exception):
    """One of `STOP_SIGNALS` arrived."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


class Run:
    """One program, in a session of its own, and the end of its output."""

    def __init__(self, words: Sequence[str], timeout: float, tail: int) -> None:
        self.words, self.tail = words, tail
        self.stdout, self.stderr = bytearray(), bytearray()
        self.timed_out = False
        self.seconds = math.nan  # from its start to its exit
        self._started = time.monotonic()
        self.deadline = self._started + timeout
        self._ending = False
        try:
            self.process = subprocess.Popen(
                words,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Stop(f"cannot start {words[0]!r}: {_why_not(words[0], error)}") from None
        assert self.process.stdout
        assert self.process.stderr
        self.pipes = {self.process.stdout: self.stdout, self.process.stderr: self.stderr}

    def has_exited(self) -> bool:
        if math.isnan(self.seconds) and self.process.poll() is not None:
            self.seconds = time.monotonic() - self._started
        return not math.isnan(self.seconds)

    def is_over(self) -> bool:
        exited, late = self.has_exited(), time.monotonic() >= self.deadline
        if exited and not self.pipes:
            return True
        if self._ending:
            return late
        if exited:
            self._begin_grace()  # a child, such as tee, may still be passing the output on
        elif late:
            self.timed_out = True
            self.terminate()
        return False

    def terminate(self) -> None:
        self._signal(signal.SIGTERM)
        self._begin_grace()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)
        self.process.wait()
        self.has_exited()

    def _begin_grace(self) -> None:
        self._ending, self.deadline = True, time.monotonic() + GRACE

    def _signal(self, number: int) -> None:
        for group in _groups_in(self.process.pid):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)


def _groups_in(session: int) -> set[int]:
    """GNU timeout, and a shell with job control, make new groups. Only /proc lists them."""
    groups = {session}
    with contextlib.suppress(OSError):
        for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if os.getsid(process) == session:
                    groups.add(os.getpgid(process))
    return groups


class Programs:
    """A context in which to start programs and wait for them. It needs the main thread.

    A signal only sets a flag, which `wait` turns into `Interrupted`. So it cannot come between
    starting a program and noting it, or cut a write short.
    """

    def __init__(self, timeout: float = math.inf, tail: int = TAIL) -> None:
        self._timeout, self._tail = timeout, tail
        self._runs: list[Run] = []
        self._ended: list[Run] = []
        self._stopped_by = 0

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._selector = stack.enter_context(selectors.DefaultSelector())
            alarm, button = map(stack.enter_context, socket.socketpair())
            button.setblocking(False)
            self._selector.register(alarm, selectors.EVENT_READ)
            stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(button.fileno()))
            # A signal that is ignored, as under nohup, stays so.
            heeded = [s for s in STOP_SIGNALS if signal.getsignal(s) != signal.SIG_IGN]
            for number in [signal.SIGCHLD, *heeded]:
                stack.callback(signal.signal, number, signal.signal(number, self._note))
            stack.callback(self._end_all)
            self._undo = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._undo.close()

    def start(self, words: Sequence[str]) -> Run:
        run = Run(words, self._timeout, self._tail)
        self._runs.append(run)
        for pipe in run.pipes:
            self._selector.register(pipe, selectors.EVENT_READ, run)
        return run

    def wait(self, wanted: Run | None = None) -> Run:
        """The next run to end, or else the one that is wanted."""
        # A run that ends along with a signal may have died of it, which says nothing of its trial.
        while not self._stopped_by:
            for run in self._ended:
                if wanted in (None, run):
                    self._ended.remove(run)
                    return run
            self._advance()
        raise Interrupted(self._stopped_by)

    def _note(self, number: int, frame: object) -> None:
        if number in STOP_SIGNALS:
            self._stopped_by = number
        for run in self._runs:  # so that a run's time leaves out the saving of another's result
            run.has_exited()

    def _advance(self) -> None:
        """Retires a run that is over, or else waits for output, a signal or a deadline."""
        for run in self._runs:
            if run.is_over():
                run.kill()
                self._read(0)
                for pipe in run.pipes:
                    self._selector.unregister(pipe)
                    pipe.close()
                self._runs.remove(run)
                self._ended.append(run)
                return
        soonest = min(run.deadline for run in self._runs)
        self._read(min(soonest - time.monotonic(), 3600))

    def _read(self, patience: float) -> None:
        for key, _ in self._selector.select(patience):
            data, run, pipe = os.read(key.fd, TAIL), key.data, key.fileobj
            if run and data:
                run.pipes[pipe] += data
                del run.pipes[pipe][: -run.tail]
            elif run:
                self._selector.unregister(pipe)
                del run.pipes[pipe]
                pipe.close()  # type: ignore[union-attr]

    def _end_all(self) -> None:
        for run in self._runs:
            run.terminate()
        while self._runs:
            self._advance()


def _why_not(program: str, error: Exception) -> str:
    reason = getattr(error, "strerror", None) or str(error)
    if not isinstance(error, FileNotFoundError):
        return reason
    if os.path.isfile(program):
        if os.sep in program:
            return "the interpreter on its #! line is missing, or that line ends in CRLF"
        return f"it is not on the PATH; write ./{program}"
    if " " in program:
        return f"{reason}; there is no shell, so do not quote the whole command"
    return reason
