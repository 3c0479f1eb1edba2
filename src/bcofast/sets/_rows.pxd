cimport cython
from libc.stdint cimport int64_t

from bcofast.core.kernels cimport vec
from bcofast.core.state cimport Stateful


@cython.final
cdef class Rows(Stateful):
    # The constraints low <= A x <= high and lb <= x <= ub. No row is longer than 1.
    cdef Py_ssize_t count, dim
    # Rows and points are padded with zeros to this length, a multiple of four.
    cdef Py_ssize_t stride
    cdef double *dense
    cdef double *inverse_lengths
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

    # What `find_broken` found: the rows, and their values.
    cdef Py_ssize_t broken_count
    cdef int64_t *broken
    cdef double *values

    cdef void find_broken(self, const double *x, const int64_t *skip) noexcept nogil
    cdef void recheck_broken(self, const double *x, const int64_t *skip) noexcept nogil
    cdef void move_anchor(self, const double *x, const int64_t *skip) noexcept nogil
    cdef void evaluate(self, double *values, const int64_t *chosen, Py_ssize_t count,
                       const double *x) noexcept nogil
    cdef void subtract(self, double *y, const double *weights, const int64_t *chosen,
                       Py_ssize_t count) noexcept nogil
    cdef double magnitude(self, Py_ssize_t row, const double *x) noexcept nogil

    cdef inline bint surely_holds(self, const double *x) noexcept nogil:
        return vec.squared_distance(x, self.anchor, self.dim) < self.clearance * self.clearance
