"""A polytope's centre, radii and rounded form, in the user's coordinates."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bcofast.core.checks import Floats, count, frozen
from bcofast.sets._constraints import Constraints
from bcofast.sets._ellipsoid import UnboundedError, inscribe
from bcofast.sets._hull import DEPENDENT, FLAT, Interior, find_interior, open_cone
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import saved_array, saved_size

#: Radii are widened by this share, to stay true bounds in spite of rounding.
SAFETY = 1e-12
#: A coordinate that changes by less than this along every unit direction of recession is bounded.
LEAST_RECESSION = 1e-10
UNDECIDED = "the polytope is too ill-conditioned to tell whether it is bounded; add bounds"


@dataclass(frozen=True)
class Geometry:
    """The polytope as {center + axes @ z: rows @ z ≤ 1}, with ball(1) ⊆ {z} ⊆ ball(ratio)."""

    center: Floats
    axes: Floats
    inverse: Floats
    rows: Floats
    ratio: float
    outer_radius: float

    @property
    def affine_dim(self) -> int:
        return int(self.axes.shape[1])

    @cached_property
    def basis(self) -> Floats:
        """Orthonormal directions of the affine hull."""
        return _orthonormal(self.axes)

    @cached_property
    def stretch(self) -> float:
        return float(np.linalg.norm(self.axes, 2))

    @cached_property
    def inner_radius(self) -> float:
        if not self.affine_dim:
            return 0.0
        normals = self.rows @ (self.inverse @ self.basis)
        return float((1 - SAFETY) / np.linalg.norm(normals, axis=1).max())

    def scaled(self, factor: float) -> Geometry:
        axes, inverse, radius = (
            self.axes * factor,
            self.inverse / factor,
            self.outer_radius * factor,
        )
        return replace(self, axes=axes, inverse=inverse, outer_radius=radius)

    def centered(self) -> Geometry:
        """The geometry about the origin; a flat one, in the coordinates of `basis`."""
        origin = frozen(np.zeros(self.affine_dim))
        if self.affine_dim == len(self.center):
            return replace(self, center=origin)
        axes, inverse = self.basis.T @ self.axes, self.inverse @ self.basis
        return replace(self, center=origin, axes=axes, inverse=inverse)

    def rounded(self) -> Geometry:
        """The geometry of {z}."""
        origin, identity = frozen(np.zeros(self.affine_dim)), np.eye(self.affine_dim)
        return Geometry(origin, identity, identity, self.rows, self.ratio, self.ratio)

    def to_tree(self) -> Tree:
        """The fields, and whatever has been derived from them so far."""
        return dict(vars(self))

    @classmethod
    def from_tree(cls, tree: Tree, dim: int) -> Geometry:
        axes = saved_array(tree, "axes", dim, None)
        k = axes.shape[1]
        rows = saved_array(tree, "rows", None if k else 0, k)
        if k > dim or len(rows) < k:
            raise ValueError("the saved polytope has too many axes")
        center, inverse = saved_array(tree, "center", dim), saved_array(tree, "inverse", k, dim)
        ratio, radius = saved_size(tree, "ratio"), saved_size(tree, "outer_radius")
        shape = cls(center, axes, inverse, rows, ratio, radius)
        if "basis" in tree:
            vars(shape)["basis"] = saved_array(tree, "basis", dim, k)
        for name in tree.keys() & {"stretch", "inner_radius"}:
            vars(shape)[name] = saved_size(tree, name)
        return shape


@dataclass(frozen=True)
class OpenGeometry:
    """An unbounded polyhedron. `center` is in its relative interior.

    A coordinate's range is infinite where it is open, and zero where it is fixed.
    """

    center: Floats
    ranges: Floats
    affine_dim: int
    inner_radius: float
    outer_radius = math.inf

    def to_tree(self) -> Tree:
        return dict(vars(self)) | {"inner_radius": np.array([self.inner_radius])}

    @classmethod
    def from_tree(cls, tree: Tree, dim: int) -> OpenGeometry:
        ranges = saved_array(tree, "ranges", dim, infinite=True)
        (radius,) = saved_array(tree, "inner_radius", 1, infinite=True)
        if ranges.min() < 0 or ranges.max() < np.inf or radius < 0:
            raise ValueError("the saved ranges are not those of an unbounded polytope")
        affine_dim = count(tree["affine_dim"], "the saved affine_dim", most=dim)
        return cls(saved_array(tree, "center", dim), ranges, affine_dim, float(radius))


def analyse(constraints: Constraints) -> Geometry | OpenGeometry:
    """Work in units of each variable's own size, so that the user's units do not matter."""
    units, scaled = constraints.units, constraints.in_units()
    center = np.zeros(len(units))
    # Rounding error grows with the coordinates, so a sliver may be flat only seen from its middle.
    for _ in range(2):
        interior = find_interior(scaled, center)
        basis = interior.basis
        if not basis.shape[1]:
            point = frozen(units * interior.point)
            return Geometry(point, basis, basis.T, np.zeros((0, 0)), 0.0, 0.0)
        try:
            ellipsoid = inscribe(interior.rows, interior.slack)
        except UnboundedError:
            return _analyse_open(constraints, interior)
        center = interior.point + basis @ ellipsoid.center
        slack = interior.slack - interior.rows @ ellipsoid.center
        if slack.min() > FLAT * abs(center).max():
            break

    rows = interior.rows @ ellipsoid.axes / slack[:, None]
    # Checked against every facet: the nearest one is at distance 1 exactly.
    longest = np.linalg.norm(rows, axis=1).max()
    axes, center = ellipsoid.axes / longest, frozen(units * center)
    inverse, ratio = np.linalg.solve(axes, basis.T) / units, ellipsoid.ratio * longest
    reach = np.maximum(center - constraints.lb, constraints.ub - center)
    if np.isfinite(reach).all():  # a polytope that nearly fills its box is as round as a cube
        corner = np.sqrt(np.count_nonzero(reach)) * np.linalg.norm(inverse * reach, 2)
        ratio = min(ratio, (1 + SAFETY) * corner)
    axes = units[:, None] * (basis @ axes)
    # The better of what the ellipsoid and a bounding box show.
    reach = np.minimum(reach, ratio * np.linalg.norm(axes, axis=1))
    radius = (1 + SAFETY) * min(ratio * np.linalg.norm(axes, 2), np.linalg.norm(reach))
    return Geometry(center, axes, inverse, rows / longest, float(ratio), float(radius))


def _analyse_open(constraints: Constraints, interior: Interior) -> OpenGeometry:
    """The rows that no direction of recession leaves are those that bound the closed coordinates.

    The directions along which all those rows are constant span the recession cone.
    """
    units, basis = constraints.units, interior.basis
    normals = interior.rows / np.linalg.norm(interior.rows, axis=1, keepdims=True)
    binding = ~open_cone(normals)[1]
    _, values, right = np.linalg.svd(normals[binding], full_matrices=binding.sum() < basis.shape[1])
    rank = np.count_nonzero(values > DEPENDENT)
    across, along = right[:rank].T, right[rank:].T
    widths = constraints.ub - constraints.lb
    is_open = (np.linalg.norm(basis @ along, axis=1) > LEAST_RECESSION) & np.isinf(widths)
    if not is_open.any():
        raise ArithmeticError(UNDECIDED)
    ranges = np.zeros(len(units))
    if rank:
        try:
            section = inscribe(interior.rows[binding] @ across, interior.slack[binding])
        except UnboundedError:
            raise ArithmeticError(UNDECIDED) from None
        ranges = coordinate_ranges((units[:, None] * (basis @ across @ section.axes)).T, widths)
    ranges[np.linalg.norm(basis, axis=1) <= DEPENDENT] = 0
    ranges[is_open] = np.inf

    hull = _orthonormal(units[:, None] * basis)
    lengths = np.linalg.norm(interior.rows @ (basis.T / units @ hull), axis=1)
    radius = (1 - SAFETY) * (interior.slack / lengths).min(initial=np.inf)
    return OpenGeometry(frozen(units * interior.point), ranges, basis.shape[1], float(radius))


def coordinate_ranges(axes: Floats, widths: Floats) -> Floats:
    """About how far each coordinate varies, from the largest ellipsoid's axes, one per row."""
    return np.asarray(np.minimum(widths, 3 * math.sqrt(len(axes)) * np.linalg.norm(axes, axis=0)))


def _orthonormal(columns: Floats) -> Floats:
    # Householder QR keeps short rows accurate only if they come last.
    order = np.argsort(-np.linalg.norm(columns, axis=1))
    return np.linalg.qr(columns[order])[0][np.argsort(order)]
