cimport cython
from libc.stdint cimport int64_t

from bcofast.core.kernels cimport vec
from bcofast.core.state cimport Stateful


cdef struct Totals:
    double count
    double last_loss
    # Of the logarithm of the step from one loss to the next.
    double steps
    double squared_steps
    double has_wild_columns


@cython.final
cdef class Scaling(Stateful):
    # Centres and scales contexts x by a linear map, so that a linear score stays one. A feature is
    # a column of x less its lean times the column `pivot`, which is nearly constant.
    cdef Py_ssize_t size
    cdef int64_t pivot  # or -1
    cdef double *leans
    # Of each feature, as `measure` last wrote them.
    cdef double *sizes  # of the values that count: for a rare feature, those when it is present
    cdef double *prominences  # by what factor the loss's steps are larger when it is large
    cdef double *wildness  # such a step over the squared size, if that factor is great; otherwise 0

    # Running sums for each column, about its mean.
    cdef Totals totals
    cdef double *means
    cdef double *squares
    cdef double *fourths  # over `squares`, so that it cannot overflow
    cdef double *steps  # each step, weighted as in `squares`
    cdef double *least
    cdef double *most

    cdef bint note(self, const double *x, double loss) noexcept nogil
    cdef void tame(self, double *out, const double *x) noexcept nogil
    cdef void choose_pivot(self) noexcept nogil
    cdef void measure(self) noexcept nogil
    cdef double wild_step(self, const double *features) noexcept nogil

    cdef inline void center(self, double *features, const double *x) noexcept nogil:
        vec.combine(features, 1, x, -x[self.pivot] if self.pivot >= 0 else 0, self.leans, self.size)

    cdef inline void convert(self, double *weights, double sign) noexcept nogil:
        """From weights for x to those for the features; or back, with a sign of -1."""
        if self.pivot >= 0:
            weights[self.pivot] += sign * vec.dot(weights, self.leans, self.size)
