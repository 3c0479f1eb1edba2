"""Linear constraints, read from the forms that users give and reduced to one clean form."""

import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import Floats, check_order, set_data
from bcofast.storage.archive import Tree
from bcofast.storage.saveable import saved_array

MAX_DIM = 5_000
MAX_ROWS = 200_000
MAX_ENTRIES = 100_000_000

#: Two numbers this close, relative to their size, differ only by how they were scaled.
SAME = 8 * np.finfo(float).eps
#: Limits that cross by this share were meant to meet, and lost digits on the way.
CROSSING = 2.0**-42
#: A term this many bits below the others in its row says nothing of its variable's size.
RESIDUE_BITS = 16


@dataclass(frozen=True)
class Constraints:
    """low ≤ rows @ x ≤ high, and lb ≤ x ≤ ub. No row is longer than 1."""

    rows: Floats
    low: Floats
    high: Floats
    lb: Floats
    ub: Floats

    @cached_property
    def padded_rows(self) -> Floats:
        """The rows at a length that the solver's vector kernels cover without a remainder."""
        spare = -self.rows.shape[1] % 4
        return np.hstack([self.rows, np.zeros((len(self.rows), spare))]) if spare else self.rows

    @cached_property
    def inverse_lengths(self) -> Floats:
        return 1 / _row_norms(self.rows)

    def equalities(self) -> tuple[Floats, Floats]:
        """(E, e) with E x = e, fixed variables included."""
        return self._stack((self.low == self.high, self.lb == self.ub), self.high, self.ub)

    def inequalities(self) -> tuple[Floats, Floats]:
        """(A, b) with A x ≤ b, bounds included."""
        rows, axes = self.low < self.high, self.lb < self.ub
        upper = self._stack(
            (rows & (self.high < np.inf), axes & (self.ub < np.inf)), self.high, self.ub
        )
        lower = self._stack(
            (rows & (self.low > -np.inf), axes & (self.lb > -np.inf)), self.low, self.lb
        )
        return np.vstack([upper[0], -lower[0]]), np.concatenate([upper[1], -lower[1]])

    def _stack(self, chosen: tuple[Any, Any], sides: Floats, ends: Floats) -> tuple[Floats, Floats]:
        rows, axes = chosen
        units = (np.flatnonzero(axes)[:, None] == np.arange(len(axes))).astype(float)
        return np.vstack([self.rows[rows], units]), np.concatenate([sides[rows], ends[axes]])

    @cached_property
    def units(self) -> Floats:
        """A power of two for each variable, near the size that the data suggest for it."""
        present = self.rows != 0
        logs = np.log2(abs(self.rows), where=present, out=np.zeros_like(self.rows))
        side, has_side = _log_extent(self.low, self.high, 1)
        bound, has_bound = _log_extent(self.lb, self.ub, 2.0**-RESIDUE_BITS)
        unit = bound
        for _ in range(2):
            # Least squares on log|entry| ≈ log(row's size) - log(unit), by alternating means.
            pattern = present.astype(float)
            row_sums, column_sums = (logs.sum(axis, where=present) for axis in (1, 0))
            per_row = np.maximum(pattern.sum(axis=1) + has_side, 1)
            per_column = np.maximum(pattern.sum(axis=0) + has_bound, 1)
            for _ in range(12):
                size = (row_sums + pattern @ unit + side) / per_row
                unit = (size @ pattern - column_sums + bound) / per_column
            # Entries far below the fit are rounding residue, and would drag it.
            present &= logs + unit > size[:, None] - RESIDUE_BITS
            has_side &= side > size - RESIDUE_BITS
            side = side * has_side
        # A variable is never larger than its own range.
        unit = np.where(np.isfinite(self.ub - self.lb) & has_bound, np.minimum(unit, bound), unit)
        return np.exp2(np.round(unit))

    def moved(self, center: Floats, factor: float, to: Floats) -> Constraints:
        """The constraints on to + factor * (x - center)."""
        before, after = self.rows @ center, self.rows @ to
        low, high = (after + factor * (side - before) for side in (self.low, self.high))
        lb, ub = (to + factor * (end - center) for end in (self.lb, self.ub))
        return Constraints(self.rows, low, high, lb, ub)

    def to_tree(self) -> Tree:
        return {"rows": self.rows, "low": self.low, "high": self.high, "lb": self.lb, "ub": self.ub}

    @classmethod
    def from_tree(cls, tree: Tree, dim: int | None = None) -> Constraints:
        rows = saved_array(tree, "rows", None, dim)
        low, high = (saved_array(tree, end, len(rows), infinite=True) for end in ("low", "high"))
        lb, ub = (saved_array(tree, end, rows.shape[1], infinite=True) for end in ("lb", "ub"))
        if not 0 < len(lb) <= MAX_DIM:
            raise ValueError(f"the saved polytope has {len(lb):,} variables")
        return cls(rows, low, high, lb, ub)

    def in_units(self) -> Constraints:
        return self.divided(self.units)

    def divided(self, units: Floats) -> Constraints:
        """The same constraints on x / units."""
        rows = self.rows * units
        norms = _row_norms(rows)
        rows /= norms[:, None]
        return Constraints(
            rows, self.low / norms, self.high / norms, self.lb / units, self.ub / units
        )

    def on_axes(self, free: NDArray[np.bool_], origin: Floats) -> Constraints:
        """The constraints on (x - origin)[free], where the other variables are at `origin`."""
        varies = self.rows[:, free].any(axis=1)
        rows = self.rows[varies]
        low, high = (side[varies] - rows @ origin for side in (self.low, self.high))
        lb, ub = ((end - origin)[free] for end in (self.lb, self.ub))
        return Constraints(rows[:, free], low, high, lb, ub)


