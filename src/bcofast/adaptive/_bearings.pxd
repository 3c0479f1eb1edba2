cimport cython
from libc.stdint cimport int64_t

from bcofast.core.estimate cimport Estimate
from bcofast.core.state cimport Stateful


@cython.final
cdef class Bearings(Stateful):
    cdef Estimate estimate
    cdef Py_ssize_t dim
    cdef double *start  # the estimate's first mean
    cdef double *samples  # a few earlier x, in a ring; none unless the covariance is full
    cdef int64_t turn

    cdef void sample(self, const double *x) noexcept nogil
    # After `covariance.aim(x)`: the mean square of the shifts in the samples' scores that come with
    # a unit shift in that of x.
    cdef double leverage(self) noexcept nogil
    # The mean's score, less the start's.
    cdef double travel(self, const double *x) noexcept nogil
