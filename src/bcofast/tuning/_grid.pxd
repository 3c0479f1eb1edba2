cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful
from bcofast.tuning._enumeration cimport Enumeration


@cython.final
cdef class Grid(Stateful):
    # Rounds positions so that a `Program` holds. The answer depends on the arguments alone.
    cdef object program
    cdef Enumeration enumeration
    cdef int64_t effort  # the enumeration's work, in multiples of what a round allows
    cdef Py_ssize_t size, row_count
    cdef int64_t *discrete
    cdef double *lb
    cdef double *ub
    cdef double *inside  # a point of the relaxation, with slack in each row that can have any

    # The rows, by compressed columns.
    cdef int64_t *starts
    cdef int64_t *row_of
    cdef double *weights
    cdef double *low
    cdef double *high
    cdef double *margins  # the slack to leave in a row, as a share of its terms' size
    cdef double *tolerances  # the error allowed in a row that has no slack to leave

    # The equalities among discrete variables that are too large for floats, modulo 2⁶⁴.
    cdef Py_ssize_t large_count
    cdef int64_t *large_rows  # each has a weight for each position, and then its right side

    # The search. `order` lists the constrained variables, with the discrete ones first.
    cdef Py_ssize_t linked, linked_discrete
    cdef int64_t *constrained
    cdef int64_t *order
    cdef double *goal
    cdef double *candidate
    cdef bint is_upwards  # the direction of a forced move
    cdef double *least  # by variable, the range being searched
    cdef double *most
    cdef double *sums  # by row
    cdef double *extents
    cdef double *before  # by entry: the row's sum over the variables earlier in the order
    cdef double *least_after  # and the range of its sum over the later ones
    cdef double *most_after
    cdef int64_t nodes_left

    cdef bint round(self, const double *target, double *point) except -1 nogil
    cdef bint round_within(self, double *point, double *lowest, double *highest) noexcept nogil
    cdef void round_plainly(self, const double *target, double *point) noexcept nogil
    cdef bint move(self, const double *target, Py_ssize_t variable, double to,
                   double *point) noexcept nogil
    cdef bint holds(self, const double *point, bint with_margin) noexcept nogil
    cdef bint search(self, const double *target, Py_ssize_t moved, double to,
                     double *point) noexcept nogil
    cdef void set_goal(self, const double *target, Py_ssize_t moved, double to) noexcept nogil
    cdef bint search_steps(self, Py_ssize_t moved, double to, double widest, int64_t nodes,
                           double *point) noexcept nogil
    cdef bint search_lattice(self, Py_ssize_t moved, double to, double *point) noexcept nogil
    cdef bint settle_reals(self, double *point) noexcept nogil
    cdef void sort(self, Py_ssize_t first) noexcept nogil
    cdef void sum_ranges(self) noexcept nogil
    cdef bint assign(self, Py_ssize_t depth, double *point) noexcept nogil
    cdef bint descend(self, Py_ssize_t depth, double value, double *point) noexcept nogil
