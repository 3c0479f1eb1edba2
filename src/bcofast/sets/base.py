"""What every set offers, and the sets that are moved or scaled copies of another."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bcofast.core.checks import Floats, count, frozen, generator, positive, real_array
from bcofast.sets._barriers import BallBarrier, Barrier, MappedBarrier
from bcofast.sets._constraints import Constraints
from bcofast.sets._maps import AffineMap, AxisMap
from bcofast.sets._projectors import BallProjector, LocalProjector, Projector
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, from_tree, saved_array, saved_size, to_tree

if TYPE_CHECKING:
    from bcofast.core.checks import Seed

#: The relative error that a few dozen floating-point operations can leave in a point.
ROUNDING = 2.0**-46


class UnsuitableSetError(TypeError):
    """A learner cannot work on this kind of set."""


class Chart:
    """A set in coordinates of its own, and the affine maps between those and the user's.

    `ConvexSet.rounded` makes one.

    Attributes
    ----------
    domain : ConvexSet
        The set in its own coordinates z: full-dimensional, and centred on the origin.
    stretch : float
        The most by which `backward` lengthens a distance. A loss that is L-Lipschitz in x is
        (L * stretch)-Lipschitz in z.
    """

    def __init__(self, domain: ConvexSet, _map: AffineMap, stretch: float) -> None:
        self.domain, self._map, self.stretch = domain, _map, stretch

    def forward(self, x: ArrayLike) -> Floats:
        """The z of a point x of the set, or of one point per row.

        Parameters
        ----------
        x : array_like, shape (dim,) or (points, dim)
        """
        return self._map.forward(x)

    def backward(self, z: ArrayLike) -> Floats:
        """The x of a point z, or of one point per row.

        Parameters
        ----------
        z : array_like, shape (affine_dim,) or (points, affine_dim)
        """
        return self._map.backward(z)


class ConvexSet(ABC):
    """A closed convex set. Sets never change, so learners and threads may share one.

    Attributes
    ----------
    dim, affine_dim : int
        The space's dimension, and the set's own.
    center : ndarray
        For an unbounded set, some point inside it.
    inner_radius, outer_radius : float
        Within the affine hull, ball(center, inner_radius) ⊆ set ⊆ ball(center, outer_radius).
    """

    dim: int
    affine_dim: int
    center: Floats
    inner_radius: float
    outer_radius: float

    @property
    def is_bounded(self) -> bool:
        """Whether every coordinate has a finite range. Only `Optimizer` takes other sets."""
        return self._open_coordinate is None

    def project(self, y: ArrayLike) -> Floats:
        """The nearest point of the set to `y`, or to each row of `y`.

        Parameters
        ----------
        y : array_like, shape (dim,) or (points, dim)
        """
        idle = self._idle_projectors
        try:
            projector = idle.pop()
        except IndexError:
            projector = self._new_projector()
        try:
            return projector.project_points(y)
        finally:
            idle.append(projector)

    def contains(self, x: ArrayLike, tol: float = 1e-9) -> bool | NDArray[np.bool_]:
        """Whether `x`, or each row of `x`, is in the set.

        Parameters
        ----------
        x : array_like, shape (dim,) or (points, dim)
        tol : float
            How far a point may lie outside, beyond rounding error. For a set smaller than 1, it is
            relative to the set's size.
        """
        points = real_array(x, "x")
        if points.ndim not in (1, 2) or points.shape[-1] != self.dim:
            raise ValueError(
                f"x must have shape ({self.dim},) or (points, {self.dim}), not {points.shape}"
            )
        rows = np.atleast_2d(points)
        inside: NDArray[np.bool_] = np.all(abs(rows) < 1e150, axis=1)
        inside[inside] = self._holds(rows[inside], positive(tol, "tol", or_zero=True))
        return bool(inside[0]) if points.ndim == 1 else inside

    def scaled(self, factor: float) -> ConvexSet:
        """The set shrunk about its centre: center + factor * (set - center).

        Parameters
        ----------
        factor : float
            Zero gives the centre alone.
        """
        factor = positive(factor, "factor", or_zero=True)
        self._require_bounded("it has no centre to be scaled about")
        return self._scaled(factor) if factor > 1e-100 and self.affine_dim else Point(self.center)

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """`n` uniform points, one per row.

        Parameters
        ----------
        n : int
        rng : seed or Generator, optional
        """
        self._require_bounded("it has no uniform points")
        domain = self if self.affine_dim else Point(self.center)
        return domain._sample(count(n, "n", least=0), generator(rng))

    def rounded(self) -> Chart:
        """The set in coordinates where it holds the unit ball, and is as near that as can be."""
        self._require_bounded("it cannot be rounded")
        return self._rounded_chart if self.affine_dim else self._rigid_chart

    @property
    def _open_coordinate(self) -> int | None:
        """The first coordinate along which the set is unbounded."""
        return None

    @property
    def _ranges(self) -> Floats:
        """Of an unbounded set: about how far each coordinate varies. It is inf where open."""
        raise NotImplementedError

    def _require_bounded(self, consequence: str) -> None:
        if (index := self._open_coordinate) is not None:
            raise ValueError(f"the set is unbounded along coordinate {index}, so {consequence}")

    @abstractmethod
    def _new_projector(self) -> Projector: ...

    @abstractmethod
    def _sample(self, n: int, random: np.random.Generator) -> Floats: ...

    def _new_barrier(self) -> Barrier:
        if self.affine_dim:
            raise UnsuitableSetError(
                f"a {type(self).__name__} has no barrier; use a Ball, Box, Simplex or Polytope"
            )
        return MappedBarrier(BallBarrier(0), self._hull_map())

    def _hull_map(self) -> AffineMap:
        """A map onto the affine hull that keeps distances, and takes the origin to the centre."""
        return AxisMap(self.center, np.full(self.dim, float(self.affine_dim > 0)))

    def _holds(self, points: Floats, tol: float) -> NDArray[np.bool_]:
        distance: Floats = np.linalg.norm(points - self.project(points), axis=1)
        size = np.linalg.norm(self.center) + self.outer_radius
        return distance <= float(tol * min(1, self.outer_radius) + ROUNDING * size)

    @property
    def _bounds(self) -> tuple[Floats, Floats]:
        """Limits on each coordinate, to which a point is clipped so that they hold exactly."""
        return np.full(self.dim, -np.inf), np.full(self.dim, np.inf)

    @property
    def _inequalities(self) -> Constraints | None:
        """The set as linear constraints in the user's coordinates, if it was given in that way."""
        return None

    @property
    def _facets(self) -> Floats | None:
        """A polyhedron's rows, with rows @ (x - center) ≤ 1 within the affine hull."""
        return None

    @property
    def _spread(self) -> float:
        """A uniform point's standard deviation along any direction, if the set is rounded.

        It is exact for a ball and a simplex.
        """
        return math.sqrt(self.inner_radius * self.outer_radius / (self.affine_dim + 2))

    def _scaled(self, factor: float) -> ConvexSet:
        return Scaled(self, factor)

    def _similar_chart(self, unit: float) -> Chart:
        map = self._hull_map().scaled(unit)
        origin = np.zeros(self.affine_dim)
        domain = Similar(self, map, unit, origin) if self.affine_dim else Point(origin)
        return Chart(domain, map, unit)

    @cached_property
    def _rigid_chart(self) -> Chart:
        """Coordinates within the affine hull, in the user's units."""
        return self._similar_chart(1.0)

    @cached_property
    def _rounded_chart(self) -> Chart:
        return self._similar_chart(self.inner_radius)

    @cached_property
    def _idle_projectors(self) -> list[Projector]:
        return []

    def _to_tree(self) -> Tree:
        """By default only an outline is saved, against which the user's own set is checked."""
        hull = self._hull_map()
        return {
            "class": type(self).__name__,
            "affine_dim": self.affine_dim,
            "center": np.asarray(self.center, float),
            "inner_radius": self.inner_radius,
            "outer_radius": self.outer_radius,
            # A learner's coordinates depend on the basis. One uneven sum of it tells two apart.
            "basis": hull.backward(self.outer_radius / np.arange(1, hull.local_dim + 1)),
        }

    @classmethod
    def _from_tree(cls, tree: Tree, given: Given) -> ConvexSet:
        domain = given.take("domain", tree["class"])
        if not isinstance(domain, ConvexSet) or type(domain).__name__ != tree["class"]:
            raise ValueError(f"domain= must be the {tree['class']} that was saved, not {domain!r}")
        _check_outline(domain, tree)
        return domain

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_idle_projectors"}


