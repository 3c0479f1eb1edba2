cimport cython
from libc.stdint cimport int64_t

from bcofast.core.kernels cimport vec
from bcofast.core.state cimport Stateful
from bcofast.sets._rows cimport Rows


@cython.final
cdef class Face(Stateful):
    # The constraints that are held tight, and a factorisation of them.
    #
    # A tight bound fixes its variable, and takes no room in the factors. On the free variables,
    # the tight rows are R'Q: Q has `size` orthonormal rows that are zero where a variable is
    # fixed, and R is upper triangular. A side is +1 for an upper limit and -1 for a lower one. It
    # is 0 for an equality, whose multiplier may take either sign.
    cdef Rows rows
    cdef Py_ssize_t dim, q_stride, r_stride
    cdef double *Q
    cdef double *R

    cdef int64_t size
    cdef int64_t *tight  # the row in each position
    cdef int64_t *is_tight  # by row
    cdef double *row_sides
    cdef double *row_multipliers

    cdef int64_t fixed_count
    cdef int64_t *fixed  # the variable in each position
    cdef double *is_free  # by variable, 1 or 0
    cdef double *bound_sides
    cdef double *bound_multipliers

    # What `split` found: a normal is `along` @ Q + `across` on the free variables.
    cdef double *along
    cdef double *across
    cdef double across_length, free_length
    cdef double *spare

    cdef void clear(self) noexcept nogil
    cdef void split_row(self, Py_ssize_t row) noexcept nogil
    cdef void split_axis(self, Py_ssize_t axis) noexcept nogil
    cdef void orthogonalise(self, double squared_length) noexcept nogil
    # These two follow the matching split.
    cdef void add_row(self, Py_ssize_t row, double side, double multiplier) noexcept nogil
    cdef void fix_axis(self, Py_ssize_t axis, double side, double multiplier) noexcept nogil
    cdef void drop_row(self, Py_ssize_t position) noexcept nogil
    cdef void free_axis(self, Py_ssize_t position) noexcept nogil
    cdef void refactor(self) noexcept nogil
    cdef void solve_transposed(self, double *values) noexcept nogil

    cdef inline void solve(self, double *values) noexcept nogil:
        vec.solve_upper(values, self.R, self.r_stride, self.size)
