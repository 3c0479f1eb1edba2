"""Runs several programs at once, and leaves none of them behind."""

from __future__ import annotations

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

TAIL = 65_536  # bytes kept from the end of each stream
GRACE = 1.0  # seconds for a process group to finish its output, or to obey SIGTERM
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Interrupted(Exception):
    """One of `STOP_SIGNALS` arrived."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


class Run:
    """One program, in a process group of its own, and the end of its output."""

    def __init__(self, words: Sequence[str], timeout: float) -> None:
        self.words = words
        self.stdout, self.stderr = bytearray(), bytearray()
        self.timed_out = False
        self.deadline = time.monotonic() + timeout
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

    def is_over(self) -> bool:
        exited, late = self.process.poll() is not None, time.monotonic() >= self.deadline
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

    def _begin_grace(self) -> None:
        self._ending, self.deadline = True, time.monotonic() + GRACE

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)


class Programs:
    """A context in which to start programs and wait for them. It needs the main thread.

    A signal only sets a flag, which `wait` turns into `Interrupted`. So it cannot come between
    starting a program and noting it, or cut a write short.
    """

    def __init__(self, timeout: float = math.inf) -> None:
        self._timeout = timeout
        self._runs: list[Run] = []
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
        run = Run(words, self._timeout)
        self._runs.append(run)
        for pipe in run.pipes:
            self._selector.register(pipe, selectors.EVENT_READ, run)
        return run

    def wait(self) -> Run:
        """The next run to end."""
        run = None
        while run is None and not self._stopped_by:
            run = self._advance()
        # A run that ends along with a signal may have died of it, which says nothing of its trial.
        if run is None or self._stopped_by:
            raise Interrupted(self._stopped_by)
        return run

    def _note(self, number: int, frame: object) -> None:
        if number in STOP_SIGNALS:
            self._stopped_by = number

    def _advance(self) -> Run | None:
        """Retires a run that is over, or else waits for output, a signal or a deadline."""
        for run in self._runs:
            if run.is_over():
                run.kill()
                self._read(0)
                for pipe in run.pipes:
                    self._selector.unregister(pipe)
                    pipe.close()
                self._runs.remove(run)
                return run
        soonest = min(run.deadline for run in self._runs)
        self._read(min(soonest - time.monotonic(), 3600))
        return None

    def _read(self, patience: float) -> None:
        for key, _ in self._selector.select(patience):
            data, run, pipe = os.read(key.fd, TAIL), key.data, key.fileobj
            if run and data:
                run.pipes[pipe] += data
                del run.pipes[pipe][:-TAIL]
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
