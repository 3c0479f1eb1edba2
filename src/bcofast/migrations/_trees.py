"""Reads the arrays of an old state, and writes the stable part of a new one."""

from typing import Any

import numpy as np

from bcofast.core.checks import Floats
from bcofast.storage.archive import Tree


def stable_part(old: Tree, memos: Floats, recommendation: Floats, observations: Tree) -> Tree:
    if not (np.isfinite(memos).all() and np.isfinite(recommendation).all()):
        raise ValueError("the saved points are not finite")
    return {
        "rounds": old["rounds"],
        "failed": old["failed"],
        "tickets": old["tickets"] | {"memos": memos},
        "observations": observations,
        "recommendation": recommendation,
        "revision": None,
    }


def stored(actions: Floats, losses: Floats, inferred: int = 0) -> Tree:
    counts = {"dropped": np.zeros(1, np.int64), "inferred": np.array([inferred], np.int64)}
    return {"actions": actions, "losses": losses, **counts}


def vector(tree: Tree, name: str, size: int, kind: type = np.float64) -> Any:
    """A vector, which unlike a `saved_array` may hold any values."""
    array = tree[name]
    if not (isinstance(array, np.ndarray) and array.dtype == kind and array.shape == (size,)):
        raise ValueError(f"the saved {name!r} has the wrong type or shape")
    return array


def integer(tree: Tree, name: str) -> int:
    return int(vector(tree, name, 1, np.int64)[0])
