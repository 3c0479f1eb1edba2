cimport cython
from libc.stdint cimport int64_t

from bcofast._state cimport Stateful


@cython.final
cdef class Scout(Stateful):
    # A *rung* is a probe's size, as a share of the prior's standard deviation of the score.
    cdef int64_t done, count
    cdef double rung
    cdef double *offsets
    cdef double *losses
    cdef double doubt  # the mean of the prior's variance of the score
    # The losses in a row that stood out: their number, and sums of the logarithms of their
    # z-scores and of the ceilings that they suggest.
    cdef int64_t streak
    cdef double evidence, suggested

    # Once it is done: the losses' mean and standard deviation, with a lone outlier trimmed, and
    # the most variance that a score should be thought to have.
    cdef double level, unit, ceiling

    # The rung for ask number `turn`, signed for its side. `waiting` other asks are open.
    cdef double next_rung(self, int64_t turn, Py_ssize_t waiting) noexcept nogil
    cdef void climb(self, double rung, Py_ssize_t waiting) noexcept nogil
    cdef void record(self, double rung, double offset, double doubt, double loss,
                     Py_ssize_t waiting) noexcept nogil
    cdef double trimmed(self, Py_ssize_t i) noexcept nogil
    cdef void summarise(self, Py_ssize_t n) noexcept nogil
    cdef double lowest, highest  # the trim of the latest `summarise`
