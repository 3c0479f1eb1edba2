"""Finds the state file, and lets processes take turns at it.

A turn is lock, load, change, save, unlock. The save is atomic, and the lock dies with its process,
so a kill leaves the whole of a change or none of it. A result is shown only after its save.
"""

import argparse
import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from bcofast.cli.common import check_writable
from bcofast.cli.spec import Spec, read_spec
from bcofast.cli.state import Notes, State, announce
from bcofast.storage.archive import DIGEST_SIZE

POLL_SECONDS = 0.01


class Store:
    """One spec's state file. It is loaded again only if another process has saved it since."""

    def __init__(self, spec: Spec, path: Path) -> None:
        self.spec, self.path = spec, path
        self._kept: tuple[bytes, State] | None = None

    def _lock(self) -> contextlib.AbstractContextManager[object]:
        """Each save replaces the state file, so the lock is on a file beside it."""
        from filelock import FileLock

        path = self.path.resolve()
        return FileLock(path.with_name(f".{path.name}.turn")).acquire(poll_interval=POLL_SECONDS)

    def _checksum(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - DIGEST_SIZE, 0))
                return file.read() or b"empty"
        except FileNotFoundError:
            return b""

    def _current(self) -> State:
        checksum = self._checksum()
        if self._kept is None or self._kept[0] != checksum:
            if checksum:
                self._kept = checksum, State.load(self.path, self.spec)
            else:
                self._kept = checksum, State(self.spec.tuner(), Notes(), {})
        return self._kept[1]

    def read(self) -> State:
        """The state, or a new one. Only Windows needs the lock: it cannot replace an open file."""
        with self._lock() if os.name == "nt" else contextlib.nullcontext():
            return self._current()

    @contextlib.contextmanager
    def turn(self) -> Iterator[State]:
        """The state, which is saved afterwards unless there is an error."""
        with self._lock():
            state, self._kept = self._current(), None
            yield state
            state.save(self.path)
            self._kept = self._checksum(), state

    @contextlib.contextmanager
    def shared_turn(self) -> Iterator[State]:
        """A turn for a subcommand other than `tune`, on a state that follows the spec."""
        check_writable(self.path)
        with self.turn() as state:
            changes = state.follow(self.spec, self.path)
            state.notes.is_shared = True
            yield state
        announce(changes, self.spec)

    def remove_if_empty(self) -> bool:
        """Deletes a state in which there are only failed rounds of `tune`."""
        with self._lock():
            state = self._current()
            if state.notes.is_shared or state.tuner.failed < state.tuner.rounds:
                return False
            self.path.resolve().unlink(missing_ok=True)
        return True


def open_store(options: argparse.Namespace, must_exist: bool) -> Store:
    """For a subcommand that has no program by which to tell one run from another."""
    spec = read_spec(options.spec)
    path = options.state or _only_run(spec.path)
    if must_exist and not path.exists():
        raise ValueError(f"there is no run in {path}; `bcofast ask`, `add` or `tune` begins one")
    return Store(spec, path)


def _shared_path(spec: Path) -> Path:
    return spec.with_name(f"{spec.stem}.state")


def _only_run(spec: Path) -> Path:
    if (shared := _shared_path(spec)).exists():
        return shared
    pattern = re.compile(rf"{re.escape(spec.stem)}\.[0-9a-f]{{8}}\.state")
    runs = sorted(path for path in spec.parent.iterdir() if pattern.fullmatch(path.name))
    if len(runs) > 1:
        raise ValueError(
            f"{spec} has several runs; choose one with --state: {', '.join(map(str, runs))}"
        )
    return runs[0] if runs else shared


def digest_of(program: Sequence[str], seed: int | None) -> str:
    return hashlib.sha256(json.dumps([program, seed]).encode()).hexdigest()[:8]


def store_for_command(spec: Spec, digest: str) -> Store:
    """Another command or seed is another run, and must not be handed this one's answer.

    A run that `ask` or `add` began goes to the first command that `tune` is given.
    """
    own = Store(spec, spec.path.with_name(f"{spec.path.stem}.{digest}.state"))
    shared = Store(spec, _shared_path(spec.path))
    if not own.path.exists() and shared.path.is_file():
        with contextlib.suppress(ValueError):  # the name may be that of some other file
            notes = shared.read().notes
            if notes.is_shared and notes.command in ("", digest):
                return shared
    return own
