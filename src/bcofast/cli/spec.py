"""Reads the TOML file that describes what to tune."""

import contextlib
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bcofast as bco
from bcofast.cli.common import check_keys
from bcofast.cli.sources import Source, read_source
from bcofast.core.checks import count, flag
from bcofast.tuning._limits import Limits
from bcofast.tuning.parameters import Parameter, from_description

# Those of the first release. A fixed parameter may have the name of any other.
OLD_SETTINGS = ("parameters", "constraints", "maximize")
SETTINGS = (*OLD_SETTINGS, "limits", "context", "seeded", "history", "rng", "measure")
LISTS = {"constraints": "a + b <= 100", "limits": "p99 <= 250", "context": "load"}
# For each type: the keys that it needs, and those that it may have.
TYPES = {
    "real": (["low", "high"], ["log", "step", "start", "max_step", "when"]),
    "integer": (["low", "high"], ["log", "step", "start", "max_step", "when"]),
    "ordered": (["values"], ["start", "max_step", "when"]),
    "choice": (["values"], ["start", "when"]),
}


@dataclass
class Spec:
    """The arguments of a `Tuner`, and where `tune` finds each number.

    Reading one builds no tuner, since that may take linear programs, and most calls load one.
    """

    path: Path
    parameters: dict[str, Any]
    constraints: tuple[str, ...]
    limits: tuple[str, ...]
    context: tuple[str, ...]
    maximize: bool
    seeded: bool | None  # None leaves it to the saved run, or to {seed} in the command
    history: bool
    rng: int | None
    measure: dict[str, Source]

    def tuner(self) -> bco.Tuner:
        with faults_named(self.path):
            return bco.Tuner(
                self.parameters,
                constraints=self.constraints,
                limits=self.limits,
                context=self.context,
                maximize=self.maximize,
                seeded=bool(self.seeded),
                history=self.history,
                rng=self.rng,
            )

    def describes(self, tuner: bco.Tuner) -> bool:
        """Whether the tuner needs no revision. Order does not matter."""
        return (
            dict(tuner.parameters) == self.parameters
            and set(tuner.constraints) == set(self.constraints)
            and set(tuner.limits) == set(self.limits)
        )

    @property
    def conditions(self) -> dict[str, str]:
        """The `when` of each parameter that has one."""
        return {
            name: each.when
            for name, each in self.parameters.items()
            if isinstance(each, Parameter) and each.when
        }

    def limited(self) -> tuple[str, ...]:
        """The names of the measurements that the limits bound."""
        with faults_named(self.path):
            return Limits(self.limits, self.parameters, self.context).names


@contextlib.contextmanager
def faults_named(place: object) -> Iterator[None]:
    """Turns the library's refusals into a ValueError that says where the fault lies."""
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{place}: {error}") from None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_spec(path: Path) -> Spec:
    """A fault raises a ValueError that names the file and the place."""
    try:
        text = read_text(path)
    except ValueError:
        if path.suffix != ".state":
            raise
        raise ValueError(f"{path} is not a spec; give the TOML file, and --state {path}") from None
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise ValueError(f"{path} is nested too deeply") from None
    except tomllib.TOMLDecodeError as error:
        # The line's repr shows what an editor hides, such as a non-breaking space.
        place = re.search(r"at line (\d+)", str(error))
        line = ": " + repr(text.split("\n")[int(place[1]) - 1][:200]) if place else ""
        raise ValueError(f"{path} is not valid TOML: {error}{line}") from None
    with faults_named(path):
        return _spec(path, table)


def _spec(path: Path, table: dict[str, Any]) -> Spec:
    check_keys(table, SETTINGS)
    entries, sources = table.get("parameters"), table.get("measure", {})
    if not entries or not isinstance(entries, dict):
        raise ValueError("it needs a [parameters] table with at least one parameter")
    if not isinstance(sources, dict):
        raise ValueError("measure must be a table, which begins with the line [measure]")
    spec = Spec(
        path,
        parameters={},
        constraints=_texts(table, "constraints"),
        limits=_texts(table, "limits"),
        context=_texts(table, "context"),
        maximize=flag(table.get("maximize", False), "maximize"),
        seeded=flag(table["seeded"], "seeded") if "seeded" in table else None,
        # A history has a column of that name, which release 0.1.0 left to the user.
        history=flag(table.get("history", "ticket" not in entries), "history"),
        rng=count(table["rng"], "rng", least=0) if "rng" in table else None,
        measure={},
    )
    for name, entry in entries.items():
        with faults_named(f"parameter {name!r}"):
            spec.parameters[name] = _parameter(name, entry)
    for name, entry in sources.items():
        with faults_named(f"[measure] {name!r}"):
            if name in spec.parameters or name in spec.context:
                raise ValueError("a parameter or a feature of the context has that name too")
            spec.measure[name] = read_source(entry)
    return spec


def _texts(table: dict[str, Any], key: str) -> tuple[str, ...]:
    texts = table.get(key, [])
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise ValueError(f'{key} must be a list of strings, such as ["{LISTS[key]}"]')
    return tuple(texts)


def _parameter(name: str, entry: Any) -> Any:
    if name == "loss":
        raise ValueError("that name is kept for the measurement; choose another")
    if not isinstance(entry, dict):
        # TOML puts a line into the table above it, where a setting would pass for a fixed value.
        if name in OLD_SETTINGS or (name in SETTINGS and isinstance(entry, list)):
            raise ValueError("this setting belongs at the top of the file, above [parameters]")
        if isinstance(entry, list):
            raise ValueError(
                'a bare list is ambiguous; write { type = "choice", values = [...] }, '
                '{ type = "ordered", values = [...] } or { type = "real", low = ..., high = ... }'
            )
        return entry
    kind = entry.get("type")
    if kind is None and any(isinstance(value, dict) for value in entry.values()):
        raise ValueError("it has no type; a name with a dot in it needs quotes")
    if not isinstance(kind, str) or kind not in TYPES:
        found = "it has no type" if kind is None else f"unknown type {kind!r}"
        raise ValueError(f"{found}; the types are {', '.join(TYPES)}")
    needed, optional = TYPES[kind]
    check_keys(entry, ["type", *needed, *optional])
    if missing := [key for key in needed if key not in entry]:
        raise ValueError(f"it needs {' and '.join(missing)}")
    return from_description(**entry)
