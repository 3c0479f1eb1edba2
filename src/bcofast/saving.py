"""Opens what `save` wrote."""

import os
from typing import Any

import numpy as np

from bcofast.learners import Learner
from bcofast.migrations import migrated
from bcofast.pseudo1d import Model
from bcofast.sets import ConvexSet
from bcofast.storage.archive import read
from bcofast.storage.files import FilePath
from bcofast.storage.saveable import Given, from_tree
from bcofast.tuning import Tuner

#: What code raises when a tree has the wrong structure.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError)


def load(path: FilePath, *, domain: ConvexSet | None = None, model: Model | None = None) -> Any:
    """Open a saved learner or tuner, which continues bit for bit. No code in a file is ever run.

    An `Optimizer`, `Tuner` or `ContextualOptimizer` that an earlier release saved keeps its counts,
    recommendation and open asks, and goes on from what it had learnt, but may play differently.

    Parameters
    ----------
    path : str or path-like
    domain : ConvexSet, optional
        The learner's `CustomSet`, if it has one. Other sets are in the file.
    model : Model, optional
        The learner's `Link` or `CustomModel`, if it has one.

    Returns
    -------
    Learner or Tuner
        Of the class that was saved, with the same asks open.

    Raises
    ------
    ValueError
        If the file is truncated, altered, foreign or from a newer release; or if `domain` or
        `model` is missing, different or not needed.
    """
    name, given = os.fsdecode(path), Given(domain=domain, model=model)
    try:
        with np.errstate(all="ignore"):
            loaded: Any = from_tree(migrated(*read(name), given), given, Learner, Tuner)
    except ValueError as error:
        raise ValueError(f"cannot load {name}: {error}") from error
    except MALFORMED as error:
        raise ValueError(f"cannot load {name}: its contents are malformed ({error!r})") from error
    for argument in given.unused:
        raise ValueError(f"cannot load {name}: it needs no {argument}=, so leave that out")
    return loaded