def _log_extent(low: Floats, high: Floats, least_share: float) -> tuple[Floats, Any]:
    """log2 of each range's width, but at least that share of its ends; and where it is not zero."""
    ends = np.where(np.isfinite([low, high]), np.abs([low, high]), 0).max(axis=0)
    has_width = np.isfinite(high - low) & (low < high)
    extent = np.where(has_width, np.maximum(high - low, least_share * ends), ends)
    return np.log2(np.where(extent > 0, extent, 1)), extent > 0


def _row_norms(rows: Floats) -> Floats:
    largest = abs(rows).max(axis=1, initial=0)
    shrunk = rows / np.where(largest > 0, largest, 1)[:, None]
    return np.asarray(largest * np.sqrt(np.einsum("ij,ij->i", shrunk, shrunk)))


def read_constraints(
    A_ub: Any, b_ub: Any, A_eq: Any, b_eq: Any, lb: Any, ub: Any, bounds: Any, constraints: Any
) -> Constraints:
    """Check `Polytope`'s arguments, and clean them."""
    bounds, constraints = _sort_scipy_objects(A_ub, lb, bounds, constraints)
    A_ub, lb = (None if _is_scipy_object(value) else value for value in (A_ub, lb))
    if bounds is not None:
        if lb is not None or ub is not None:
            raise ValueError("give either bounds, or lb and ub")
        # SciPy stores a single number as an array of one.
        lb, ub = np.squeeze(bounds.lb), np.squeeze(bounds.ub)

    given = [("a constraint's A", c.A, "its lb", c.lb, "its ub", c.ub) for c in constraints]
    for name, matrix, side in (("ub", A_ub, b_ub), ("eq", A_eq, b_eq)):
        if (matrix is None) != (side is None):
            raise ValueError(f"A_{name} and b_{name} must be given together")
        if matrix is not None:
            low = side if name == "eq" else -np.inf
            given.append((f"A_{name}", matrix, f"b_{name}", low, f"b_{name}", side))
    shapes = [_shape(block[1], block[0]) for block in given]
    widths = [shape[-1] for shape in shapes if shape[-1]]
    widths += [len(end) for end in (lb, ub) if _shape(end, "a bound") not in ((), (0,))]
    if bounds is not None and not widths:
        widths = [1]
    if not widths:
        raise ValueError("cannot tell the polytope's dimension: give a matrix, or arrays of bounds")
    dim = widths[0]
    _check_size(sum(shape[0] if len(shape) > 1 else 1 for shape in shapes), dim)

    blocks = [(np.zeros((0, dim)), np.zeros(0), np.zeros(0))]
    for name, matrix, low_name, low, high_name, high in given:
        rows = set_data(matrix.toarray() if hasattr(matrix, "toarray") else matrix, name, ndim=2)
        rows = rows if rows.shape[1] else np.zeros((0, dim))
        if rows.shape[1] != dim:
            raise ValueError(f"{name} has shape {rows.shape}, but there are {dim} variables")
        high = _read_side(high, high_name, len(rows), np.inf)
        blocks.append((rows, _read_side(low, low_name, len(rows), -np.inf), high))
    lower, upper = _read_side(lb, "lb", dim, -np.inf), _read_side(ub, "ub", dim, np.inf)
    check_order(lower, upper)
    rows, low, high = (np.concatenate(part) for part in zip(*blocks, strict=True))
    return clean(rows, low, high, lower, upper)


def _is_scipy_object(value: Any) -> bool:
    # Whoever holds one has imported scipy.optimize, which is too slow to import just to ask.
    optimize = sys.modules.get("scipy.optimize")
    return optimize is not None and isinstance(value, optimize.Bounds | optimize.LinearConstraint)