def checked_domain(domain: object, *, may_be_open: bool = False) -> ConvexSet:
    if not isinstance(domain, ConvexSet):
        raise TypeError(f"domain must be a set, such as a Box, not {type(domain).__name__}")
    if not may_be_open:
        domain._require_bounded("only Optimizer takes it, with an x0; otherwise add bounds")
    return domain


def _check_outline(domain: ConvexSet, saved: Tree) -> None:
    found = ConvexSet._to_tree(domain)
    for name in ("center", "affine_dim", "inner_radius", "outer_radius", "basis"):
        if np.shape(found[name]) != np.shape(saved[name]) or not np.allclose(
            found[name], saved[name], ROUNDING, 1e-9 * domain.outer_radius * (name != "affine_dim")
        ):
            raise ValueError(f"domain= must be the set that was saved, but its {name} differs")


class Point(ConvexSet):
    """A single point, in any dimension from zero up."""

    def __init__(self, center: Floats) -> None:
        self.dim, self.affine_dim, self.center = len(center), 0, frozen(center)
        self.inner_radius = self.outer_radius = 0.0

    def _new_projector(self) -> Projector:
        return BallProjector(self.center, 0.0)

    def _sample(self, n: int, random: np.random.Generator) -> Floats:
        return np.tile(self.center, (n, 1))

    def _to_tree(self) -> Tree:
        return {"center": self.center}

    @classmethod
    def _from_tree(cls, tree: Tree, given: Given) -> ConvexSet:
        return cls(saved_array(tree, "center", None))


