"""A program in its lattice's coordinates, as the arrays that `Enumeration` reads."""

from fractions import Fraction

import numpy as np

from bcofast.tuning._lattice import Lattice
from bcofast.tuning._program import Program
from bcofast.tuning._system import substituted

#: No position is nearly this large, and whole numbers up to it fit 64 bits.
LARGEST = 2**60


class Layout:
    """`_enumeration.pxd` describes the attributes."""

    def __init__(self, program: Program) -> None:
        lattice = program.lattice if program.has_bands else None
        if lattice and (lattice.is_empty or _is_huge(lattice.origin) or not lattice.origin):
            lattice = None
        self.is_reduced = lattice is not None
        self.origin = np.zeros(len(program.lb), np.int64)
        self.partners = np.full(len(program.lb), -1)
        is_kept = np.asarray(program.rows.any(axis=0))
        if lattice:
            is_kept[list(lattice.origin)] = False
        # The search starts from the last column, which should have the fewest values to try.
        whole = np.flatnonzero(is_kept & program.discrete)
        whole = whole[np.argsort(-program.widths[whole], kind="stable")]
        self.positions = np.concatenate([whole, np.flatnonzero(is_kept & ~program.discrete)])
        self.rank, self.basis = len(whole), np.zeros((0, 0), np.int64)
        self.forms, self.matrix = program.rows, program.rows[:, self.positions]
        self.reaches = np.ones(sum(self.matrix.shape))
        self.metric = np.zeros(sum(self.matrix.shape))
        self.metric[: self.rank] = 1 / np.square(program.widths[whole])
        if lattice:
            self._add(program, lattice)
            self._find_partners(program)

    def _find_partners(self, program: Program) -> None:
        """Give each basis vector, from the longest down, to a position that it moves far."""
        dependent = self.positions[self.matrix.shape[1] :]
        shares = abs(self.basis) / program.widths[dependent, None]
        for k in np.flatnonzero(self.positions[: self.rank] < 0)[::-1]:
            i = shares[:, k].argmax()
            if shares[i, k]:
                self.partners[dependent[i]], shares[i] = i * shares.shape[1] + k, 0

    def _add(self, program: Program, lattice: Lattice) -> None:
        size, count = len(program.lb), len(lattice.basis)
        self.origin[list(lattice.origin)] = list(lattice.origin.values())
        by_variable = lattice.by_variable()
        dependent = [j for j in lattice.origin if j not in lattice.axes]
        rows = [*program.whole_rows, *((w, Fraction(1, width)) for w, width in lattice.bands)]
        vectors = [k for k, vector in enumerate(lattice.basis) if not _is_huge(vector)]
        is_kept = np.isin(np.arange(count), vectors)
        basis, images = np.zeros((len(dependent), count), np.int64), np.zeros((len(rows), count))
        for i, j in enumerate(dependent):
            for k, entry in by_variable[j].items():
                basis[i, k] = entry if is_kept[k] else 0
        self.forms = np.zeros((len(rows), size))
        self.forms[: len(program.rows)] = program.rows
        for i, (weights, unit) in enumerate(rows):
            # Exact sums make the equalities vanish.
            for k, entry in substituted(weights, by_variable).items():
                images[i, k] = entry * unit if is_kept[k] else 0
            if i >= len(program.rows):
                self.forms[i, list(weights)] = [weight * unit for weight in weights.values()]
        axes = np.full(count, -1)
        axes[list(lattice.axes.values())] = list(lattice.axes)
        others = np.zeros((len(dependent), len(self.positions)), np.int64)
        self.basis = np.hstack([basis[:, is_kept], others])
        lower = np.hstack([images[:, is_kept], self.forms[:, self.positions]])
        self.matrix = np.vstack([self.basis, lower])
        self.positions = np.concatenate([axes[is_kept], self.positions, dependent]).astype(np.int64)
        self.rank += len(vectors)
        self.reaches = np.ones(sum(self.matrix.shape))
        self.reaches[self.matrix.shape[1] : len(self.positions)] = abs(self.basis).max(1, initial=1)
        is_whole = (self.positions >= 0) & program.discrete[self.positions]
        self.metric = np.concatenate([
            1 / np.square(np.where(is_whole, program.widths[self.positions], np.inf)),
            np.zeros(len(program.rows)),
            np.ones(len(lattice.bands)),
        ])  # fmt: skip


def _is_huge(vector: dict[int, int]) -> bool:
    return any(abs(entry) > LARGEST for entry in vector.values())
