"""The numeric parameters' constraints as a mixed-integer program over their positions."""

import contextlib
import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from bcofast.core.checks import Floats
from bcofast.sets import Polytope
from bcofast.tuning._exact_search import solve
from bcofast.tuning._lattice import Lattice
from bcofast.tuning._system import Exact, OutOfWorkError, Row, Sparse, System, merged
from bcofast.tuning._text import Comparison
from bcofast.tuning.parameters import Range, fraction

#: A strict inequality on reals is kept at most this far from equality, as a share of its size.
STRICTNESS = Fraction(1, 10**9)
#: A row needs only this share, which outweighs the error that `Grid` allows in it.
ROW_STRICTNESS = Fraction(1, 2**41)
#: A strict bound takes at most this share of the range that the bounds leave.
STRICT_SHARE = 2**-10
#: Floats are multiples of this, so any that keep a strict inequality keep it by a like margin.
FINEST = Fraction(1, 2**1074)
#: Room for rounding error is left for open variables of this many times their scales.
OPEN_REACH = 2**12


class Program:
    """low ≤ rows @ u ≤ high and lb ≤ u ≤ ub, where u is whole in its `discrete` entries.

    An `exact` row is whole numbers throughout, and floats evaluate it without error. `sizes` bounds
    the sum of each row's terms' magnitudes.

    `lb` and `ub` are finite. Where `open_below` or `open_above` is set, they are only the furthest
    positions that can be played. An open variable's size is then judged from its `anchor`, which is
    its start, and `sizes` is an estimate.

    `is_empty` is set if the floats plainly admit no solution. Only `is_solvable` gives a proof.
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
        self._pinned = {self._index[name]: position for name, position in pinned.items()}
        for j, position in self._pinned.items():
            self.lb[j] = self.ub[j] = position
        self.is_empty = False
        #: The comparison behind each row.
        self.sources: list[Comparison] = []
        self._found: list[tuple[Floats, float, float, float, bool]] = []
        #: Each row as whole weights, and the factor that turns those into its entry of `rows`.
        self.whole_rows: list[tuple[Sparse, Fraction]] = []
        #: The right side of each row that is an equality among discrete variables, by its index.
        self.whole_sides: dict[int, int] = {}
        self._given: list[tuple[Sparse, str, Fraction]] = []
        self._strict_bounds: list[tuple[int, bool, float, float]] = []
        for comparison in comparisons:
            self._add(comparison)
        self._close_strict_bounds()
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
        self._step_limits = [
            2 * each.max_step / (each.step or 1) if each.max_step and not each.log else math.inf
            for each in ranges.values()
        ]

    def _add(self, comparison: Comparison) -> None:
        weights, limit, relation = {}, comparison.limit, comparison.relation
        for name, weight in comparison.weights.items():
            origin, step = self._lines[self._index[name]]
            weights[self._index[name]], limit = weight * step, limit - weight * origin
        if not weights:
            self._given.append(({}, relation, limit))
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
        whole = {
            j: w.numerator // unit.numerator * (unit.denominator // w.denominator)
            for j, w in weights.items()
        }
        whole_unit, side = unit, limit / unit
        self._given.append((whole, relation, side))
        largest, is_whole = max(map(abs, weights.values())), self.discrete[list(weights)].all()
        exact = bool(is_whole) and max(size, largest) < 2**53 * unit
        self.is_empty |= bool(is_whole) and relation == "==" and side.denominator > 1
        if largest > 2**20 * unit and not exact:
            unit = largest
        size, most, limit = size / unit, most / unit, limit / unit
        limit = max(-2 * most - 1, min(limit, 2 * most + 1))  # so that it fits a float
        if exact:
            limit = Fraction(math.ceil(limit) - 1 if relation == "<" else math.floor(limit))
        elif relation == "<" and len(weights) > 1:
            limit -= min(STRICTNESS * usual / unit, ROW_STRICTNESS * size)
        row = np.zeros(len(self.lb))
        row[list(weights)] = [weight / unit for weight in weights.values()]
        low, high = float(limit) if relation == "==" else -math.inf, float(limit)
        if len(weights) > 1:
            if is_whole and relation == "==":
                self.whole_sides[len(self._found)] = math.floor(side)
            self._found.append((row, low, high, float(size), exact))
            self.whole_rows.append((whole, whole_unit / unit))
            self.sources.append(comparison)
        else:
            (j,) = weights
            low, high = (low, high) if row[j] > 0 else (-high, -low)
            self.lb[j], self.ub[j] = max(self.lb[j], low), min(self.ub[j], high)
            if relation == "<" and not exact:
                end, margin = high if row[j] > 0 else low, float(STRICTNESS * usual / unit)
                self._strict_bounds.append((j, row[j] > 0, end, margin))

    def _close_strict_bounds(self) -> None:
        """This comes last, since a margin depends on the room that the other bounds leave."""
        rooms = (self.ub - self.lb) * STRICT_SHARE
        for j, is_upper, end, usual in self._strict_bounds:
            margin = max(min(usual, rooms[j]), math.ulp(end))
            if is_upper:
                self.ub[j] = min(self.ub[j], end - margin)
            else:
                self.lb[j] = max(self.lb[j], end + margin)

    @cached_property
    def widths(self) -> Floats:
        """The lengths in which to measure moves: a range, or the part that one step can reach."""
        # Positions are counted from the start if a range has no lower end.
        scales = np.maximum(
            self._scales, [abs(float(at) / float(step)) for at, step in self._lines]
        )
        widths = np.where(self.open_below | self.open_above, scales, self.ub - self.lb)
        widths = np.minimum(widths, self._step_limits)
        return np.where(self.discrete | (widths <= 0), np.maximum(widths, 1), widths)

    @property
    def has_bands(self) -> bool:
        """Whether some row may limit discrete variables from both sides."""
        if not self.rows[:, self.discrete].any():
            return False
        supports = {frozenset(weights) for weights, _ in self.whole_rows}
        return bool((self.low == self.high).any()) or len(supports) < len(self.rows)

    @cached_property
    def lattice(self) -> Lattice:
        return Lattice(self._system)

    @cached_property
    def _system(self) -> System:
        """The constraints as they were written, with no margin and no rounding error."""
        discrete: list[bool] = self.discrete.tolist()
        lb: list[Exact] = []
        ub: list[Exact] = []
        for j, ends in enumerate(self._ends):
            ends = (self._pinned[j],) * 2 if j in self._pinned else ends
            for bounds, end in zip((lb, ub), ends, strict=True):
                bounds.append(int(end) if discrete[j] else fraction(end))
        given, rows = [], []
        for weights, relation, side in self._given:
            high = side - FINEST / side.denominator if relation == "<" else side
            given.append(Row(weights, high if relation == "==" else None, high))
        for row in merged(given, discrete):
            if len(row.weights) == 1:
                (j,) = row.weights
                lb[j] = lb[j] if row.low is None else max(lb[j], row.low)
                ub[j] = ub[j] if row.high is None else min(ub[j], row.high)
            else:
                rows.append(row)
        is_open = self.open_below | self.open_above
        center = np.where(is_open, self.anchor.clip(self.lb, self.ub), (self.lb + self.ub) / 2)
        center = center.clip(*np.array(self._ends, float).reshape(-1, 2).T)
        return System(rows, lb, ub, discrete, self.widths.tolist(), center.tolist())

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
        with contextlib.suppress(OutOfWorkError):
            return solve(self._system, self.lattice) is not None
        return True

    def nearest(self, target: Floats) -> Floats | None:
        """A solution near the target, if one is found. It is too slow for the rounds."""
        system = replace(self._system, center=target.clip(self.lb, self.ub).tolist())
        try:
            solution = solve(system, Lattice(system))
        except OutOfWorkError:
            return None
        if solution is None:
            return None
        found = np.array(solution, float).clip(self.lb, self.ub)
        near, whole = self.around(found), found.round().clip(self.lb, self.ub)
        lb, ub = (np.where(self.discrete, whole, end) for end in (near.lb, near.ub))
        if self.discrete.all():
            return lb
        # The solution may lie on a face, where rounding error would break an inequality.
        try:
            part = polytope(self.rows, self.low, self.high, lb, ub)
            return np.where(self.discrete, lb, part.scaled(1 - 1e-9).project(target)).clip(lb, ub)
        except ValueError, ArithmeticError:
            return found


def polytope(rows: Floats, low: Floats, high: Floats, lb: Floats, ub: Floats) -> Polytope:
    equal = low == high
    return Polytope(rows[~equal], high[~equal], rows[equal], high[equal], lb, ub)
