"""`ContextualOptimizer` in format 1: a Kalman filter on the weights, which kept no observations."""

import math

import numpy as np

from bcofast.core.checks import Floats
from bcofast.core.models import CustomModel, Model
from bcofast.migrations._trees import integer, stable_part, stored
from bcofast.sets import Chart, ConvexSet
from bcofast.sets._maps import AffineMap
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, from_tree, saved_array, to_tree

# In format 1 a memo ended with these notes, and the score's gradient in rounded coordinates.
PROBE, DOUBT, NOTES = 1, 2, 4
# In format 2 it ends with a record: a score, a centre, a size and a variance, and the gradient.
RECORD_HEAD = 4
FULL_DIMENSIONS = 256  # above this, an observation has one number in place of the gradient

#: The reach, in the filter's standard deviations of the best score.
REACH = 1.0


def contextual_state(tree: Tree, given: Given) -> Tree:
    settings, state = tree["settings"], tree["state"]
    domain = from_tree(settings["domain"], given, ConvexSet)  # type: ignore[type-abstract]
    is_custom = isinstance(from_tree(settings["model"], given, Model), CustomModel)
    dim = context_size = domain.dim
    if is_custom:
        context_size = settings["model"]["outline"]["context_size"] or dim
    mean = saved_array(state["estimate"], "mean", domain.affine_dim)
    doubt = saved_array(state, "doubt", 1)[0]

    # Both formats begin a memo with the played score, the context and any witnesses.
    shared = 1 + context_size + (2 * dim if is_custom else 0)
    memos = saved_array(state["tickets"], "memos", None, shared + NOTES + domain.affine_dim)
    probes, doubts = memos[:, shared + PROBE], memos[:, shared + DOUBT]
    if doubt < 0 or (doubts < 0).any():
        raise ValueError("the saved 'doubt' is negative")
    chart = domain.rounded()
    scores, gradients = memos[:, 0], memos[:, 1 : 1 + dim]
    if is_custom:  # its record is linearised
        gradients = _user_gradients(chart, memos[:, shared + NOTES :])
        scores = (gradients * memos[:, 1 + context_size :][:, :dim]).sum(axis=1)
    records = scores, scores - probes, abs(probes), doubts, gradients
    asks = np.column_stack([memos[:, :shared], *records])

    width = RECORD_HEAD + (dim if domain.affine_dim <= FULL_DIMENSIONS else 1)
    observations = stored(np.zeros((0, width)), np.zeros(0))
    reach = REACH * math.sqrt(doubt) if integer(state["scout"], "done") else 0.0
    recommendation = np.clip(chart.backward(mean), *domain._bounds)
    return stable_part(state, asks, recommendation, observations) | {"reach": np.array([reach])}


def _user_gradients(chart: Chart, rounded: Floats) -> Floats:
    """Gradients in x that give these in z. On a flat set they are one choice among many."""
    parts = to_tree(chart._map)
    if parts["kind"] == "DenseMap":
        return np.asarray(rounded @ parts["inverse"])
    # The other maps are an orthonormal basis times a scale.
    scale = np.asarray(parts["scale"])
    inverse = np.divide(1, scale, out=np.zeros(scale.shape), where=scale != 0)
    inverted = parts | {"center": np.zeros_like(parts["center"]), "scale": inverse[()]}
    return from_tree(inverted, Given(), AffineMap).backward(rounded)
