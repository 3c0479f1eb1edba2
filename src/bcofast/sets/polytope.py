"""The polytope: any set given by linear constraints."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bcofast.core.checks import Floats
from bcofast.sets._active_set import ActiveSetProjector, InconsistentError, ReducedProjector
from bcofast.sets._barriers import Barrier, MappedBarrier, RowsBarrier
from bcofast.sets._constraints import Constraints, clean, read_constraints
from bcofast.sets._geometry import Geometry, OpenGeometry, analyse
from bcofast.sets._maps import AffineMap, AxisMap, DenseMap
from bcofast.sets._projectors import BoxProjector, Projector
from bcofast.sets._reduction import Reduction, eliminate_equalities
from bcofast.sets._samplers import hit_and_run
from bcofast.sets.base import ROUNDING, Chart, ConvexSet
from bcofast.sets.box import Box, first_open
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given

if TYPE_CHECKING:
    from collections.abc import Sequence

    from scipy.optimize import Bounds, LinearConstraint
    from scipy.sparse import sparray, spmatrix

    Matrix = ArrayLike | sparray | spmatrix


class Polytope(ConvexSet):
    """The points with A_ub @ x ≤ b_ub, A_eq @ x = b_eq and lb ≤ x ≤ ub.

    Rows may be redundant, degenerate or badly scaled. `project` starts from its last answer. The
    set may be unbounded. Its geometry is analysed when first needed.

    Parameters
    ----------
    A_ub, A_eq : array_like or sparse matrix, optional
    b_ub, b_eq : array_like, optional
    lb, ub : float or array_like, optional
        There is no bound unless one is given. Infinite entries are no bound either.
    bounds : scipy.optimize.Bounds, optional
        In place of `lb` and `ub`.
    constraints : scipy.optimize.LinearConstraint or a list of them, optional
        More rows.

    Raises
    ------
    ValueError
        If the set is empty, or past 5,000 variables, 200,000 rows or 1e8 entries.
    """

    # The domains of the two charts, once they have been made or loaded.
    _rigid: Polytope | None = None
    _round: Polytope | None = None
    # The limits carry the rounding error of numbers of this size.
    _blur = 0.0

    def __init__(
        self,
        A_ub: Matrix | LinearConstraint | None = None,
        b_ub: ArrayLike | None = None,
        A_eq: Matrix | None = None,
        b_eq: ArrayLike | None = None,
        lb: ArrayLike | Bounds | None = None,
        ub: ArrayLike | None = None,
        *,
        bounds: Bounds | None = None,
        constraints: LinearConstraint | Sequence[LinearConstraint] | None = None,
    ) -> None:
        self._constraints = read_constraints(A_ub, b_ub, A_eq, b_eq, lb, ub, bounds, constraints)
        self.dim = len(self._constraints.lb)
        try:
            self.project(np.zeros(self.dim))
        except ArithmeticError:
            self._refuse_if_empty()

    def _refuse_if_empty(self) -> None:
        """Unlike units can make rows look contradictory, so the verdict is reached without them."""
        try:
            ActiveSetProjector(self._constraints.in_units()).project_points(np.zeros(self.dim))
        except InconsistentError:
            raise ValueError("the polytope is empty: no point meets all its constraints") from None

    def _new_projector(self) -> Projector:
        given = self._constraints
        if not len(given.rows):
            return BoxProjector(given.lb, given.ub)
        if self._reduced is None:
            return ActiveSetProjector(given, self._blur)
        hull, reduced, blur = self._reduced
        return ReducedProjector(ActiveSetProjector(reduced, blur), hull, given.lb, given.ub)

    @cached_property
    def _reduced(self) -> Reduction | None:
        return eliminate_equalities(self._constraints)

    def _holds(self, points: Floats, tol: float) -> NDArray[np.bool_]:
        given, sizes = self._constraints, abs(points) + self._constraints.units
        # A projection's error follows its largest coordinate, which must not read as outside.
        least = 1e-3 * abs(points).max(axis=1, keepdims=True)
        room = tol * np.maximum(given.units, least).clip(0, 1) + ROUNDING * sizes
        row_room = tol * np.maximum(abs(given.rows) @ given.units, least).clip(0, 1)
        row_room += 4 * ROUNDING * sizes @ abs(given.rows.T)
        values = points @ given.rows.T
        in_bounds = np.maximum(given.lb - points, points - given.ub) <= room
        in_rows = np.maximum(given.low - values, values - given.high) <= row_room
        return np.asarray(in_bounds.all(axis=1) & in_rows.all(axis=1))

    @cached_property
    def _shape(self) -> Geometry | OpenGeometry | Box:
        given = self._constraints
        return analyse(given) if len(given.rows) else Box(given.lb, given.ub)

    @property
    def _bounded_shape(self) -> Geometry | Box:
        self._require_bounded("it has no chart")
        assert not isinstance(self._shape, OpenGeometry)
        return self._shape

    @property
    def _open_coordinate(self) -> int | None:
        return None if isinstance(self._shape, Geometry) else first_open(self._ranges)

    @property
    def _ranges(self) -> Floats:
        shape = self._shape
        assert not isinstance(shape, Geometry)
        return shape._ranges if isinstance(shape, Box) else shape.ranges

    @cached_property
    def affine_dim(self) -> int:  # type: ignore[override]
        return self._shape.affine_dim

    @cached_property
    def center(self) -> Floats:  # type: ignore[override]
        return self._shape.center

    @cached_property
    def inner_radius(self) -> float:  # type: ignore[override]
        return self._shape.inner_radius

    @cached_property
    def outer_radius(self) -> float:  # type: ignore[override]
        return self._shape.outer_radius

    @property
    def _bounds(self) -> tuple[Floats, Floats]:
        return self._constraints.lb, self._constraints.ub

    @property
    def _inequalities(self) -> Constraints:
        return self._shape._inequalities if isinstance(self._shape, Box) else self._constraints

    @property
    def _facets(self) -> Floats:
        shape = self._bounded_shape
        return shape._facets if isinstance(shape, Box) else shape.rows @ shape.inverse

    def _scaled(self, factor: float) -> ConvexSet:
        shape = self._bounded_shape
        if isinstance(shape, Box):
            return shape.scaled(factor)
        constraints = self._constraints.moved(self.center, factor, self.center)
        return _assemble(constraints, shape.scaled(factor))

    def _hull_map(self) -> AffineMap:
        shape = self._bounded_shape
        if isinstance(shape, Box):
            return shape._hull_map()
        if self.affine_dim in (0, self.dim):
            return super()._hull_map()
        return DenseMap(self.center, shape.basis, shape.basis.T)

    @cached_property
    def _rigid_chart(self) -> Chart:
        shape = self._bounded_shape
        if isinstance(shape, Box):
            return shape._rigid_chart
        if not self.affine_dim:
            return self._similar_chart(1.0)
        if self._rigid is None:
            local = shape.centered()
            if self.affine_dim < self.dim:
                self._rigid = _from_geometry(local)
            else:  # a shift keeps bounds as bounds, and sparse rows sparse
                moved = self._constraints.moved(self.center, 1, local.center)
                self._rigid = _assemble(moved, local)
        return Chart(self._rigid, self._hull_map(), 1.0)

    @cached_property
    def _rounded_chart(self) -> Chart:
        shape = self._bounded_shape
        if isinstance(shape, Box):
            return shape.rounded()
        if self._round is None:
            self._round = _from_geometry(shape.rounded())
        return Chart(self._round, DenseMap(shape.center, shape.axes, shape.inverse), shape.stretch)

    def _new_barrier(self) -> Barrier:
        shape = self._bounded_shape
        if isinstance(shape, Box):
            return shape._new_barrier()
        if not self.affine_dim:
            return super()._new_barrier()
        return MappedBarrier(RowsBarrier(shape.rows), self.rounded()._map)

    def _sample(self, n: int, random: np.random.Generator) -> Floats:
        shape = self._bounded_shape
        if isinstance(shape, Box):
            return shape._sample(n, random)
        return self.rounded().backward(hit_and_run(shape.rows, n, random))

    def _to_tree(self) -> Tree:
        """What BLAS has derived is saved too: a learner's state refers to those very numbers."""
        tree: Tree = {"constraints": self._constraints.to_tree()}
        if isinstance(self._shape, Box):
            return tree
        tree["geometry"] = self._shape.to_tree()
        if "_reduced" in vars(self):
            tree["reduced"] = self._reduced and self._reduced.to_tree()
        charts = {"rigid": self._rigid, "round": self._round}
        return tree | {name: local._to_tree() for name, local in charts.items() if local}

    @classmethod
    def _from_tree(cls, tree: Tree, given: Given) -> Polytope:
        constraints = Constraints.from_tree(tree["constraints"])
        if "geometry" not in tree and not len(constraints.rows):
            return _assemble(constraints, Box(constraints.lb, constraints.ub))
        kind = OpenGeometry if "ranges" in tree["geometry"] else Geometry
        polytope = _assemble(constraints, kind.from_tree(tree["geometry"], len(constraints.lb)))
        if "reduced" in tree:
            saved = tree["reduced"]
            polytope._reduced = None if saved is None else Reduction.from_tree(saved, polytope.dim)
        polytope._rigid, polytope._round = (
            cls._from_tree(tree[name], given) if name in tree else None
            for name in ("rigid", "round")
        )
        for local in filter(None, (polytope._rigid, polytope._round)):
            if not local.dim == local.affine_dim == polytope.affine_dim:
                raise ValueError("a saved chart does not fit its polytope")
        return polytope

    def __repr__(self) -> str:
        return f"<Polytope of {len(self._constraints.rows)} rows in {self.dim} variables>"


