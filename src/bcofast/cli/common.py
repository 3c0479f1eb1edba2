"""What the subcommands share."""

import argparse
import contextlib
import ctypes
import datetime
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]


class Stop(Exception):
    """Ends a command whose input was sound, with a message and an exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


def add_command(
    commands: Commands,
    name: str,
    run: Callable[[argparse.Namespace], Iterable[str]],
    summary: str,
    **texts: str,
) -> argparse.ArgumentParser:
    """A subcommand on a spec and its state. Standard output gets only the lines of `run`."""

    def run_and_print(options: argparse.Namespace) -> None:
        with _output_diverted():
            lines = list(run(options))
        for line in lines:
            encoding = sys.stdout.encoding or "utf-8"  # under cron it may be ASCII
            print(line.encode(encoding, "backslashreplace").decode(encoding))

    texts.setdefault("description", f"{summary[0].upper()}{summary[1:]}.")
    parser = commands.add_parser(name, help=summary, **texts)  # type: ignore[arg-type]
    add = parser.add_argument
    add("spec", type=Path, metavar="SPEC", help="a TOML file that says what to tune")
    add("--state", type=Path, metavar="FILE", help="the saved run (default: beside the spec)")
    parser.set_defaults(run=run_and_print)
    return parser


def add_pairs(parser: argparse.ArgumentParser, option: str, meaning: str) -> None:
    text = f"{meaning}; repeat it for each name"
    parser.add_argument(option, action="append", default=[], metavar="NAME=VALUE", help=text)


@contextlib.contextmanager
def _output_diverted() -> Iterator[None]:
    """Sends standard output to standard error, even that of compiled libraries such as HiGHS."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)
        os.dup2(original, 1)
        os.close(original)


def say(message: str) -> None:
    """Speaks to the person. Standard output is kept for results."""
    print(message, file=sys.stderr)


def as_text(value: object) -> str:
    """A parameter's value, as a program and the log get it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def at_least(least: int) -> Callable[[str], int]:
    """An argparse type for whole numbers."""

    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
        return int(text)

    return integer


def above_zero(text: str) -> float:
    """An argparse type."""
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def check_keys(keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise ValueError(f"unknown key {key!r}; the keys here are {', '.join(known)}")


def check_writable(file: Path) -> None:
    if not file.parent.is_dir():
        raise ValueError(f"cannot write {file}: there is no folder {file.parent}")
    if file.exists() and not file.is_file():
        raise ValueError(f"cannot write {file}: it is not a regular file")


def iso_time(seconds: float) -> str:
    moment = datetime.datetime.fromtimestamp(seconds, datetime.UTC)
    return moment.isoformat(timespec="milliseconds")


def unlike(column: str, names: Collection[str]) -> str:
    """A name for one of the command's own columns, which gives way to the user's names."""
    return unlike(column + "_", names) if column in names else column
