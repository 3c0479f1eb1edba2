"""The largest ellipsoid inside {v: rows @ v ≤ slack}, with a certificate. See docs/theory.md."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bcofast.core.checks import Floats
from bcofast.sets._hull import DEPENDENT, open_cone

#: The search ends when the polytope lies within this times d of the ellipsoid.
WANTED_RATIO = 1.02
#: The last digits come slowly, so after this many steps it settles for a little less.
GOOD_RATIO, GOOD_AFTER = 1.045, 30
#: Weight shared evenly among the rows, as a share of d, so that none stops repelling the centre.
EVEN_WEIGHT = 0.005
#: The weights' fixed-point step is damped: at a power of 1, weights and centre can oscillate.
DAMPING = 0.8
#: The most that one such step changes a slack by, as a share of it.
SLACK_CHANGE = 0.3
MAX_STEPS = 1_000
#: Centring a bounded polytope rarely takes longer, so by then a linear program is worth its cost.
PATIENCE = 12


class UnboundedError(ValueError):
    """The polyhedron has no end in some direction."""


@dataclass(frozen=True)
class Ellipsoid:
    """center + axes @ ball(1) ⊆ polytope ⊆ center + axes @ ball(ratio); `axes` is triangular."""

    center: Floats
    axes: Floats
    ratio: float


class _Barrier:
    """The weighted barrier -Σ w log(slack), in coordinates where its Hessian is the identity."""

    def __init__(self, rows: Floats, slack: Floats) -> None:
        self.rows, self.slack = rows, slack
        self.center = np.zeros(rows.shape[1])
        self.weights = np.ones(len(rows))
        # Slacks may start many orders apart, which QR survives and Cholesky does not.
        self.axes = _invert_upper(np.linalg.qr(rows / slack[:, None], mode="r"))

    def renew(self) -> None:
        """Recompute the normals, whose updates lose digits while the slacks change by orders."""
        self.normals = self.rows @ self.axes / self.slack[:, None]

    def whiten(self) -> None:
        weighted = self.normals * np.sqrt(self.weights)[:, None]
        change = _invert_upper(np.linalg.cholesky(weighted.T @ weighted, upper=True))
        self.axes, self.normals = self.axes @ change, self.normals @ change
        self.gradient = self.weights @ self.normals
        self.decrement = float(np.linalg.norm(self.gradient))

    def search_line(self) -> None:
        """Move the centre by the best of a few multiples of the Newton step."""
        rates = -self.normals @ self.gradient
        lengths = 0.9 / max(rates.max(), 0.05) * 0.5 ** np.arange(8)
        gains = np.log1p(-np.outer(lengths, rates)) @ self.weights
        self._move(lengths[gains.argmax()] * self.gradient)

    def reweight(self, reaches: Floats) -> None:
        """Give more weight to the rows that the ellipsoid reaches past, and recentre."""
        count, dim = self.rows.shape
        self.weights *= (reaches + EVEN_WEIGHT * dim / count / self.weights) ** DAMPING
        self.weights *= dim / self.weights.sum()
        step = self.weights @ self.normals
        self._move(step / max(1, abs(self.normals @ step).max() / SLACK_CHANGE))

    def _move(self, against: Floats) -> None:
        self.center = self.center - self.axes @ against
        growth = 1 + self.normals @ against
        self.slack = self.slack * growth
        self.normals /= growth[:, None]


def _invert_upper(matrix: ArrayLike) -> Floats:
    return np.triu(np.linalg.inv(np.asarray(matrix, np.float64)))


def inscribe(rows: Floats, slack: Floats) -> Ellipsoid:
    """Alternate Newton steps for the centre with fixed-point steps for John's weights.

    Raises
    ------
    UnboundedError
        If there is no largest ellipsoid.
    """
    count, dim = rows.shape
    barrier = _find_center(rows, slack)
    barrier.weights *= dim / count
    for step in range(MAX_STEPS):
        barrier.whiten()
        reaches = np.einsum("ij,ij->i", barrier.normals, barrier.normals)
        reach, offset = np.sqrt(reaches.max()), barrier.decrement
        if reach * offset < 1:
            ratio = reach * (reach * barrier.weights.sum() + offset) / (1 - reach * offset)
            if ratio <= dim * (WANTED_RATIO if step < GOOD_AFTER else GOOD_RATIO):
                return Ellipsoid(barrier.center, barrier.axes / reach, float(ratio))
        barrier.reweight(reaches)
    raise ArithmeticError("the polytope is too ill-conditioned to round")


def _find_center(rows: Floats, slack: Floats) -> _Barrier:
    """The analytic centre. A Newton decrement below 1 proves that the polytope is bounded."""
    count, dim = rows.shape
    triangle = np.linalg.qr(rows, mode="r")
    if count < dim or abs(np.diag(triangle)).min() < DEPENDENT:
        raise UnboundedError
    barrier = _Barrier(rows, slack)
    for step in range(MAX_STEPS):
        if step == PATIENCE and open_cone(rows)[1].any():
            raise UnboundedError
        barrier.renew()
        barrier.whiten()
        if barrier.decrement < 0.25:
            return barrier
        barrier.search_line()
    raise ArithmeticError("the polytope is too ill-conditioned to find its centre")
