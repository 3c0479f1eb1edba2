"""The discrete variables in coordinates that keep the integer equalities by construction.

This is the reformulation of Aardal, Hurkens and Lenstra. A narrow band that a row leaves to the
discrete variables is nearly an equality, so the basis is made short across it too.
"""

import contextlib
import math
from fractions import Fraction

from bcofast.tuning._reduction import Echelon, ReducedBasis
from bcofast.tuning._system import (
    Budget,
    Exact,
    OutOfWorkError,
    Row,
    Sparse,
    System,
    add_multiple,
    merged,
)

#: The operations allowed for eliminating the reals, and for all the reductions.
ELIMINATION_WORK, REDUCTION_WORK = 300_000, 1_200_000
#: At least this many basis vectors of a block are reduced. The rest are only shortened by them.
CORE = 20
#: A band is narrow if its row could vary by this many times its width.
NARROW = 16

#: Whole weights on discrete variables, and the least and the most that their sum can be.
Band = tuple[Sparse, int, int]


class Lattice:
    """Every solution's discrete variables are `origin` plus a whole combination of `basis`.

    The variables that are not in `origin` are left as they were. A basis vector with a variable in
    `axes` is the only one to move it, and does so by one step. `bands` has each narrow band's
    weights and width. `is_empty` is set if there is certainly no solution.
    """

    def __init__(self, system: System) -> None:
        self._system = system
        self.origin: Sparse = {}
        self.basis: list[Sparse] = []
        self.axes: dict[int, int] = {}
        self.bands: list[tuple[Sparse, int]] = []
        self.is_empty = False
        rows, budget = _real_free(system), Budget(REDUCTION_WORK)
        narrow = []
        for weights, low, high in rows:
            self.is_empty |= low > high or (not weights and not low <= 0 <= high)
            reach = sum(abs(w) * math.ceil(system.widths[j]) for j, w in weights.items())
            if weights and NARROW * (high - low) < reach:
                narrow.append((weights, low, high))
        for block in [] if self.is_empty else _blocks(narrow):
            if not self._is_plain_sum(block):
                with contextlib.suppress(OutOfWorkError):
                    self._add(block, budget)

    def by_variable(self) -> list[Sparse]:
        """The basis, transposed."""
        entries: list[Sparse] = [{} for _ in self._system.lb]
        for k, vector in enumerate(self.basis):
            for j, entry in vector.items():
                entries[j][k] = entry
        return entries

    def _is_plain_sum(self, block: list[Band]) -> bool:
        """Any one variable can mend such a row, as long as floats add it up exactly."""
        weights, system = block[0][0], self._system
        size = sum(system.widths[j] + abs(system.center[j]) for j in weights)
        return len(block) == 1 and size < 2**50 and set(weights.values()) <= {-1, 1}

    def _add(self, block: list[Band], budget: Budget) -> None:
        system = self._system
        equalities = [(weights, low) for weights, low, high in block if low == high]
        bands = [(weights, high - low) for weights, low, high in block if low < high]
        columns: dict[int, Sparse] = {j: {} for weights, _, _ in block for j in weights}
        for i, (weights, _) in enumerate(equalities):
            for j, weight in weights.items():
                columns[j][i] = weight
        # The widest variables come first, since they have the most room to mend the others' errors.
        core: list[Sparse] = []
        echelon, outer = Echelon(budget), {}
        for j in sorted(columns, key=lambda j: (-system.widths[j], j)):
            vector, has_changed = echelon.add(j, columns[j])
            if vector and (has_changed or len(core) < max(CORE, 2 * len(equalities))):
                core.append(vector)
            elif vector:
                outer[j] = vector
        origin = echelon.solve(dict(enumerate(side for _, side in equalities)))
        if origin is None:
            self.is_empty = True
            return

        inner = [j for j in sorted(columns) if j not in outer]
        widths = [math.ceil(system.widths[j]) for j in inner] + [width for _, width in bands]
        scales = [16 * max(widths) // width for width in widths]

        def embedded(vector: Sparse) -> list[int]:
            entries = [vector.get(j, 0) for j in inner]
            entries += [sum(band.get(j, 0) * x for j, x in vector.items()) for band, _ in bands]
            return [entry * scale for entry, scale in zip(entries, scales, strict=True)]

        def recovered(entries: list[int]) -> Sparse:
            return {j: x // scale for j, x, scale in zip(inner, entries, scales, strict=False) if x}

        reduced = ReducedBasis([embedded(vector) for vector in core], budget)
        for j, vector in outer.items():
            outer[j] = recovered(reduced.shortened(embedded(vector))) | {j: 1}
        center = {j: round(system.center[j]) for j in columns}
        for j, vector in outer.items():
            add_multiple(origin, center[j], vector)
        add_multiple(origin, -1, center)
        offset = recovered(reduced.shortened(embedded(origin)))
        self.origin |= {j: center[j] + offset.get(j, 0) for j in columns}
        self.basis += map(recovered, reduced.vectors)
        for j, vector in outer.items():
            self.axes[j] = len(self.basis)
            self.basis.append(vector)
        self.bands += bands


def _real_free(system: System) -> list[Band]:
    """What the rows with two limits imply for the discrete variables that are not fixed."""
    rows, found = [row for row in system.rows if None not in (row.low, row.high)], []
    for row in rows + _eliminated(system, rows):
        assert row.low is not None
        assert row.high is not None
        weights, low, high = {}, row.low, row.high
        for j, weight in row.weights.items():
            if system.discrete[j] and system.lb[j] < system.ub[j]:
                weights[j] = weight
            else:
                ends = weight * system.lb[j], weight * system.ub[j]
                low, high = low - max(ends), high - min(ends)
        found.append(Row(weights, low, high))
    return [
        (row.weights, int(row.low or 0), int(row.high or 0))
        for row in merged(found, system.discrete)
    ]


def _eliminated(system: System, rows: list[Row]) -> list[Row]:
    """Combinations of the equalities that have fewer reals, by Gauss-Jordan elimination."""

    def reals(weights: Sparse) -> list[int]:
        return [j for j in weights if not system.discrete[j] and system.lb[j] < system.ub[j]]

    mixed = [row for row in rows if row.low == row.high and reals(row.weights)]
    if len(mixed) < 2 or not any(system.discrete[j] for row in mixed for j in row.weights):
        return []
    forms = [dict(row.weights) for row in mixed]
    sides: list[Exact] = [row.low or 0 for row in mixed]
    budget = Budget(ELIMINATION_WORK)
    with contextlib.suppress(OutOfWorkError):
        for i, pivot in enumerate(forms):
            reaches = {j: abs(pivot[j]) * Fraction(system.widths[j]) for j in reals(pivot)}
            j = max(reaches, key=reaches.__getitem__, default=-1)
            for k, form in enumerate(forms):
                if k != i and j in form:
                    budget.spend(len(form) + len(pivot), pivot[j] * form[j])
                    new = {at: pivot[j] * weight for at, weight in form.items()}
                    add_multiple(new, -form[j], pivot)
                    factor = math.gcd(*new.values()) or 1
                    sides[k] = Fraction(pivot[j] * sides[k] - form[j] * sides[i], factor)
                    forms[k] = {at: weight // factor for at, weight in new.items()}
    return [Row(form, side, side) for form, side in zip(forms, sides, strict=True)]


def _blocks(bands: list[Band]) -> list[list[Band]]:
    """The groups of rows that share no variable with each other, with the smallest first."""
    blocks: list[tuple[set[int], list[Band]]] = []
    for band in bands:
        variables, joined, apart = set(band[0]), [band], []
        for block in blocks:
            if block[0].isdisjoint(band[0]):
                apart.append(block)
            else:
                variables, joined = variables | block[0], block[1] + joined
        blocks = [*apart, (variables, joined)]
    return [joined for _, joined in sorted(blocks, key=lambda block: len(block[0]))]
