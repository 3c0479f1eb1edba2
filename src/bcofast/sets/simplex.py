"""The simplex of shares."""

import math

import numpy as np

from bcofast.core.checks import MAX_DIM, Floats, count, frozen, positive
from bcofast.sets._barriers import Barrier, SimplexBarrier
from bcofast.sets._constraints import Constraints
from bcofast.sets._maps import AffineMap, SumZeroMap
from bcofast.sets._projectors import Projector, SimplexProjector
from bcofast.sets._samplers import in_simplex
from bcofast.sets.base import ConvexSet
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, saved_array


class Simplex(ConvexSet):
    """The points of `dim` coordinates that are non-negative and sum to `total`.

    Parameters
    ----------
    dim : int
    total : float
    """

    def __init__(self, dim: int, total: float = 1.0) -> None:
        self.dim = count(dim, "dim", most=MAX_DIM)
        self.total = positive(total, "total", or_zero=True)
        self.center = frozen(np.full(self.dim, self.total / self.dim))
        self.affine_dim = self.dim - 1 if self.total else 0
        self.outer_radius = self.total * math.sqrt(self.affine_dim / self.dim)
        self.inner_radius = self.outer_radius / max(1, self.affine_dim)

    def _new_projector(self) -> Projector:
        return SimplexProjector(self.dim, self.total)

    def _new_barrier(self) -> Barrier:
        return SimplexBarrier(self.dim, self.total) if self.affine_dim else super()._new_barrier()

    def _sample(self, n: int, random: np.random.Generator) -> Floats:
        return in_simplex(self.dim, self.total, n, random)

    @property
    def _bounds(self) -> tuple[Floats, Floats]:
        return np.zeros(self.dim), np.full(self.dim, self.total)

    @property
    def _inequalities(self) -> Constraints:
        total = np.array([self.total / self.dim])
        return Constraints(np.full((1, self.dim), 1 / self.dim), total, total, *self._bounds)

    @property
    def _facets(self) -> Floats:
        return np.diag(-1 / self.center)

    def _hull_map(self) -> AffineMap:
        return SumZeroMap(self.center, 1.0) if self.affine_dim else super()._hull_map()

    def _to_tree(self) -> Tree:
        # The centre stands for `dim`, so that a small file cannot describe a huge set.
        return {"center": self.center, "total": self.total}

    @classmethod
    def _from_tree(cls, tree: Tree, given: Given) -> ConvexSet:
        return cls(len(saved_array(tree, "center", None)), tree["total"])

    def __repr__(self) -> str:
        return f"Simplex({self.dim}, total={self.total})"
