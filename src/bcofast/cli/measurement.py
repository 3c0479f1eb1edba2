"""Reads the loss from a finished program."""

from __future__ import annotations

import math
import shlex
import signal
import textwrap

from bcofast.cli.programs import TAIL, Run


def measure(run: Run, maximize: bool) -> tuple[float, str]:
    """The loss and no text, or else NaN and what went wrong."""
    status = run.process.returncode
    if run.timed_out:
        return math.nan, "timed out"
    if status < 0:
        return math.nan, f"killed by signal {-status} ({signal.strsignal(-status)})"
    if status > 0:
        return math.nan, f"exit status {status}"
    lines = _lines(run.stdout)
    if len(run.stdout) == TAIL:
        del lines[:1]  # it may have lost its beginning
        if not lines:
            return math.nan, "the last line of output is too long to be a number"
    if not lines:
        return math.nan, "nothing on standard output, whose last line must be the loss"
    try:
        loss = float(lines[-1])
    except ValueError:
        return math.nan, f"the last line of output must be one number, not {lines[-1][:80]!r}"
    if math.isnan(loss):
        return loss, "the program printed nan"
    if loss == (math.inf if maximize else -math.inf):
        return math.nan, f"the program printed {loss}; an unacceptable point is {-loss}"
    return loss, ""


def describe(run: Run) -> str:
    """The command and the end of its output, for the person who has to mend it."""
    parts = [f"command: {shlex.join(run.words)}"]
    for name, stream, count in [("stdout", run.stdout, 5), ("stderr", run.stderr, 30)]:
        if lines := _lines(stream)[-count:]:
            parts += [f"{name}:", textwrap.indent("\n".join(lines)[-4000:], "  ")]
    return textwrap.indent("\n".join(parts), "  ")


def _lines(stream: bytearray) -> list[str]:
    return stream.decode("utf-8-sig", errors="replace").rstrip().splitlines()