def axis_chart(given: Constraints, point: Floats, scales: Floats) -> Chart:
    """A polyhedron in the coordinates x / scales, without those of scale zero, which `point` fixes.

    This chart is only for projection: it may be flat, and is not centred. It keeps the user's zero,
    so that a projection's error follows the size of its answer.
    """
    free = scales > 0
    origin = np.where(free, 0, point)
    local = _assemble(given.on_axes(free, origin).divided(scales[free]), None)
    lengths = np.linalg.norm(given.rows * scales, axis=1)
    shifts = (abs(given.rows) @ abs(origin))[lengths > 0] / lengths[lengths > 0]
    # Elimination would mix large coordinates into small ones.
    local._reduced, local._blur = None, float(shifts.max(initial=0))
    return Chart(local, AxisMap(origin, scales), float(scales.max()))


def _assemble(constraints: Constraints, shape: Geometry | OpenGeometry | Box | None) -> Polytope:
    """A polytope that needs no checks; and no analysis, if its shape is given."""
    polytope = Polytope.__new__(Polytope)
    polytope.dim, polytope._constraints = len(constraints.lb), constraints
    if shape is not None:
        polytope._shape = shape
    return polytope


def _from_geometry(shape: Geometry) -> Polytope:
    """The full-dimensional polytope about the origin that has this shape."""
    free, ones = np.full(shape.affine_dim, np.inf), np.ones(len(shape.rows))
    return _assemble(clean(shape.rows @ shape.inverse, -np.inf * ones, ones, -free, free), shape)
