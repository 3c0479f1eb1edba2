"""Reads the loss, the other measurements or a context from a finished program."""

import contextlib
import math
import shlex
import signal
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from bcofast.cli.programs import Run
from bcofast.cli.sources import NotFoundError, Output, Source, json_documents, plain_text

SEARCH_SECONDS = 2.0  # of processor time to find one number; a regex can backtrack for ever
SEARCHED_BYTES = 2**22  # of each stream, when the spec has a [measure] table


class Outcome(NamedTuple):
    """A number that is missing is NaN, and `failure` says why."""

    loss: float
    measured: dict[str, float]
    failure: str


def measure(run: Run, sources: Mapping[str, Source], maximize: bool) -> Outcome:
    numbers = dict.fromkeys(["loss", *sources], math.nan)
    if fault := _exit_fault(run):
        return Outcome(numbers.pop("loss"), numbers, fault)
    output, faults = _output(run), {}
    for name in numbers:
        try:
            with _time_limit():
                numbers[name] = sources.get(name, Source()).find(output)
        except NotFoundError as error:
            faults[name] = f"{name}: {error}" if name in sources else str(error)
    loss = numbers.pop("loss")
    if math.isnan(loss):
        return Outcome(loss, numbers, faults.get("loss", "the program printed nan"))
    if loss == (math.inf if maximize else -math.inf):
        fault = f"the program printed {loss}; an unacceptable point is {-loss}"
        return Outcome(math.nan, numbers, fault)
    if faults and math.isfinite(loss):  # or else a wrong pattern would leave a limit unenforced
        return Outcome(math.nan, numbers, "; ".join(faults.values()))
    return Outcome(loss, numbers, "")


def context_from(run: Run) -> dict[str, Any]:
    """The last JSON object that the program printed."""
    if fault := _exit_fault(run):
        raise NotFoundError(fault)
    with _time_limit():
        found = [each for each in json_documents(_output(run).stdout) if isinstance(each, dict)]
    if not found:
        raise NotFoundError('it must print a JSON object, such as {"load": 830}')
    return found[-1]


def describe(run: Run) -> str:
    """The command and the end of its output, for the person who has to mend it."""
    parts = [f"command: {shlex.join(run.words)}"]
    for name, stream, count in [("stdout", run.stdout, 5), ("stderr", run.stderr, 30)]:
        if lines := plain_text(stream).rstrip().splitlines()[-count:]:
            parts += [f"{name}:", textwrap.indent("\n".join(lines)[-4000:], "  ")]
    return textwrap.indent("\n".join(parts), "  ")


def _exit_fault(run: Run) -> str:
    status = run.process.returncode
    if run.timed_out:
        return "timed out"
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exit status {status}" if status else ""


def _output(run: Run) -> Output:
    def text(stream: bytearray) -> str:
        whole = plain_text(stream)
        # The first line of a full buffer may have lost its beginning.
        return whole if len(stream) < run.tail else "".join(whole.splitlines(keepends=True)[1:])

    return Output(text(run.stdout), text(run.stderr), run.seconds, len(run.stdout) == run.tail)


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    def give_up(number: int, frame: object) -> None:
        raise NotFoundError(f"searching the output took over {SEARCH_SECONDS:g} s")

    previous = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, SEARCH_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
