"""The numeric parameters' constraints as a mixed-integer program over their positions."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from bcofast.core.checks import Floats
from bcofast.sets import Polytope
from bcofast.tuning._text import Comparison
from bcofast.tuning.parameters import Range

#: A strict inequality on reals is kept this far from equality, as a share of its terms' size.
STRICTNESS = Fraction(1, 10**9)
#: The solver gives up after this many nodes. A limit on time would make the trials irreproducible.
MAX_NODES = 20_000
#: Room for rounding error is left for open variables of this many times their scales.
OPEN_REACH = 2**12


class Program:
    """low ≤ rows @ u ≤ high and lb ≤ u ≤ ub, where u is whole in its `discrete` entries.

    An `exact` row is whole numbers throughout, and floats evaluate it without error. `sizes` bounds
    the sum of each row's terms' magnitudes.

    `lb` and `ub` are finite. Where `open_below` or `open_above` is set, they are only the furthest
    positions that can be played. An open variable's size is then judged from its `anchor`, which is
    its start, and `sizes` is an estimate.
    """

    def __init__(
        self,
        ranges: Mapping[str, Range],
        comparisons: Sequence[Comparison],
        pinned: Mapping[str, float],
    ) -> None:
        self._index = {name: index for index, name in enumerate(ranges)}
        self._lines = [each._line for each in ranges.values()]
        self._ends = [each._ends for each in ranges.values()]
        self.discrete = np.array([each.step is not None for each in ranges.values()], bool)
        self.lb, self.ub = np.array(self._ends, float).reshape(-1, 2).T.copy()
        limits = self.lb.copy(), self.ub.copy()
        self._is_open = np.array([each._is_open for each in ranges.values()], bool).reshape(-1, 2)
        self.anchor, self._scales = self.lb.copy(), [max(map(abs, ends)) for ends in self._ends]
        for j, (name, each) in enumerate(ranges.items()):
            if each.start is not None and any(each._is_open):
                self.anchor[j] = each._position(each.start, name)
                known = [self.anchor[j], *np.array(self._ends[j])[~self._is_open[j]]]
                self._scales[j] = float(max(map(abs, known))) or 1
        for name, position in pinned.items():
            self.lb[self._index[name]] = self.ub[self._index[name]] = position
        self.is_empty = False
        #: The comparison behind each row.
        self.sources: list[Comparison] = []
        self._found: list[tuple[Floats, float, float, float, bool]] = []
        for comparison in comparisons:
            self._add(comparison)
        self.is_empty |= bool((self.lb > self.ub).any())
        # A pin, or a constraint on one variable, may have closed an end.
        self.open_below, self.open_above = (
            self._is_open.T & np.equal(limits, (self.lb, self.ub)) & (self.lb < self.ub)
        )
        self.rows = np.reshape([row[0] for row in self._found], (len(self._found), len(ranges)))
        self.low, self.high, self.sizes, exact = (
            np.array([row[1:] for row in self._found], float).reshape(-1, 4).T.copy()
        )
        self.exact = exact > 0

    def _add(self, comparison: Comparison) -> None:
        weights, limit, relation = {}, comparison.limit, comparison.relation
        for name, weight in comparison.weights.items():
            origin, step = self._lines[self._index[name]]
            weights[self._index[name]], limit = weight * step, limit - weight * origin
        if not weights:
            self.is_empty |= not {"<": limit > 0, "<=": limit >= 0, "==": limit == 0}[relation]
            return
        most = Fraction(
            sum(abs(w) * Fraction(max(map(abs, self._ends[j]))) for j, w in weights.items())
        )
        size = usual = most
        if self._is_open[list(weights)].any():
            terms = (abs(w) * Fraction(self._scales[j]) for j, w in weights.items())
            usual = min(most, sum(terms, abs(limit)))
            size = min(most, OPEN_REACH * usual)
        # In this unit the weights are whole numbers with no common factor.
        unit = Fraction(
            math.gcd(*(weight.numerator for weight in weights.values())),
            math.lcm(*(weight.denominator for weight in weights.values())),
        )
        largest = max(map(abs, weights.values()))
        exact = bool(self.discrete[list(weights)].all()) and max(size, largest) < 2**53 * unit
        if largest > 2**20 * unit and not exact:
            unit = largest
        size, most, limit = size / unit, most / unit, limit / unit
        limit = max(-2 * most - 1, min(limit, 2 * most + 1))  # so that it fits a float
        if exact:
            self.is_empty |= relation == "==" and limit.denominator > 1
            limit = Fraction(math.ceil(limit) - 1 if relation == "<" else math.floor(limit))
        elif relation == "<":
            limit -= STRICTNESS * usual / unit
        row = np.zeros(len(self.lb))
        row[list(weights)] = [weight / unit for weight in weights.values()]
        low, high = float(limit) if relation == "==" else -math.inf, float(limit)
        if len(weights) > 1:
            self._found.append((row, low, high, float(size), exact))
            self.sources.append(comparison)
        else:
            (j,) = weights
            low, high = (low, high) if row[j] > 0 else (-high, -low)
            self.lb[j], self.ub[j] = max(self.lb[j], low), min(self.ub[j], high)

    def around(self, point: Floats) -> Program:
        """This program with its open ends closed, at half their scales from a point."""
        closed, reach = copy.copy(self), np.maximum(self._scales, abs(point)) / 2
        point = point.clip(self.lb, self.ub)
        closed.lb = np.where(self.open_below, np.maximum(self.lb, point - reach), self.lb)
        closed.ub = np.where(self.open_above, np.minimum(self.ub, point + reach), self.ub)
        closed.open_below = closed.open_above = np.zeros(len(point), bool)
        return closed

    def is_solvable(self) -> bool:
        """False only where that is certain."""
        return not self.is_empty and (not len(self.rows) or self._solve(None)[0] != 2)

    def nearest(self, target: Floats) -> Floats | None:
        """A solution near the target, if one is found. It takes milliseconds."""
        _, found = self._solve(target)
        if found is None:
            return None
        near, whole = self.around(found), found.round().clip(self.lb, self.ub)
        lb, ub = (np.where(self.discrete, whole, end) for end in (near.lb, near.ub))
        if self.discrete.all():
            return lb
        # The solver's tolerance is far looser than a projection's.
        try:
            part = polytope(self.rows, self.low, self.high, lb, ub)
            return np.where(self.discrete, lb, part.scaled(1 - 1e-9).project(target)).clip(lb, ub)
        except (ValueError, ArithmeticError):
            return None

    def _solve(self, target: Floats | None) -> tuple[int, Floats | None]:
        """The status of `milp`, and the solution with the least sum of distances to the target."""
        from scipy import optimize, sparse

        n, free = len(self.lb), np.full(len(self.lb), np.inf)
        origin = np.where(self.open_below, np.minimum(self.anchor, self.ub), self.lb)
        target = origin if target is None else target
        # Reals are measured in their widths, since the solver's tolerances are absolute.
        widths = np.where(self.ub > self.lb, self.ub - self.lb, 1)
        widths = np.where(self.open_below | self.open_above, self._scales, widths)
        units, one = np.where(self.discrete, 1, widths), sparse.eye_array(n)
        rows, base, goal = self.rows * units, self.rows @ origin, (target - origin) / units
        scales = np.where(self.exact, 1, abs(rows).max(axis=1))
        blocks: Any = [[sparse.coo_array(rows / scales[:, None]), None], [one, -one], [-one, -one]]
        least = np.where(self.open_below, -np.inf, 0)
        most = np.where(self.open_above, np.inf, (self.ub - origin) / units)
        result = optimize.milp(
            np.r_[np.zeros(n), np.where(self.discrete, 1, 1e-3)],
            integrality=np.r_[self.discrete, np.zeros(n)].astype(int),
            bounds=optimize.Bounds(np.r_[least, np.zeros(n)], np.r_[most, free]),
            constraints=optimize.LinearConstraint(
                sparse.block_array(blocks),
                np.r_[(self.low - base) / scales, -free, -free],
                np.r_[(self.high - base) / scales, goal, -goal],
            ),
            # HiGHS's presolve can end in an error, and print, on small infeasible programs.
            options={"node_limit": MAX_NODES, "presolve": False},
        )
        return result.status, None if result.x is None else origin + units * result.x[:n]


def polytope(rows: Floats, low: Floats, high: Floats, lb: Floats, ub: Floats) -> Polytope:
    equal = low == high
    return Polytope(rows[~equal], high[~equal], rows[equal], high[equal], lb, ub)
