cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


# A step of a formula. `left` and `right` are earlier steps, unless the comment says otherwise.
cpdef enum Op:
    CONSTANT  # `number`
    VARIABLE  # variable `left`
    LOOKUP  # variable `left` as an index into the table at `right`, whose last index is `number`
    ADD
    SUBTRACT
    MULTIPLY
    DIVIDE
    FLOOR_DIVIDE
    MODULO
    REMAINDER  # from the nearest multiple, so that its slope leads there
    POWER
    ABSOLUTE
    LEAST
    MOST
    # These give an *excess*, which is at most zero if the comparison holds. `number` is the share
    # of rounding error that is allowed, or is negative if the arithmetic is of whole numbers.
    AT_MOST
    BELOW
    UNEQUAL
    # These change the excess `left`.
    FLAT  # it has no slope to follow, so it becomes infinite
    JAGGED  # it is true of scattered values, so it is taken to hold for a relaxed formula
    GUARDED  # it becomes `number` if variable `right` is inactive


@cython.final
cdef class Formulas(Stateful):
    # Conditions on variables. That of a range is its value, and that of a list is its index.
    # Formula k is the steps from starts[k] up to starts[k + 1], and its excess is the last one's.
    cdef Py_ssize_t count, size
    cdef int64_t *starts
    cdef int64_t *ops
    cdef int64_t *lefts
    cdef int64_t *rights
    cdef double *numbers
    cdef double *tables
    cdef int64_t *variable_starts  # into `variables`, which lists each formula's own
    cdef int64_t *variables
    cdef double *results
    cdef double *adjoints
    cdef bint is_relaxed  # whether whole numbers may be fractions
    cdef double leniency  # the share by which reals may miss

    cdef double excess(self, Py_ssize_t k, const double *values,
                       const int64_t *is_active) noexcept nogil
    # Of the excess that was found last for this formula. It writes only the formula's variables.
    cdef void write_gradient(self, Py_ssize_t k, const double *values,
                             double *gradient) noexcept nogil
    cdef double compared(self, Py_ssize_t step, double size) noexcept nogil
    cdef double looked_up(self, Py_ssize_t step, double index, double *slope) noexcept nogil


@cython.final
cdef class Conditions(Stateful):
    # Which parameters are active. Each condition uses only parameters whose own come earlier.
    cdef Formulas formulas
    cdef Py_ssize_t count
    cdef int64_t *parameters  # the one that each formula switches on
    cdef int64_t *is_active

    cdef void decide(self, const double *values) noexcept nogil
