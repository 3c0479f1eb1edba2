"""Lattice algorithms in whole numbers: the solutions of equations, and a short basis for them."""

from operator import mul

from bcofast.tuning._system import Budget, Sparse, add_multiple, nearest_quotient


class Echelon:
    """A matrix's columns in Hermite normal form, built up a column at a time.

    Each pivot is a column that starts at its key, with the combination of variables that gives it.
    """

    def __init__(self, budget: Budget) -> None:
        self._pivots: dict[int, tuple[Sparse, Sparse]] = {}
        self._budget = budget

    def add(self, variable: int, column: Sparse) -> tuple[Sparse, bool]:
        """The kernel's new basis vector, which may be empty, and whether the pivots changed."""
        new, has_changed = (dict(column), {variable: 1}), False
        while new[0]:
            row = min(new[0])
            if row not in self._pivots:
                self._pivots[row], new, has_changed = new, ({}, {}), True
                break
            self._reduce(new, row)
            if row in new[0]:  # Euclid's algorithm goes on with the remainder
                self._pivots[row], new, has_changed = new, self._pivots[row], True
        # Without this the entries would double in length from each row to the next.
        rows = sorted(self._pivots) if has_changed else []
        self._budget.spend(len(rows) ** 2 // 16)
        for i in reversed(range(len(rows))):
            for row in rows[i + 1 :]:
                if row in self._pivots[rows[i]][0]:
                    self._reduce(self._pivots[rows[i]], row)
        return new[1], has_changed

    def solve(self, sides: Sparse) -> Sparse | None:
        """A whole solution, or None if there is none."""
        rest: tuple[Sparse, Sparse] = {row: -side for row, side in sides.items() if side}, {}
        for row in sorted(self._pivots):
            self._reduce(rest, row)
        return None if rest[0] else rest[1]

    def _reduce(self, pair: tuple[Sparse, Sparse], row: int) -> None:
        pivot = self._pivots[row]
        factor = nearest_quotient(pair[0].get(row, 0), pivot[0][row])
        self._budget.spend(4 + len(pivot[0]) + len(pivot[1]), pivot[0][row] * factor)
        for vector, other in zip(pair, pivot, strict=True):
            add_multiple(vector, -factor, other)


class ReducedBasis:
    """The Lenstra-Lenstra-Lovász (LLL) reduction of independent vectors, without fractions.

    `_volumes[k]` is the Gram determinant of the first k vectors. `_shares[k][i]` is a Gram-Schmidt
    coefficient times `_volumes[i + 1]`, which makes it whole.
    """

    def __init__(self, vectors: list[list[int]], budget: Budget) -> None:
        self.vectors: list[list[int]] = []
        self._volumes, self._budget = [1], budget
        self._shares: list[list[int]] = []
        for vector in vectors:
            self._append(vector)

    def shortened(self, vector: list[int]) -> list[int]:
        """The vector less a lattice point near it, by Babai's nearest-plane method."""
        shares = self._project(vector)
        for i in reversed(range(len(shares))):
            vector = self._subtract(vector, shares, i)
        return vector

    def _project(self, vector: list[int]) -> list[int]:
        shares: list[int] = []
        for other, others in zip(self.vectors, self._shares, strict=True):
            shares.append(self._orthogonal_product(vector, shares, other, others))
        return shares

    def _orthogonal_product(
        self, first: list[int], firsts: list[int], second: list[int], seconds: list[int]
    ) -> int:
        product: int = sum(map(mul, first, second, strict=True))
        for i, (one, other) in enumerate(zip(firsts, seconds, strict=True)):
            product = (self._volumes[i + 1] * product - one * other) // self._volumes[i]
        self._budget.spend(len(firsts) + len(first) // 4, product)
        return product

    def _subtract(self, vector: list[int], shares: list[int], i: int) -> list[int]:
        factor = nearest_quotient(shares[i], self._volumes[i + 1])
        if not factor:
            return vector
        self._budget.spend((i + len(vector)) // 3)
        shares[i] -= factor * self._volumes[i + 1]
        shares[:i] = [x - factor * y for x, y in zip(shares, self._shares[i], strict=False)]
        return [x - factor * y for x, y in zip(vector, self.vectors[i], strict=True)]

    def _append(self, vector: list[int]) -> None:
        vectors, shares, volumes = self.vectors, self._shares, self._volumes
        new = self._project(vector)
        volumes.append(self._orthogonal_product(vector, new, vector, new))
        vectors.append(vector)
        shares.append(new)
        k = max(1, len(vectors) - 1)
        while k < len(vectors):
            vectors[k] = self._subtract(vectors[k], shares[k], k - 1)
            share = shares[k][k - 1]
            swapped = (volumes[k - 1] * volumes[k + 1] + share * share) // volumes[k]
            if 10 * swapped >= 9 * volumes[k]:  # Lovász's condition
                for i in reversed(range(k - 1)):
                    vectors[k] = self._subtract(vectors[k], shares[k], i)
                k += 1
                continue
            self._budget.spend(4 + 2 * (len(vectors) - k), swapped)
            vectors[k - 1], vectors[k] = vectors[k], vectors[k - 1]
            shares[k - 1], shares[k] = shares[k][:-1], [*shares[k - 1], share]
            for later in shares[k + 1 :]:
                old = later[k]
                later[k] = (volumes[k + 1] * later[k - 1] - share * old) // volumes[k]
                later[k - 1] = (swapped * old + share * later[k]) // volumes[k + 1]
            volumes[k], k = swapped, max(1, k - 1)
