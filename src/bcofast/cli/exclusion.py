"""Keeps a second `bcofast tune` away from the files of a running one. It needs POSIX."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def lock(file: BinaryIO, subject: Path) -> None:
    """Holds the file until it is closed, or the process dies."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise _in_use(subject) from None


@contextlib.contextmanager
def held(state: Path) -> Iterator[None]:
    """It lasts for the whole run, and is not the lock with which processes take turns."""
    path = Path(f"{state.resolve()}.lock")
    with path.open("ab") as file:
        lock(file, state)
        if not os.fstat(file.fileno()).st_nlink:  # its holder removed it after it was opened
            raise _in_use(state)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _in_use(path: Path) -> ValueError:
    return ValueError(f"{path} is in use by another running command")
