cimport cython

from bcofast.core.covariance cimport Covariance
from bcofast.core.state cimport Stateful
from bcofast.sets._projectors cimport Projector


@cython.final
cdef class Estimate(Stateful):
    # A Gaussian belief about the best weights, in rounded coordinates. Its mean is in the set.
    cdef Py_ssize_t dim
    cdef double *mean
    cdef double *momentum  # a fading sum of the mean's steps
    cdef Covariance covariance
    cdef Projector projector
    cdef double *moved
    cdef double *normal
    cdef double *planned

    # After `covariance.aim(x)`: set `planned` to the likeliest weights whose score is `shift` more
    # than the mean's, brought into the set. This can fail, and changes no belief.
    cdef int plan(self, const double *x, double shift) except -1 nogil
    # Move the mean to `planned`. The momentum first loses the share `fading` of itself.
    cdef void move(self, double fading) noexcept nogil
    # The same for a move that is no evidence of drift.
    cdef void leap(self) noexcept nogil
    cdef int bring_inside(self) except -1 nogil
