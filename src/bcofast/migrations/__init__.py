"""Brings the trees of older saved files up to the present format. docs/saving.md outlines it.

Format 1 held the whole state of earlier methods behind `Optimizer`, `Tuner` and
`ContextualOptimizer`. Format 2 has a stable part, from which the learner rebuilds the rest, so only
that part is written here. Each earlier method has a module.
"""

from bcofast.migrations._contextual import contextual_state
from bcofast.migrations._history import tuner_history
from bcofast.migrations._optimizer import optimizer_state, tuner_state
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given


def migrated(tree: Tree, version: int, given: Given) -> Tree:
    """The tree as the present format has it. Nothing in it is trusted, and `given` stays whole."""
    if version == 1 and tree["kind"] == "Optimizer":
        return tree | {"state": optimizer_state(tree, Given(**given.unused))}
    if version == 1 and tree["kind"] == "Tuner":
        return tree | {"state": tuner_state(tree), "history": tuner_history(tree)}
    if version == 1 and tree["kind"] == "ContextualOptimizer":
        return tree | {"state": contextual_state(tree, Given(**given.unused))}
    return tree
