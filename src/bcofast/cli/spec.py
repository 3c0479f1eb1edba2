"""Reads the TOML file that describes what to tune."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import bcofast as bco
from bcofast.tuning.parameters import from_description

SETTINGS = ("parameters", "constraints", "maximize")
# For each type: the keys that it needs, and those that it may have.
TYPES = {
    "real": (["low", "high"], ["log", "step", "start"]),
    "integer": (["low", "high"], ["log", "step", "start"]),
    "choice": (["values"], ["start"]),
}


def read_spec(path: Path, seed: int | None = None) -> bco.Tuner:
    """A new tuner for the spec. A fault raises a ValueError that names the file and the place."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        return _tuner(tomllib.loads(text), seed)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        # The line's repr shows what an editor hides, such as a non-breaking space.
        place = re.search(r"at line (\d+)", str(error))
        line = ": " + repr(text.split("\n")[int(place[1]) - 1][:200]) if place else ""
        raise ValueError(f"{path} is not valid TOML: {error}{line}") from None
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None


def _tuner(spec: dict[str, Any], seed: int | None) -> bco.Tuner:
    _check_keys(spec, SETTINGS)
    entries, constraints = spec.get("parameters"), spec.get("constraints", [])
    if not entries or not isinstance(entries, dict):
        raise ValueError("it needs a [parameters] table with at least one parameter")
    if not isinstance(constraints, list) or not all(isinstance(c, str) for c in constraints):
        raise ValueError('constraints must be a list of strings, such as ["a + b <= 100"]')
    parameters = {}
    for name, entry in entries.items():
        try:
            parameters[name] = _parameter(name, entry)
        except (ValueError, TypeError) as error:
            raise ValueError(f"parameter {name!r}: {error}") from None
    maximize = spec.get("maximize", False)
    return bco.Tuner(parameters, constraints=constraints, maximize=maximize, rng=seed)


def _parameter(name: str, entry: Any) -> Any:
    if name == "loss":
        raise ValueError("that name is kept for the measurement; choose another")
    if not isinstance(entry, dict):
        # TOML puts a line into the table above it, where a setting would pass for a fixed value.
        if name in SETTINGS:
            raise ValueError("this setting belongs at the top of the file, above [parameters]")
        if isinstance(entry, list):
            raise ValueError(
                'a bare list is ambiguous; write { type = "choice", values = [...] } or '
                '{ type = "real", low = ..., high = ... }'
            )
        return entry
    kind = entry.get("type")
    if kind is None and any(isinstance(value, dict) for value in entry.values()):
        raise ValueError("it has no type; a name with a dot in it needs quotes")
    if not isinstance(kind, str) or kind not in TYPES:
        found = "it has no type" if kind is None else f"unknown type {kind!r}"
        raise ValueError(f"{found}; the types are {', '.join(TYPES)}")
    needed, optional = TYPES[kind]
    _check_keys(entry, ["type", *needed, *optional])
    if missing := [key for key in needed if key not in entry]:
        raise ValueError(f"it needs {' and '.join(missing)}")
    return from_description(**entry)


def _check_keys(keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise ValueError(f"unknown key {key!r}; the keys here are {', '.join(known)}")
