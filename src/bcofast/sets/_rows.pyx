"""A polytope's rows, and the search for those that a point breaks."""

cimport cython
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

import numpy as np

cdef enum:
    # One compressed entry takes about as long as this many dense ones.
    SPARSE_COST = 6
    # Evaluating a row takes about as long as comparing this many margins.
    MARGINS_PER_ROW = 16


@cython.final
cdef class Rows(Stateful):
    def __init__(self, constraints):
        matrix = constraints.rows
        self.count, self.dim = matrix.shape
        self.stride = constraints.padded_rows.shape[1]
        self.dense = self.hold(constraints.padded_rows)
        self.low, self.high = self.hold(constraints.low), self.hold(constraints.high)
        self.lb, self.ub = self.constant(constraints.lb), self.constant(constraints.ub)
        self.inverse_lengths = self.hold(constraints.inverse_lengths)
        self.has_bounds = np.isfinite([constraints.lb, constraints.ub]).any()
        if SPARSE_COST * np.count_nonzero(matrix) < matrix.size:
            rows, columns = np.nonzero(matrix)
            self.starts = self.hold_ints(np.searchsorted(rows, np.arange(self.count + 1)))
            self.columns = self.hold_ints(columns)
            self.entries = self.hold(matrix[rows, columns])

        self.anchor = self.keep_doubles("anchor", self.dim)
        self.margins = self.keep_doubles("margins", self.count)  # zero: every row is in doubt
        self.keep_double("clearance", &self.clearance)
        self.keep_int("work_since_anchor", &self.work_since_anchor)
        self.broken = self.keep_ints(None, self.count + 1)
        self.values = self.scratch(self.count)

    cdef void find_broken(self, const double *x, const int64_t *skip) noexcept nogil:
        """List the rows that x breaks, other than those marked in `skip`."""
        cdef double distance = sqrt(vec.squared_distance(x, self.anchor, self.dim))
        cdef int64_t *doubtful = self.broken
        cdef double *margins = self.margins
        cdef Py_ssize_t row, found = 0
        for row in range(self.count):
            doubtful[found] = row
            found += (margins[row] <= distance) & (skip[row] == 0)
        self.broken_count = found
        # A new anchor costs one pass over the rows, so it is due once as much has been spent.
        self.work_since_anchor += found + self.count // MARGINS_PER_ROW + 1
        if 2 * found > self.count or self.work_since_anchor > self.count:
            self.move_anchor(x, skip)
        else:
            self.recheck_broken(x, skip)

    cdef void recheck_broken(self, const double *x, const int64_t *skip) noexcept nogil:
        """Keep those of the listed rows that x breaks."""
        cdef Py_ssize_t i, row, found = 0
        cdef double value
        self.evaluate(self.values, self.broken, self.broken_count, x)
        for i in range(self.broken_count):
            row, value = self.broken[i], self.values[i]
            self.broken[found], self.values[found] = row, value
            found += ((value > self.high[row]) | (value < self.low[row])) & (skip[row] == 0)
        self.broken_count = found

    cdef void move_anchor(self, const double *x, const int64_t *skip) noexcept nogil:
        cdef double *values = self.values
        cdef double margin, least = INFINITY
        cdef Py_ssize_t i, found = 0
        self.evaluate(values, NULL, self.count, x)
        for i in range(self.count):
            margin = min(self.high[i] - values[i], values[i] - self.low[i])
            self.margins[i] = margin
            least = min(least, margin)
            self.broken[found], values[found] = i, values[i]
            found += (margin < 0) & (skip[i] == 0)
        if least > 0 and self.has_bounds:
            for i in range(self.dim):
                least = min(least, self.ub[i] - x[i], x[i] - self.lb[i])
        memcpy(self.anchor, x, self.dim * sizeof(double))
        self.broken_count, self.clearance, self.work_since_anchor = found, max(least, 0.0), 0

    cdef void evaluate(self, double *values, const int64_t *chosen, Py_ssize_t count,
                       const double *x) noexcept nogil:
        """The values at x of the chosen rows; or of all, for NULL."""
        cdef Py_ssize_t i, row, at
        cdef double total
        if self.starts == NULL:
            vec.multiply(values, self.dense, self.stride, chosen, count, x, self.stride)
            return
        for i in range(count):
            row, total = i if chosen == NULL else chosen[i], 0
            for at in range(self.starts[row], self.starts[row + 1]):
                total += self.entries[at] * x[self.columns[at]]
            values[i] = total

    cdef void subtract(self, double *y, const double *weights, const int64_t *chosen,
                       Py_ssize_t count) noexcept nogil:
        """Take a weighted sum of the chosen rows from y."""
        cdef Py_ssize_t i, at
        cdef double weight
        if self.starts == NULL:
            vec.add_rows(y, -1, weights, self.dense, self.stride, chosen, count, self.stride)
            return
        for i in range(count):
            weight = weights[i]
            for at in range(self.starts[chosen[i]], self.starts[chosen[i] + 1]):
                y[self.columns[at]] -= weight * self.entries[at]

    cdef double magnitude(self, Py_ssize_t row, const double *x) noexcept nogil:
        """|row| @ |x|, which sets the rounding error of the row's value."""
        cdef double total = 0
        cdef Py_ssize_t i
        for i in range(self.dim):
            total += fabs(self.dense[row * self.stride + i] * x[i])
        return total
