"""What the subcommands share."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable
from typing import TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


class Stop(Exception):
    """Ends a command whose input was sound, with a message and an exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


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
