"""A rough model of the whole space, which assumes only that nearby points have similar ranks."""

cimport cython
from libc.math cimport INFINITY, log, sqrt

from bcofast.adaptive.cells cimport Cell
from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clear, factor, padded


cdef inline double ranked_loss(const Cell *cell) noexcept nogil:
    return cell.mean if cell.faults < cell.count else INFINITY


@cython.final
cdef class Surrogate(Stateful):
    def __init__(self, Cells cells not None):
        self.cells, self.stride = cells, padded(cells.most_cells)
        self.root = self.scratch(self.stride * (self.stride + 4))
        self.ranks, self.precisions = self.scratch(self.stride), self.scratch(cells.size)
        self.residuals, self.work = self.scratch(self.stride), self.scratch(self.stride)

    cdef double kernel(self, const double *first, const double *second) noexcept nogil:
        """Rational quadratic."""
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.cells.size):
            total += (first[j] - second[j]) * (first[j] - second[j]) * self.precisions[j]
        total = 1 + total / 2
        return 1 / (total * total)

    cdef void fit(self) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.cells.table.count
        cdef double loss, other, rank
        cdef double *row
        self.count = n
        for j in range(self.cells.size):
            self.precisions[j] = 0.5  # another value of a choice changes two coordinates
            if j < self.cells.curved:
                self.precisions[j] = 1 / (tuned.rank_length * self.cells.widths[j]) ** 2
        clear(self.root, padded(n) * self.stride)
        for i in range(n):
            loss, rank = ranked_loss(self.cells.cell(i)), -0.5
            for j in range(n):
                other = ranked_loss(self.cells.cell(j))
                rank += (other < loss) + 0.5 * (other == loss)
            # The logistic quantile, scaled to a variance of 1.
            self.ranks[i], self.work[i] = rank, 1
            self.residuals[i] = 0.55 * log((rank + 0.5) / (n - rank - 0.5))
            row = self.root + i * self.stride
            for j in range(i, n):
                row[j] = self.kernel(self.cells.point(i), self.cells.point(j))
            row[i] += tuned.rank_nugget
        factor(self.root, n, n, self.stride)
        self.whiten(self.residuals)
        self.whiten(self.work)
        self.level = vec.dot(self.work, self.residuals, n) / vec.dot(self.work, self.work, n)
        vec.add_scaled(self.residuals, -self.level, self.work, n)

    cdef void whiten(self, double *values) noexcept nogil:
        cdef Py_ssize_t i
        cdef const double *row
        for i in range(self.count):
            row = self.root + i * self.stride
            values[i] /= row[i]
            vec.add_scaled(values + i + 1, -values[i], row + i + 1, self.count - i - 1)

    cdef double bound(self, const double *point) noexcept nogil:
        """The posterior mean, less `rank_optimism` standard deviations."""
        cdef Py_ssize_t i, n = self.count
        for i in range(n):
            self.work[i] = self.kernel(point, self.cells.point(i))
        self.whiten(self.work)
        return self.level + vec.dot(self.work, self.residuals, n) - tuned.rank_optimism * sqrt(
            max(1 - vec.dot(self.work, self.work, n), 0.0)
        )
