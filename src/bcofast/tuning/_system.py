"""The constraints in exact arithmetic, and a budget for the work that is done on them."""

import math
from dataclasses import dataclass
from fractions import Fraction

#: A vector of whole numbers, by the indices of its nonzero entries.
Sparse = dict[int, int]
Exact = int | Fraction


class OutOfWorkError(Exception):
    pass


class Budget:
    """Counts operations. A limit on time would make the trials irreproducible."""

    def __init__(self, operations: int) -> None:
        self._left = operations

    def spend(self, operations: int, number: int = 0) -> None:
        """Operations cost more if they are on numbers as long as this one."""
        self._left -= operations * (1 + (number.bit_length() // 512) ** 2)
        if self._left < 0:
            raise OutOfWorkError


@dataclass
class Row:
    """low ≤ weights @ u ≤ high. None is no limit, and the weights have no common factor."""

    weights: Sparse
    low: Exact | None
    high: Exact | None


@dataclass
class System:
    """Rows and bounds that every solution keeps. No two rows are parallel.

    Distances along a variable are measured in its `widths` entry, from the point `center`.
    """

    rows: list[Row]
    lb: list[Exact]
    ub: list[Exact]
    discrete: list[bool]
    widths: list[float]
    center: list[float]


def merged(rows: list[Row], discrete: list[bool]) -> list[Row]:
    """Parallel rows as one, with the limits rounded inwards where a row's sum is whole."""
    found: dict[tuple[tuple[int, int], ...], Row] = {}
    for row in rows:
        factor = math.gcd(*row.weights.values()) or 1
        low, high = (None if end is None else Fraction(end, factor) for end in (row.low, row.high))
        if row.weights and row.weights[min(row.weights)] < 0:
            factor, low, high = -factor, high and -high, low and -low
        weights = {j: weight // factor for j, weight in sorted(row.weights.items())}
        same = found.setdefault(tuple(weights.items()), Row(weights, None, None))
        is_whole = all(discrete[j] for j in weights)
        if low is not None and (same.low is None or low > same.low):
            same.low = math.ceil(low) if is_whole else low
        if high is not None and (same.high is None or high < same.high):
            same.high = math.floor(high) if is_whole else high
    return list(found.values())


def add_multiple(vector: Sparse, factor: int, other: Sparse) -> None:
    for j, entry in other.items() if factor else ():
        vector[j] = vector.get(j, 0) + factor * entry
        if not vector[j]:
            del vector[j]


def substituted(weights: Sparse, by_variable: list[Sparse]) -> Sparse:
    """A linear form in new variables, given each old variable as a form in them."""
    form: Sparse = {}
    for j, weight in weights.items():
        add_multiple(form, weight, by_variable[j])
    return form


def nearest_quotient(numerator: int, denominator: int) -> int:
    return (2 * numerator + denominator) // (2 * denominator)
