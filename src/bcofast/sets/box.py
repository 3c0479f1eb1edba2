"""The axis-aligned box."""

import math
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bcofast.core.checks import Floats, check_order, frozen, set_data
from bcofast.sets._barriers import Barrier, CubeBarrier, MappedBarrier
from bcofast.sets._constraints import Constraints
from bcofast.sets._maps import AffineMap, AxisMap
from bcofast.sets._projectors import BoxProjector, Projector
from bcofast.sets._samplers import in_box
from bcofast.sets.base import ROUNDING, Chart, ConvexSet, brief
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, saved_array

#: Building a small set costs as much as the rest of a learner, so such boxes share a rounded one.
SHARED_DIM = 1_000


class Box(ConvexSet):
    """The points with lb ≤ x ≤ ub.

    Learners keep the bounds exactly, with no rounding error.

    Parameters
    ----------
    lb, ub : float or array_like
        Either may be one number for all coordinates. Where they are equal the coordinate is fixed.
        An infinite entry is no bound.
    """

    def __init__(self, lb: ArrayLike, ub: ArrayLike) -> None:
        low = set_data(lb, "lb", ndim=1, infinite=True)
        high = set_data(ub, "ub", ndim=1, infinite=True)
        self.dim = len(high) if np.ndim(lb) == 0 else len(low)
        if not self.dim or (np.ndim(ub) and len(high) != self.dim):
            raise ValueError(
                f"lb and ub must have one shape, and not be empty: got {low.shape} and {high.shape}"
            )
        self.lb, self.ub = frozen(np.full(self.dim, low)), frozen(np.full(self.dim, high))
        check_order(self.lb, self.ub)
        self.center = frozen(
            (self.lb + self.ub) / 2 if self.is_bounded else _inside(self.lb, self.ub)
        )
        below, above = self.center - self.lb, self.ub - self.center
        half = np.minimum(below, above)
        # center ± half must round to a point of the box.
        spills = (self.center - half < self.lb) | (self.center + half > self.ub)
        self._half_widths = np.where(spills, np.nextafter(half, 0), half)
        free = self._half_widths[self._half_widths > 0]
        self.affine_dim = len(free)
        self.inner_radius = float(free.min()) if len(free) else 0.0
        self.outer_radius = float(np.hypot.reduce(np.maximum(below, above)))

    @cached_property
    def _open_coordinate(self) -> int | None:
        return first_open(self._ranges)

    @property
    def _ranges(self) -> Floats:
        return self.ub - self.lb

    def _new_projector(self) -> Projector:
        return BoxProjector(self.lb, self.ub)

    def _new_barrier(self) -> Barrier:
        return MappedBarrier(CubeBarrier(self.affine_dim), self.rounded()._map)

    def _sample(self, n: int, random: np.random.Generator) -> Floats:
        return in_box(self.center, self._half_widths, n, random)

    def _holds(self, points: Floats, tol: float) -> NDArray[np.bool_]:
        size = _finite_size(self.lb, self.ub)
        room = tol * np.minimum(1, np.where(self.ub > self.lb, self.ub - self.lb, 1))
        room += ROUNDING * size
        return np.asarray(((points >= self.lb - room) & (points <= self.ub + room)).all(axis=1))

    @property
    def _bounds(self) -> tuple[Floats, Floats]:
        return self.lb, self.ub

    @property
    def _inequalities(self) -> Constraints:
        return Constraints(np.zeros((0, self.dim)), np.zeros(0), np.zeros(0), self.lb, self.ub)

    @property
    def _facets(self) -> Floats:
        free = self._half_widths > 0
        rows = np.eye(self.dim)[free] / self._half_widths[free, None]
        return np.vstack([rows, -rows])

    @property
    def _spread(self) -> float:
        return self.inner_radius / math.sqrt(3)

    def _scaled(self, factor: float) -> Box:
        half = factor * self._half_widths
        return Box(self.center - half, self.center + half)

    def _hull_map(self) -> AffineMap:
        return AxisMap(self.center, np.sign(self._half_widths))

    def _similar_chart(self, unit: float) -> Chart:
        if not self.affine_dim:
            return super()._similar_chart(unit)
        half = self._half_widths[self._half_widths > 0] / unit
        return Chart(Box(-half, half), self._hull_map().scaled(unit), unit)

    @cached_property
    def _rounded_chart(self) -> Chart:
        cube = (_shared_cube if self.affine_dim <= SHARED_DIM else _cube)(self.affine_dim)
        return Chart(cube, AxisMap(self.center, self._half_widths), float(self._half_widths.max()))

    def _to_tree(self) -> Tree:
        return {"lb": self.lb, "ub": self.ub}

    @classmethod
    def _from_tree(cls, tree: Tree, given: Given) -> ConvexSet:
        return cls(*(saved_array(tree, end, None, infinite=True) for end in ("lb", "ub")))

    def __repr__(self) -> str:
        return f"Box({brief(self.lb)}, {brief(self.ub)})"


def first_open(ranges: Floats) -> int | None:
    widest = int(ranges.argmax())
    return widest if ranges[widest] == np.inf else None


def _finite_size(lb: Floats, ub: Floats) -> Floats:
    ends = np.abs([lb, ub])
    return np.asarray(ends.max(axis=0, where=ends < np.inf, initial=0))


def _inside(lb: Floats, ub: Floats) -> Floats:
    """The middle of each finite range, and a point clear of the bound in each open one."""
    reach = 2 * _finite_size(lb, ub) + 2
    return np.asarray((np.maximum(lb, -reach) + np.minimum(ub, reach)) / 2)


def _cube(dim: int) -> Box:
    return Box(-1, np.ones(dim))


_shared_cube = lru_cache(maxsize=16)(_cube)
