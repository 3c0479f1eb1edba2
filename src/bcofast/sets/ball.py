"""The Euclidean ball."""

import numpy as np
from numpy.typing import ArrayLike

from bcofast.core.checks import Floats, positive, set_point
from bcofast.sets._barriers import BallBarrier, Barrier, MappedBarrier
from bcofast.sets._projectors import BallProjector, Projector
from bcofast.sets._samplers import in_ball
from bcofast.sets.base import Chart, ConvexSet, brief
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, saved_array


class Ball(ConvexSet):
    """The points within `radius` of `center`.

    Parameters
    ----------
    center : array_like
    radius : float
        Zero gives a single point.
    """

    def __init__(self, center: ArrayLike, radius: float) -> None:
        self.center = set_point(center, "center")
        self.radius = positive(radius, "radius", or_zero=True)
        self.inner_radius = self.outer_radius = self.radius
        self.dim = len(self.center)
        self.affine_dim = self.dim if self.radius else 0

    def _new_projector(self) -> Projector:
        return BallProjector(self.center, self.radius)

    def _new_barrier(self) -> Barrier:
        return MappedBarrier(BallBarrier(self.affine_dim), self.rounded()._map)

    def _sample(self, n: int, random: np.random.Generator) -> Floats:
        return in_ball(self.center, self.radius, n, random)

    def _scaled(self, factor: float) -> Ball:
        return Ball(self.center, factor * self.radius)

    def _similar_chart(self, unit: float) -> Chart:
        if not self.radius:
            return super()._similar_chart(unit)
        domain = Ball(np.zeros(self.dim), self.radius / unit)
        return Chart(domain, self._hull_map().scaled(unit), unit)

    def _to_tree(self) -> Tree:
        return {"center": self.center, "radius": self.radius}

    @classmethod
    def _from_tree(cls, tree: Tree, given: Given) -> ConvexSet:
        return cls(saved_array(tree, "center", None), tree["radius"])

    def __repr__(self) -> str:
        return f"Ball({brief(self.center)}, {self.radius})"
