"""The active set of a projection, with a thin QR factorisation that follows its changes."""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memmove, memset

import numpy as np

# Gram-Schmidt is repeated when it leaves less than this share of a squared length.
cdef double CANCELLATION = 0.01
# `refactor` drops a row that is this close to the span of the others.
cdef double DEPENDENT = 1e-14


@cython.final
cdef class Face(Stateful):
    def __init__(self, Rows rows not None):
        cdef Py_ssize_t dim = rows.dim, capacity = min(rows.dim, rows.count) + 1
        self.rows, self.dim = rows, dim
        self.q_stride, self.r_stride = rows.stride, capacity
        self.Q = self.keep_doubles("Q", capacity * self.q_stride)
        self.R = self.keep_doubles("R", capacity * self.r_stride)
        self.keep_int("size", &self.size, 0, capacity - 1)
        self.tight = self.keep_ints("tight", capacity)
        self.is_tight = self.keep_ints("is_tight", rows.count)
        self.row_sides = self.keep_doubles("row_sides", capacity)
        self.row_multipliers = self.scratch(capacity)
        self.keep_int("fixed_count", &self.fixed_count, 0, dim)
        self.fixed = self.keep_ints("fixed", dim)
        self.is_free = self.keep_doubles("is_free", dim)
        self.bound_sides = self.keep_doubles("bound_sides", dim)
        self.bound_multipliers = self.scratch(dim)
        self.along, self.spare = self.scratch(capacity), self.scratch(capacity)
        self.across = self.scratch(self.q_stride)
        self.clear()

    cdef bint is_consistent(self) except -1:
        tight, fixed = self.kept["tight"][:self.size], self.kept["fixed"][:self.fixed_count]
        return (
            self.size + self.fixed_count <= self.dim
            and np.array_equal(np.sort(tight), np.flatnonzero(self.kept["is_tight"]))
            and ((0 <= fixed) & (fixed < self.dim)).all()
        )

    cdef void clear(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.is_tight[self.tight[i]] = 0
        for i in range(self.dim):
            self.is_free[i] = 1
        self.size = self.fixed_count = 0

    cdef void split_row(self, Py_ssize_t row) noexcept nogil:
        cdef double *normal = self.rows.dense + row * self.rows.stride
        cdef double *across = self.across
        cdef Py_ssize_t i
        for i in range(self.dim):
            across[i] = normal[i] * self.is_free[i]
        vec.multiply(self.along, self.Q, self.q_stride, NULL, self.size, across, self.q_stride)
        self.orthogonalise(vec.dot(across, across, self.q_stride))

    cdef void split_axis(self, Py_ssize_t axis) noexcept nogil:
        cdef Py_ssize_t i
        memset(self.across, 0, self.dim * sizeof(double))
        self.across[axis] = 1
        for i in range(self.size):
            self.along[i] = self.Q[i * self.q_stride + axis]
        self.orthogonalise(1)

    cdef void orthogonalise(self, double squared_length) noexcept nogil:
        cdef Py_ssize_t n = self.q_stride
        self.free_length = sqrt(squared_length)
        if self.size + self.fixed_count == self.dim:  # at a vertex nothing is left across
            self.across_length = 0
            return
        vec.add_rows(self.across, -1, self.along, self.Q, n, NULL, self.size, n)
        cdef double left = vec.dot(self.across, self.across, n)
        if left < CANCELLATION * squared_length:
            vec.multiply(self.spare, self.Q, n, NULL, self.size, self.across, n)
            vec.add_rows(self.across, -1, self.spare, self.Q, n, NULL, self.size, n)
            vec.add_scaled(self.along, 1, self.spare, self.size)
            left = vec.dot(self.across, self.across, n)
        self.across_length = sqrt(left)

    cdef void add_row(self, Py_ssize_t row, double side, double multiplier) noexcept nogil:
        cdef Py_ssize_t i, k = self.size
        vec.combine(self.Q + k * self.q_stride, 1 / self.across_length, self.across, 0,
                    self.across, self.q_stride)
        for i in range(k):
            self.R[i * self.r_stride + k] = self.along[i]
        self.R[k * self.r_stride + k] = self.across_length
        self.tight[k], self.row_sides[k], self.row_multipliers[k] = row, side, multiplier
        self.is_tight[row] = 1
        self.size += 1

    cdef void fix_axis(self, Py_ssize_t axis, double side, double multiplier) noexcept nogil:
        """Rotate the axis's column of Q into one extra row, and discard that row."""
        cdef Py_ssize_t j, k = self.size, n = self.q_stride
        cdef double *extra = self.Q + k * n
        cdef double *row
        cdef double length, grown, squared, c, s
        if k:
            length = self.across_length
            squared = length * length
            vec.combine(extra, 1 / length, self.across, 0, self.across, n)
            memset(self.spare, 0, k * sizeof(double))
            for j in range(k - 1, -1, -1):
                row = self.Q + j * n
                if self.along[j] != 0:
                    squared += self.along[j] * self.along[j]
                    grown = sqrt(squared)
                    c, s, length = length / grown, self.along[j] / grown, grown
                    vec.rotate(extra, row, c, s, n)
                    vec.rotate(self.spare + j, self.R + j * self.r_stride + j, c, s, k - j)
                row[axis] = 0
        self.fixed[self.fixed_count] = axis
        self.bound_sides[self.fixed_count] = side
        self.bound_multipliers[self.fixed_count] = multiplier
        self.is_free[axis] = 0
        self.fixed_count += 1

    cdef void drop_row(self, Py_ssize_t position) noexcept nogil:
        """Delete a column of R, and rotate the rows below it back into a triangle."""
        cdef Py_ssize_t j, k = self.size - 1, n = self.q_stride
        cdef double *top
        cdef double *bottom
        cdef double length, c, s
        self.is_tight[self.tight[position]] = 0
        for j in range(position, k):
            self.tight[j], self.row_sides[j] = self.tight[j + 1], self.row_sides[j + 1]
            self.row_multipliers[j] = self.row_multipliers[j + 1]
        for j in range(k + 1):
            top = self.R + j * self.r_stride + max(position, j - 1)
            memmove(top, top + 1, (k - max(position, j - 1)) * sizeof(double))
        for j in range(position, k):
            top = self.R + j * self.r_stride + j
            bottom = top + self.r_stride
            length = sqrt(top[0] * top[0] + bottom[0] * bottom[0])
            c, s = top[0] / length, bottom[0] / length
            vec.rotate(top, bottom, c, s, k - j)
            vec.rotate(self.Q + j * n, self.Q + (j + 1) * n, c, s, n)
        self.size = k

    cdef void free_axis(self, Py_ssize_t position) noexcept nogil:
        """Append the axis's column of the tight rows to R, and rotate it away."""
        cdef Py_ssize_t j, k = self.size, n = self.q_stride, axis = self.fixed[position]
        cdef double *extra = self.Q + k * n
        cdef double *column = self.spare
        cdef double *diagonal
        cdef double length, c, s
        memset(extra, 0, n * sizeof(double))
        extra[axis] = 1
        for j in range(k):
            column[j] = self.rows.dense[self.tight[j] * self.rows.stride + axis]
        for j in range(k):
            if column[j] != 0:
                diagonal = self.R + j * self.r_stride + j
                length = sqrt(diagonal[0] * diagonal[0] + column[j] * column[j])
                c, s = diagonal[0] / length, column[j] / length
                vec.rotate(diagonal, column + j, c, s, k - j)
                vec.rotate(self.Q + j * n, extra, c, s, n)
        self.fixed_count -= 1
        self.fixed[position] = self.fixed[self.fixed_count]
        self.bound_sides[position] = self.bound_sides[self.fixed_count]
        self.bound_multipliers[position] = self.bound_multipliers[self.fixed_count]
        self.is_free[axis] = 1

    cdef void refactor(self) noexcept nogil:
        """Rebuild the factors from the rows, which clears the error that updates have left."""
        cdef Py_ssize_t i, row, count = self.size
        self.size = 0
        for i in range(count):
            row = self.tight[i]
            self.is_tight[row] = 0
            self.split_row(row)
            if self.across_length > DEPENDENT * self.free_length:
                self.add_row(row, self.row_sides[i], 0)

    cdef void solve_transposed(self, double *values) noexcept nogil:
        cdef Py_ssize_t j
        cdef double *diagonal
        for j in range(self.size):
            diagonal = self.R + j * self.r_stride + j
            values[j] /= diagonal[0]
            vec.add_scaled(values + j + 1, -values[j], diagonal + 1, self.size - j - 1)
