cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


@cython.final
cdef class Pacing(Stateful):
    # What one ask owes to the one before: a step that is not too long, and often its seed.
    cdef Py_ssize_t size
    cdef double *previous  # action
    # The actions that one step from it can reach, which the owner writes.
    cdef double *lowest
    cdef double *highest
    cdef int64_t seed
    cdef int64_t uses, losses  # the asks with that seed, and how many of them have been lost

    cdef double shorten(self, double *action, Py_ssize_t count, bint is_separable) noexcept nogil
    cdef int64_t next_seed(self, const double *action, Py_ssize_t group) noexcept nogil
    cdef void lose(self, double seed) noexcept nogil
