"""A set known only by its projection."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from bcofast.core.checks import Floats, positive, set_data, set_point
from bcofast.sets._maps import AffineMap, DenseMap
from bcofast.sets._projectors import CallbackProjector, Projector
from bcofast.sets.base import ConvexSet

#: The radii are spot-checked along this many axes.
CHECKED_AXES = 16


class CustomSet(ConvexSet):
    """A convex set given by the user's own projection.

    Parameters
    ----------
    project : callable
        Takes one point, and returns the nearest point of the set.
    center : array_like
    inner_radius, outer_radius : float
        Within the affine hull, ball(center, inner_radius) ⊆ set ⊆ ball(center, outer_radius).
        Learners stay in the set only if the first is true. Both are spot-checked.
    basis : array_like, optional
        For a flat set, independent vectors that span its affine hull's directions. They may be
        the columns or the rows.
    """

    def __init__(
        self,
        project: Callable[[Floats], ArrayLike],
        center: ArrayLike,
        inner_radius: float,
        outer_radius: float,
        basis: ArrayLike | None = None,
    ) -> None:
        if not callable(project):
            raise TypeError(f"project must be a function, not {type(project).__name__}")
        self._function = project
        self.center = set_point(center, "center")
        self.dim = len(self.center)
        self.outer_radius = positive(outer_radius, "outer_radius", or_zero=True)
        self.inner_radius = positive(inner_radius, "inner_radius", or_zero=not self.outer_radius)
        if self.inner_radius > self.outer_radius:
            raise ValueError(f"inner_radius {inner_radius} exceeds outer_radius {outer_radius}")
        self._basis = None
        self.affine_dim = self.dim if self.outer_radius else 0
        if basis is not None and self.outer_radius:
            self._basis = _orthonormal_columns(basis, self.dim)
            self.affine_dim = self._basis.shape[1]
        self._check_radii()

    def _check_radii(self) -> None:
        axes = np.eye(min(self.affine_dim, CHECKED_AXES), self.affine_dim)
        directions = np.vstack([np.zeros(self.affine_dim), axes, -axes])
        hull = self._hull_map()
        # The user's projection may be iterative, so only a clear miss counts.
        room = 1e-6 * self.outer_radius + 1e-12 * np.linalg.norm(self.center)
        rim = hull.backward(self.inner_radius * directions)
        outside = np.linalg.norm(self.project(rim) - rim, axis=1) > room
        if outside[0]:
            raise ValueError("center is not in the set: project moves it")
        if outside.any():
            raise ValueError(
                f"inner_radius {self.inner_radius} is too large: {rim[outside][0]} is not in the "
                "set. If the set is flat, give its basis."
            )
        far = self.project(hull.backward(10 * self.outer_radius * directions))
        reach = np.linalg.norm(far - self.center, axis=1).max()
        if reach > self.outer_radius + room:
            raise ValueError(
                f"outer_radius {self.outer_radius} is too small: the set reaches {reach} from "
                "its centre, and may be unbounded"
            )

    def _new_projector(self) -> Projector:
        return CallbackProjector(self.dim, self._function)

    def _hull_map(self) -> AffineMap:
        if self._basis is None:
            return super()._hull_map()
        return DenseMap(self.center, self._basis, self._basis.T)

    def _sample(self, n: int, random: np.random.Generator) -> Floats:
        """Hit-and-run. A chord's ends are unknown, so a step shrinks a bracket until it hits."""
        hull, k = self._hull_map(), self.affine_dim
        steps = 10 + k * k
        z, points = np.zeros(k), np.empty((n, k))
        for i in range(-10, n):
            for direction in random.standard_normal((steps, k)):
                span = 2 * self.outer_radius / np.linalg.norm(direction)
                low = -span * 2 * random.random()
                bracket = [low, low + 2 * span]
                for _ in range(100):
                    t = random.uniform(*bracket)
                    if self._holds(hull.backward([z + t * direction]), 1e-12)[0]:
                        z = z + t * direction
                        break
                    bracket[int(t > 0)] = t
            if i >= 0:
                points[i] = z
        return hull.backward(points)

    def __repr__(self) -> str:
        return f"<CustomSet of dimension {self.affine_dim} in {self.dim} coordinates>"


def _orthonormal_columns(basis: ArrayLike, dim: int) -> Floats:
    vectors = set_data(basis, "basis", ndim=2)
    if len(vectors) != dim:
        vectors = vectors.T
    if len(vectors) != dim or not vectors.size:
        raise ValueError(f"basis must have shape ({dim}, vectors), not {np.shape(basis)}")
    if np.linalg.matrix_rank(vectors) < vectors.shape[1]:
        raise ValueError("the vectors of basis are not independent")
    return np.asarray(np.linalg.qr(vectors)[0], dtype=np.float64)
