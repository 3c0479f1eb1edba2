"""A sweep's finished runs, a JSON line for each, keyed by a digest of all that decides the run."""

from __future__ import annotations

import functools
import hashlib
import json
import types
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np

from bcofast._version import __version__
from bcofast.sets import ConvexSet

HEADER = b'{"format": "bcofast sweep", "version": 1}\n'
#: An object's parts are followed this deep, which also ends any cycle.
DEPTH = 6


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


def digest(thing: Any) -> str:
    """The same in any process, for a learner's recipe or a problem that is built the same way."""
    found = hashlib.sha256(__version__.encode())
    for part in _parts(thing, DEPTH):
        found.update(part + b"\0")
    return found.hexdigest()[:24]


def _parts(thing: Any, depth: int) -> Iterator[bytes]:
    yield type(thing).__name__.encode()
    within: list[Any] = []
    if isinstance(thing, np.ndarray):
        yield str(thing.shape).encode() + thing.tobytes()
    elif isinstance(thing, str | bytes | int | float | np.generic | type | None):
        yield repr(thing).encode()
    elif isinstance(thing, list | tuple):
        within = list(thing)
    elif isinstance(thing, dict):
        within = [each for pair in thing.items() if pair[0] != "_bests" for each in pair]
    elif isinstance(thing, ConvexSet):
        within = [thing.center, thing.inner_radius, thing.outer_radius, thing.sample(2, rng=0)]
    elif isinstance(thing, functools.partial):
        within = [thing.func, thing.args, thing.keywords]
    elif isinstance(thing, types.CodeType):
        within = [thing.co_code, *thing.co_consts, thing.co_names]
    elif isinstance(thing, types.FunctionType):
        within = [thing.__code__, thing.__defaults__, thing.__kwdefaults__]
        within += [cell.cell_contents for cell in thing.__closure__ or ()]
        within += [thing.__globals__.get(name) for name in thing.__code__.co_names]
    elif not isinstance(thing, types.ModuleType):
        # Numba's wrappers keep their Python function.
        within = [getattr(thing, "__wrapped__", None) or getattr(thing, "__dict__", None)]
    for each in within if depth else ():
        yield from _parts(each, depth - 1)
