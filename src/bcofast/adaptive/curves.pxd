from libc.stdint cimport int64_t

from bcofast.adaptive.limits cimport Limits
from bcofast.adaptive.planning cimport Planner
from bcofast.core.state cimport Stateful


cdef class Curves(Stateful):
    # Steps that keep known constraints whose boundaries are curved: equation (31) of
    # docs/method.md. There may be none. A subclass says what they are.
    cdef Py_ssize_t count, curved
    cdef Py_ssize_t slots, used  # the planner's half-spaces that follow the limits'
    cdef Limits limits
    cdef Planner planner
    # Of the latest step: whether a constraint was in its way, and whether it still breaks one.
    cdef bint has_bound, is_broken
    cdef int64_t *cut  # the constraint in each slot
    cdef double *excesses
    cdef double *gradient
    cdef double *tangent
    cdef double *work
    cdef double *crossing

    # The constraints hold where each excess is at most zero. The last two are of the point that
    # was visited last, and a gradient follows its own excess.
    cdef void visit(self, const double *point) noexcept nogil
    cdef double excess(self, Py_ssize_t k) noexcept nogil
    cdef void write_gradient(self, Py_ssize_t k, const double *point) noexcept nogil
    cdef bint is_equality(self, Py_ssize_t k) noexcept nogil

    # As the limits' own.
    cdef int solve(self, double *step, double *point, const double *slopes, double margins,
                   bint is_central) except -1 nogil
    cdef int solve_linear(self, double *step, double *point, const double *slopes, double margins,
                          bint is_central) except -1 nogil
    cdef bint add_cuts(self, const double *step, double *point) noexcept nogil
    cdef void linearise(self, Py_ssize_t slot, const double *step, const double *point,
                        double overshoot) noexcept nogil
    cdef int project(self, double *step, double *point) except -1 nogil
    cdef double cost(self, const double *step, const double *slopes) noexcept nogil
