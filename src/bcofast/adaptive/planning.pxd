cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful
from bcofast.estimation.curvature cimport Curvature
from bcofast.sets._projectors cimport Projector


cdef class Planner(Stateful):
    # Minimises slopes @ u + u @ H @ u / 2, where the point origin + widths * u is in the set:
    # equation (11) of docs/method.md. The caller sets the bounds on u, and the half-spaces.
    cdef Py_ssize_t dim, half_spaces, most_half_spaces
    cdef Curvature curvature
    cdef const double *origin
    cdef const double *widths
    cdef double *lower
    cdef double *upper
    cdef double *normals  # normals[k] @ u ≤ sides[k]
    cdef double *sides
    cdef double *prices  # each half-space's multiplier in the latest solution

    # Call it after the curvature, the origin, the widths or the normals have changed.
    cdef void prepare(self, bint keeps_start) noexcept nogil
    # Whether the set's rows still hold after this move, between two points in the model's terms.
    cdef bint keeps_rows(self, const double *before, const double *after) noexcept nogil
    # Call it before the normals of the first `count` half-spaces change.
    cdef void release(self, Py_ssize_t count) noexcept nogil
    # `inside` is a point of the set within the bounds. A central solution warm-starts the others.
    # Returns 1 if the constraints were found to exclude each other.
    cdef int solve(self, double *u, const double *slopes, const double *inside,
                   bint is_central) except -1 nogil


@cython.final
cdef class ActiveSetPlanner(Planner):
    # Constraint j is a bound for j < dim, then a row of the set, and then a half-space.
    cdef Py_ssize_t row_count
    cdef double *given_rows
    cdef double *given_low
    cdef double *given_high
    cdef double *rows
    cdef double *inverse  # of the curvature

    # The working set. An entry is 2 j + 1 for constraint j's upper side, and 2 j for its lower.
    cdef int64_t size
    cdef int64_t *working
    cdef double *responses  # the inverse curvature times each entry's outward normal
    cdef double *triangle  # the lower Cholesky factor of the normals' products with those
    cdef double *multipliers
    cdef double *shift
    cdef double *activities

    cdef double along(self, int64_t entry, const double *x) noexcept nogil
    cdef double side(self, int64_t entry) noexcept nogil
    cdef double extend(self, Py_ssize_t at) noexcept nogil
    cdef void remove(self, Py_ssize_t at) noexcept nogil
    cdef void back_substitute(self, double *x) noexcept nogil
    cdef bint is_equality(self, int64_t entry) noexcept nogil
    cdef int64_t most_violated(self, const double *u) noexcept nogil
    cdef bint add(self, int64_t entry, double *u) noexcept nogil


@cython.final
cdef class SplittingPlanner(Planner):
    cdef Projector projector  # in the chart's coordinates, or None for a box
    cdef double unit, damping
    cdef bint is_separable
    cdef double *central  # the multipliers of the latest central solution
    cdef double *multipliers
    cdef double *free
    cdef double *trial
    cdef double *work
    cdef double *nearest

    cdef int project(self, double *u, const double *y) except -1 nogil
    cdef void minimise(self, double *u, const double *force, double damping) noexcept nogil
