"""A sweep's finished runs, a JSON line for each, keyed by a digest of all that decides the run."""

import functools
import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from bcofast._version import __version__
from bcofast.experiments.problem import Problem
from bcofast.sets import ConvexSet, CustomSet

HEADER = b'{"format": "bcofast sweep", "version": 1}\n'


class Checkpoint:
    """`file` is open as "a+b"."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.found: dict[str, dict[str, Any]] = {}
        file.seek(0)
        last = file.readline(len(HEADER))
        if not HEADER.startswith(last):
            raise ValueError(f"{file.name} is not a sweep's checkpoint, or is from a newer release")
        if last != HEADER:
            self._append(HEADER[len(last) :])
            return
        for last in file:
            with suppress(ValueError, KeyError, TypeError):  # a kill can tear a line
                outcome = json.loads(last)
                self.found[outcome.pop("key")] = outcome
        if not last.endswith(b"\n"):
            self._append(b"\n")

    def add(self, key: str, outcome: dict[str, Any]) -> None:
        self._append(json.dumps({"key": key, **outcome}).encode() + b"\n")

    def _append(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()


def digest(thing: Any) -> tuple[str, bool]:
    """The same in any process, for a learner's recipe or a problem that is built the same way.

    Also gives whether that is the whole of it. What the user's own code does cannot be seen.
    """
    found, parts = hashlib.sha256(__version__.encode()), list(_parts(thing))
    for part in parts:
        found.update((part or b"") + b"\0")
    return found.hexdigest()[:24], None not in parts


def _parts(thing: Any) -> Iterator[bytes | None]:
    kind = thing if isinstance(thing, type) else type(thing)
    yield kind.__name__.encode()
    within: list[Any] = []
    if isinstance(thing, np.ndarray) and thing.dtype != object:
        yield str(thing.shape).encode() + thing.tobytes()
    elif isinstance(thing, str | int | float | np.generic | None):
        yield repr(thing).encode()
    elif isinstance(thing, list | tuple):
        within = list(thing)
    elif isinstance(thing, dict):
        within = [each for pair in thing.items() if pair[0] != "_bests" for each in pair]
    elif isinstance(thing, functools.partial):
        within = [thing.func, thing.args, thing.keywords]
    elif not kind.__module__.startswith("bcofast.") or isinstance(thing, CustomSet):
        yield None
    elif isinstance(thing, ConvexSet):
        within = [thing.center, thing.inner_radius, thing.outer_radius, thing.sample(2, rng=0)]
    elif isinstance(thing, Problem):
        within = [vars(thing)]
    elif thing is not kind:
        yield None
    for each in within:
        yield from _parts(each)
