"""Finds every public learner, and drives any of them the same way."""

import contextlib
import inspect

import numpy as np
import pytest
import shapes
from discovery import subclasses

import bcofast as bco
from bcofast.sets.base import UnsuitableSetError

KINDS = subclasses(bco.Learner, bco.published, bco.adaptive)
ARGUMENTS = {"horizon": 100, "loss_bound": 3, "gradient_bound": 9, "lipschitz": 1, "smoothness": 20}
CONTEXTS = np.random.default_rng(0).uniform(-0.2, 0.2, (1000, 20))


def build(kind, domain, rng=0):
    takes = inspect.signature(kind).parameters
    wanted = {name: value for name, value in ARGUMENTS.items() if name in takes}
    if "loss_bound" not in takes and "lipschitz" in takes:
        wanted["lipschitz"] = 9  # such a learner checks it
    for name in takes.keys() - {"domain", "rng", *wanted}:
        assert takes[name].default is not takes[name].empty, (
            f"{kind.__name__} needs {name}: give it a value in ARGUMENTS, in tests/learners.py"
        )
    if "particles" in takes and isinstance(domain, bco.CustomSet):
        wanted["particles"] = 32  # each takes a long walk through a Python projection
    try:
        return kind(domain, rng=rng, **wanted)
    except UnsuitableSetError as error:
        pytest.skip(str(error))


def build_anywhere(kind, preferred, rng=0):
    """On the named set if that suits the learner, and otherwise on the first that does."""
    for name in preferred, *shapes.SETS:
        with contextlib.suppress(pytest.skip.Exception):
            return build(kind, shapes.build(name), rng)
    pytest.fail(f"add a set that suits {kind.__name__} to SETS, in tests/shapes.py")


def ask(learner):
    if not learner.context_size:
        return learner.ask()
    return learner.ask(CONTEXTS[learner.rounds + learner.open_asks, : learner.context_size])


def loss_at(x):
    return 1 + np.sin(np.sum(x))


def gradient_at(x):
    return np.cos(np.sum(x)) * np.ones_like(x)


def tell(learner, x, loss=None, **options):
    if learner.needs_gradient:
        options["gradient"] = gradient_at(x)
    learner.tell(loss_at(x) if loss is None else loss, **options)


def play(learner, rounds):
    points = []
    for _ in range(rounds):
        points.append(ask(learner))
        tell(learner, points[-1])
    return np.array(points)


def run(learner, rounds, loss=loss_at, **options):
    def feedback(t, x):
        return (loss(x), gradient_at(x)) if learner.needs_gradient else loss(x)

    if learner.context_size:
        options["contexts"] = CONTEXTS[learner.rounds :, : learner.context_size]
    return bco.run(learner, feedback, rounds, **options)
