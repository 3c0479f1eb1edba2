"""A polytope's constraints within the solutions of its equalities, for faster projection."""

from typing import NamedTuple

import numpy as np

from bcofast.sets._constraints import Constraints
from bcofast.sets._hull import DEPENDENT, FLAT, solve_equalities
from bcofast.sets._maps import DenseMap
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import Given, from_tree, saved_size, to_tree

#: With more equalities than this for each variable, it is faster to eliminate them than to keep
#: them tight, although the bounds then become dense rows.
ELIMINATED_SHARE = 0.15
#: Elimination mixes the variables, so it is not used where their sizes differ by more than this.
UNLIKE_UNITS = 2.0**22


class Reduction(NamedTuple):
    hull: DenseMap
    constraints: Constraints
    blur: float

    def to_tree(self) -> Tree:
        hull, constraints = to_tree(self.hull), self.constraints.to_tree()
        return {"hull": hull, "constraints": constraints, "blur": self.blur}

    @classmethod
    def from_tree(cls, tree: Tree, dim: int) -> Reduction:
        hull = from_tree(tree["hull"], Given(), DenseMap)
        if hull.dim != dim:
            raise ValueError("the saved hull does not fit its polytope")
        inner = Constraints.from_tree(tree["constraints"], hull.local_dim)
        return cls(hull, inner, saved_size(tree, "blur"))


def eliminate_equalities(given: Constraints) -> Reduction | None:
    """None where it would not pay."""
    if np.count_nonzero(given.low == given.high) <= ELIMINATED_SHARE * len(given.lb):
        return None
    if given.units.max() > UNLIKE_UNITS * given.units.min():
        return None
    origin, basis = solve_equalities(*given.equalities())
    rows = np.vstack([given.rows @ basis, basis])
    values = np.r_[given.rows @ origin, origin]
    low, high = np.r_[given.low, given.lb] - values, np.r_[given.high, given.ub] - values
    blur = float(np.linalg.norm(origin))
    constant = np.linalg.norm(rows, axis=1) <= DEPENDENT
    if not basis.size or np.maximum(low, -high)[constant].max(initial=0) > FLAT * blur:
        return None  # a point, or likely empty: the solver decides
    kept = ~constant & (np.isfinite(low) | np.isfinite(high))
    free = np.full(basis.shape[1], np.inf)
    reduced = Constraints(rows[kept], low[kept], high[kept], -free, free)
    return Reduction(DenseMap(origin, basis, basis.T), reduced, blur)
