"""Branch and bound in rational arithmetic, whose verdict of "no solution" is a proof.

It is slow, and serves only set-up: when rounding has failed, or an error is to be explained.
"""

import math
from fractions import Fraction

from bcofast.tuning._lattice import Lattice
from bcofast.tuning._system import Budget, Exact, System, substituted

#: The operations allowed, which take a few tenths of a second.
WORK = 60_000


def solve(system: System, lattice: Lattice) -> list[Exact] | None:
    """A solution near the system's centre, or None if there is none. It may run out of work."""
    if lattice.is_empty:
        return None
    tableau, size = _Tableau(Budget(WORK)), len(system.lb)
    # The variables are the positions, then the lattice's coordinates, then the rows' sums.
    for low, high, center, is_whole in zip(
        system.lb, system.ub, system.center, system.discrete, strict=True
    ):
        tableau.add(low, high, max(low, min(round(center) if is_whole else Fraction(center), high)))
    for _ in lattice.basis:
        tableau.add(None, None, 0)
    forms = [
        {size + k: x for k, x in entries.items()} if j in lattice.origin else {j: 1}
        for j, entries in enumerate(lattice.by_variable())
    ]
    for j, origin in lattice.origin.items():
        tableau.values[j], tableau.rows[j] = origin, dict(forms[j])
    for row in system.rows:
        value = sum(weight * tableau.values[j] for j, weight in row.weights.items())
        tableau.rows[tableau.add(row.low, row.high, value)] = dict(substituted(row.weights, forms))
    if any(
        low is not None and high is not None and low > high
        for low, high in zip(tableau.low, tableau.high, strict=True)
    ):
        return None
    # The last vectors of a reduced basis are the longest, and so leave the fewest branches.
    whole = [*reversed(range(size, size + len(lattice.basis)))]
    whole += sorted(
        (j for j in range(size) if system.discrete[j] and j not in lattice.origin),
        key=lambda j: system.widths[j],
    )
    return tableau.values[:size] if tableau.branch(whole) else None


class _Tableau:
    """Variables with bounds. `rows` gives each basic one's rates of change with the others."""

    def __init__(self, budget: Budget) -> None:
        self.low: list[Exact | None] = []
        self.high: list[Exact | None] = []
        self.values: list[Exact] = []
        self.rows: dict[int, dict[int, Exact]] = {}
        self._budget = budget

    def add(self, low: Exact | None, high: Exact | None, value: Exact) -> int:
        self.low.append(low)
        self.high.append(high)
        self.values.append(value)
        return len(self.values) - 1

    def branch(self, whole: list[int]) -> bool:
        """Make these variables whole, depth first. Returns False if that cannot be done."""
        waiting = [(self.low, self.high)]
        while waiting:
            self.low, self.high = waiting.pop()
            self._budget.spend(len(self.values) // 4)
            for j in range(len(self.values)):
                if j not in self.rows and (excess := self._excess(j)):
                    self._move(j, -excess)
            if not self._make_feasible():
                continue
            split = next((j for j in whole if self.values[j].denominator > 1), None)
            if split is None:
                return True
            value, low, high = self.values[split], self.low.copy(), self.high.copy()
            low[split], high[split] = math.ceil(value), math.floor(value)
            sides = [(low, self.high), (self.low, high)]
            waiting += sides if round(value) < value else reversed(sides)
        return False

    def _excess(self, j: int) -> Exact:
        low, high, value = self.low[j], self.high[j], self.values[j]
        if low is not None and value < low:
            return value - low
        return value - high if high is not None and value > high else 0

    def _make_feasible(self) -> bool:
        """The simplex method with Bland's rule, which cannot cycle."""
        # Stopping a variable at its bound saves a pivot, but could cycle if it went on for ever.
        stops = 4 * len(self.values)
        while True:
            self._budget.spend(1 + len(self.rows) // 4)
            basic = next((i for i in sorted(self.rows) if self._excess(i)), None)
            if basic is None:
                return True
            self._budget.spend(len(self.rows[basic]))
            for j, rate in sorted(self.rows[basic].items()):
                step = Fraction(-self._excess(basic), rate)
                end = self.high[j] if step > 0 else self.low[j]
                if end == self.values[j]:
                    continue
                if stops and end is not None and (end - self.values[j]) / step < 1:
                    self._move(j, end - self.values[j])
                    stops -= 1
                    continue
                self._move(j, step)
                self._pivot(basic, j)
                break
            else:
                return False

    def _move(self, j: int, step: Exact) -> None:
        self.values[j] += step
        self._budget.spend(1 + len(self.rows) // 64)
        for i, row in self.rows.items():
            if j in row:
                self._budget.spend(1, step.denominator)
                self.values[i] += row[j] * step

    def _pivot(self, leaving: int, entering: int) -> None:
        old = self.rows.pop(leaving)
        inverse = Fraction(1, old.pop(entering))
        new: dict[int, Exact] = {j: -rate * inverse for j, rate in old.items()}
        new[leaving] = inverse
        for row in self.rows.values():
            if factor := row.pop(entering, 0):
                self._budget.spend(len(new), factor.numerator * inverse.denominator)
                for j, rate in new.items():
                    row[j] = row.get(j, 0) + factor * rate
                    if not row[j]:
                        del row[j]
        self.rows[entering] = new