class Similar(ConvexSet):
    """The points that `map` takes into `outer`, where `map` multiplies distances by `unit`.

    Its centre is the origin, except in `Scaled`.
    """

    def __init__(self, outer: ConvexSet, map: AffineMap, unit: float, center: Floats) -> None:
        self._outer, self._map, self._unit = outer, map, unit
        self.dim, self.affine_dim, self.center = len(center), outer.affine_dim, frozen(center)
        self.inner_radius, self.outer_radius = outer.inner_radius / unit, outer.outer_radius / unit

    def _new_projector(self) -> Projector:
        return LocalProjector(self._outer._new_projector(), self._map)

    def _new_barrier(self) -> Barrier:
        return MappedBarrier(self._outer._new_barrier(), self._map, inverts=True)

    @property
    def _facets(self) -> Floats | None:
        if (rows := self._outer._facets) is None:
            return None
        return rows @ (self._map.backward(self.center + np.eye(self.dim)) - self._outer.center).T

    def _sample(self, n: int, random: np.random.Generator) -> Floats:
        return self._map.forward(self._outer._sample(n, random))

    def _scaled(self, factor: float) -> ConvexSet:
        return Similar(self._outer, self._map.scaled(1 / factor), self._unit / factor, self.center)

    def _to_tree(self) -> Tree:
        outer = to_tree(self._outer, ConvexSet)
        return {"outer": outer, "map": to_tree(self._map), "unit": self._unit}

    @classmethod
    def _from_tree(cls, tree: Tree, given: Given) -> ConvexSet:
        whole = given.unused.get("domain")
        # A custom set may be handed back as the learner had it: scaled, or in a chart.
        if isinstance(whole, Similar):
            given.unused["domain"] = whole._outer
        outer = from_tree(tree["outer"], given, ConvexSet)  # type: ignore[type-abstract]
        domain = cls._around(outer, tree, given)
        if isinstance(whole, Similar):
            _check_outline(whole, ConvexSet._to_tree(domain))
        return domain

    @classmethod
    def _around(cls, outer: ConvexSet, tree: Tree, given: Given) -> ConvexSet:
        map = from_tree(tree["map"], given, AffineMap)
        if (map.dim, map.local_dim) != (outer.dim, outer.affine_dim):
            raise ValueError("the saved map does not fit its set")
        return Similar(outer, map, saved_size(tree, "unit"), np.zeros(map.local_dim))


class Scaled(Similar):
    """`outer`, shrunk about its centre."""

    def __init__(self, outer: ConvexSet, factor: float) -> None:
        grow = AxisMap(outer.center - outer.center / factor, np.full(outer.dim, 1 / factor))
        super().__init__(outer, grow, 1 / factor, outer.center)
        self._factor = factor

    def _hull_map(self) -> AffineMap:
        return self._outer._hull_map()

    def _scaled(self, factor: float) -> ConvexSet:
        return self._outer.scaled(self._factor * factor)

    @cached_property
    def _rounded_chart(self) -> Chart:
        chart = self._outer.rounded()
        return Chart(chart.domain, chart._map.scaled(self._factor), chart.stretch * self._factor)

    def _to_tree(self) -> Tree:
        return {"outer": to_tree(self._outer, ConvexSet), "factor": self._factor}

    @classmethod
    def _around(cls, outer: ConvexSet, tree: Tree, given: Given) -> ConvexSet:
        return outer.scaled(tree["factor"])

    def __repr__(self) -> str:
        return f"{self._outer!r}.scaled({self._factor})"


def brief(array: Floats) -> str:
    return np.array2string(array, separator=", ", threshold=8, edgeitems=2)
