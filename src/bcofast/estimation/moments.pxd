cimport cython

from bcofast.core.state cimport Stateful


cdef struct Totals:
    double count
    double last_loss
    # Of the logarithm of the step from one loss to the next.
    double steps
    double squared_steps


@cython.final
cdef class Moments(Stateful):
    # Running moments of each column of the contexts, about its mean.
    cdef Py_ssize_t size
    cdef Totals totals
    cdef double *means
    cdef double *squares
    cdef double *fourths  # over `squares`, so that it cannot overflow
    cdef double *steps  # each step, weighted as in `squares`
    cdef double *least
    cdef double *most

    cdef bint note(self, const double *x, double loss) noexcept nogil
    cdef bint tame(self, double *out, const double *x) noexcept nogil
    cdef Py_ssize_t steadiest(self) noexcept nogil
    cdef double usual_step(self) noexcept nogil
    cdef double prominence(self, Py_ssize_t column) noexcept nogil