def _sort_scipy_objects(A_ub: Any, lb: Any, bounds: Any, constraints: Any) -> tuple[Any, list[Any]]:
    """A `LinearConstraint` may stand in for A_ub, and `Bounds` for lb."""
    listed = list(constraints) if isinstance(constraints, list | tuple) else [constraints]
    listed += [A_ub] if _is_scipy_object(A_ub) else []
    listed = [constraint for constraint in listed if constraint is not None]
    for constraint in listed:
        if not (_is_scipy_object(constraint) and hasattr(constraint, "A")):
            raise TypeError(f"expected a LinearConstraint, not {type(constraint).__name__}")
    if bounds is None:
        return (lb if _is_scipy_object(lb) else None), listed
    if not _is_scipy_object(bounds) or hasattr(bounds, "A"):
        raise TypeError(f"bounds must be a scipy.optimize.Bounds, not {type(bounds).__name__}")
    return bounds, listed


def _shape(values: Any, name: str) -> tuple[int, ...]:
    try:
        shape: tuple[int, ...] = np.shape(values)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length, so it has no shape") from None
    if not shape and name != "a bound":
        raise ValueError(f"{name} must be a matrix, but has shape ()")
    return shape


def _check_size(rows: int, dim: int) -> None:
    if dim > MAX_DIM or rows > MAX_ROWS or rows * dim > MAX_ENTRIES:
        raise ValueError(
            f"a polytope with {rows:,} rows in {dim:,} variables is too large: the limits are "
            f"{MAX_ROWS:,} rows, {MAX_DIM:,} variables and {MAX_ENTRIES:,} entries"
        )


def _read_side(values: Any, name: str, length: int, absent: float) -> Floats:
    side = set_data(absent if values is None else values, name, ndim=1, infinite=True)
    if np.ndim(values) and len(side) != length:
        raise ValueError(f"{name} must have shape ({length},), not {side.shape}")
    return np.full(length, side)


def clean(rows: Floats, low: Floats, high: Floats, lb: Floats, ub: Floats) -> Constraints:
    """Give rows unit length, turn rows of one variable into bounds, and merge parallel rows."""
    entries = np.count_nonzero(rows, axis=1)
    impossible = (entries == 0) & ((low > 0) | (high < 0)) | (low == np.inf) | (high == -np.inf)
    if impossible.any():
        i = impossible.argmax()
        raise ValueError(f"the polytope is empty: no x has {low[i]} <= {rows[i]} @ x <= {high[i]}")
    binding = (entries > 0) & ((low > -np.inf) | (high < np.inf))
    rows, low, high, entries = rows[binding], low[binding], high[binding], entries[binding]

    # Parallel rows, opposite ones too, get the same sign and the same key.
    probe = np.random.default_rng(0).standard_normal(rows.shape[1])
    divisor = np.where(entries == 1, rows.sum(axis=1), np.copysign(_row_norms(rows), rows @ probe))
    rows /= divisor[:, None]
    with np.errstate(over="ignore"):
        low, high = np.where(divisor > 0, [low, high], [high, low]) / divisor

    lb, ub, single = lb.copy(), ub.copy(), entries == 1
    axes = rows[single].argmax(axis=1)
    np.maximum.at(lb, axes, low[single])
    np.minimum.at(ub, axes, high[single])
    lb, ub = _close_gaps(lb, ub, "the bounds on variable {i} cross ({low} > {high})")

    order = np.flatnonzero(~single)
    keys = (rows @ probe)[order]
    order, keys = order[np.argsort(keys, kind="stable")], np.sort(keys)
    repeats = np.zeros(len(order), bool)
    for i in np.flatnonzero(np.diff(keys) < 1e-12):
        first, second = rows[order[i]], rows[order[i + 1]]
        repeats[i + 1] = np.all(abs(first - second) <= SAME * abs(first))
    starts = np.flatnonzero(~repeats)
    # Keeping the user's order keeps related rows together, which suits the solver's updates.
    kept, back = np.sort(order[starts]), np.argsort(order[starts])
    low = np.maximum.reduceat(low[order], starts)[back]
    high = np.minimum.reduceat(high[order], starts)[back]
    low, high = _close_gaps(low, high, "one row, or two parallel ones, cannot be satisfied")
    return Constraints(rows[kept], low, high, lb, ub)


def _close_gaps(low: Floats, high: Floats, complaint: str) -> tuple[Floats, Floats]:
    """Make an equality of each range whose ends differ only by rounding."""
    size = np.minimum(abs(low), abs(high))
    closed = (high - low <= SAME * size) & (low - high <= CROSSING * size) & np.isfinite(high)
    crossed = (low > high) & ~closed
    if crossed.any():
        i = crossed.argmax()
        raise ValueError(
            "the polytope is empty: " + complaint.format(i=i, low=low[i], high=high[i])
        )
    return np.where(closed, high, low), high
