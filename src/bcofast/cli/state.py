"""The state file: its name, its lock, and whether it fits the spec."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import bcofast as bco


def default_path(spec: Path, program: Sequence[str], seed: int | None) -> Path:
    """Another command or seed is another run, and must not be handed this one's answer."""
    digest = hashlib.sha256(json.dumps([program, seed]).encode()).hexdigest()
    return spec.with_name(f"{spec.stem}.{digest[:8]}.state")


def lock(file: BinaryIO, subject: Path) -> None:
    """Holds the file until it is closed, or the process dies."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise _in_use(subject) from None


@contextlib.contextmanager
def held(state: Path) -> Iterator[None]:
    """Each save replaces the state file, so the lock is on a file beside it."""
    path = Path(f"{state.resolve()}.lock")
    with path.open("ab") as file:
        lock(file, state)
        if not os.fstat(file.fileno()).st_nlink:  # its holder removed it after it was opened
            raise _in_use(state)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def resume(state: Path, fresh: bco.Tuner) -> bco.Tuner:
    """The saved tuner, if it tunes what `fresh` does."""
    advice = "To start afresh, delete it or give another --state"
    try:
        saved = bco.load(state)
    except ValueError as error:
        raise ValueError(f"{error}. To start afresh, give another --state") from None
    if not isinstance(saved, bco.Tuner):
        raise ValueError(f"{state} holds a learner that is not a Tuner. {advice}")
    old, new = saved.parameters, fresh.parameters
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    changed += [
        key for key in ("constraints", "maximize") if getattr(saved, key) != getattr(fresh, key)
    ]
    if changed:
        raise ValueError(f"{state} is from a spec that differs in {', '.join(changed)}. {advice}")
    return saved


def _in_use(path: Path) -> ValueError:
    return ValueError(f"{path} is in use by another running command")
