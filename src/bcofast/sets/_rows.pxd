cimport cython
from libc.stdint cimport int64_t

from bcofast._kernels cimport vec
from bcofast._state cimport Stateful


@cython.final
cdef class Rows(Stateful):
    # The constraints low <= A x <= high and lb <= x <= ub. No row is longer than 1.
    cdef Py_ssize_t count, dim
    cdef double *dense
    cdef double *low
    cdef double *high
    cdef double *lb
    cdef double *ub
    cdef bint has_bounds

    # A sparse matrix is also held by compressed rows; otherwise `starts` is NULL.
    cdef int64_t *starts
    cdef int64_t *columns
    cdef double *entries

    # Every row's margin at the anchor. A row cannot be broken nearer to the anchor than that.
    cdef double *anchor
    cdef double *margins
    cdef double clearance
    cdef int64_t work_since_anchor

    # What `find_broken` found: the rows, and their values (indexed by row).
    cdef Py_ssize_t broken_count
    cdef int64_t *broken
    cdef double *values

    cdef void find_broken(self, const double *x, const int64_t *skip) noexcept nogil
    cdef void recheck_broken(self, const double *x, const int64_t *skip) noexcept nogil
    cdef void move_anchor(self, const double *x, const int64_t *skip) noexcept nogil
    cdef double magnitude(self, Py_ssize_t row, const double *x) noexcept nogil

    cdef inline bint surely_holds(self, const double *x) noexcept nogil:
        return vec.squared_distance(x, self.anchor, self.dim) < self.clearance * self.clearance

    cdef inline double value(self, Py_ssize_t row, const double *x) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t at
        if self.starts == NULL:
            return vec.dot(self.dense + row * self.dim, x, self.dim)
        for at in range(self.starts[row], self.starts[row + 1]):
            total += self.entries[at] * x[self.columns[at]]
        return total

    cdef inline void add_to(self, double *y, double weight, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t at
        if self.starts == NULL:
            vec.add_scaled(y, weight, self.dense + row * self.dim, self.dim)
        else:
            for at in range(self.starts[row], self.starts[row + 1]):
                y[self.columns[at]] += weight * self.entries[at]
