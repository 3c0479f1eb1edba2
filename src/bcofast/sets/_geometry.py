"""A polytope's centre, radii and rounded form, in the user's coordinates."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bcofast._checks import Floats, frozen
from bcofast.sets._constraints import Constraints
from bcofast.sets._ellipsoid import UnboundedError, inscribe
from bcofast.sets._hull import FLAT, find_interior

#: Radii are widened by this share, to stay true bounds in spite of rounding.
SAFETY = 1e-12


@dataclass(frozen=True)
class Geometry:
    """The polytope as {center + axes @ z: rows @ z ≤ 1}, with ball(1) ⊆ {z} ⊆ ball(ratio)."""

    center: Floats
    axes: Floats
    inverse: Floats
    rows: Floats
    ratio: float
    reach: Floats  # no variable is farther than this from the centre

    @property
    def affine_dim(self) -> int:
        return int(self.axes.shape[1])

    @cached_property
    def basis(self) -> Floats:
        """Orthonormal directions of the affine hull."""
        # Householder QR keeps short rows accurate only if they come last.
        order = np.argsort(-np.linalg.norm(self.axes, axis=1))
        return np.linalg.qr(self.axes[order])[0][np.argsort(order)]

    @cached_property
    def stretch(self) -> float:
        return float(np.linalg.norm(self.axes, 2)) if self.affine_dim else 0.0

    @property
    def inner_radius(self) -> float:
        if not self.affine_dim:
            return 0.0
        normals = self.rows @ (self.inverse @ self.basis)
        return float((1 - SAFETY) / np.linalg.norm(normals, axis=1).max())

    @property
    def outer_radius(self) -> float:
        """The better of what the ellipsoid and a bounding box show."""
        reach = np.minimum(self.reach, self.ratio * np.linalg.norm(self.axes, axis=1))
        return (1 + SAFETY) * min(self.ratio * self.stretch, float(np.linalg.norm(reach)))

    def scaled(self, factor: float) -> Geometry:
        axes, inverse, reach = self.axes * factor, self.inverse / factor, self.reach * factor
        return Geometry(self.center, axes, inverse, self.rows, self.ratio, reach)

    def rounded(self) -> Geometry:
        """The geometry of {z}."""
        origin, identity = frozen(np.zeros(self.affine_dim)), np.eye(self.affine_dim)
        return Geometry(origin, identity, identity, self.rows, self.ratio, origin + self.ratio)


def analyse(constraints: Constraints) -> Geometry:
    """Work in units of each variable's own size, so that the user's units do not matter."""
    units, scaled = constraints.units, constraints.in_units()
    center = np.zeros(len(units))
    # Rounding error grows with the coordinates, so a sliver may be flat only seen from its middle.
    for _ in range(2):
        interior = find_interior(scaled, center)
        basis = interior.basis
        if not basis.shape[1]:
            point = frozen(units * interior.point)
            return Geometry(point, basis, basis.T, np.zeros((0, 0)), 0.0, np.zeros_like(point))
        try:
            ellipsoid = inscribe(interior.rows, interior.slack)
        except UnboundedError as error:
            raise ValueError(_unbounded_message(units * (basis @ error.direction))) from None
        center = interior.point + basis @ ellipsoid.center
        slack = interior.slack - interior.rows @ ellipsoid.center
        if slack.min() > FLAT * abs(center).max():
            break

    rows = interior.rows @ ellipsoid.axes / slack[:, None]
    # Checked against every facet: the nearest one is at distance 1 exactly.
    longest = np.linalg.norm(rows, axis=1).max()
    axes, center = ellipsoid.axes / longest, frozen(units * center)
    return Geometry(
        center=center,
        axes=units[:, None] * (basis @ axes),
        inverse=np.linalg.solve(axes, basis.T) / units,
        rows=rows / longest,
        ratio=ellipsoid.ratio * longest,
        reach=np.maximum(center - constraints.lb, constraints.ub - center),
    )


def _unbounded_message(direction: Floats) -> str:
    direction = np.round(direction / abs(direction).max(), 6) + 0.0
    return (
        "the polytope is unbounded along the direction "
        f"{np.array2string(direction, separator=', ', threshold=30)} (most of all in variable "
        f"{abs(direction).argmax()}); add bounds, as a learner needs a bounded set"
    )
