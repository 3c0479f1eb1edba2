cimport cython
from libc.stdint cimport int64_t

from bcofast._state cimport Stateful


@cython.final
cdef class Scout(Stateful):
    # A *rung* is a probe's size, as a share of the prior's standard deviation of the score. A
    # *test* is a probe near the current rung; a *control* is one far too small to matter.
    cdef int64_t done, count
    cdef double rung
    cdef double *rungs
    cdef double *offsets
    cdef double *losses
    cdef double doubt  # the mean of the prior's variance of the score
    cdef int64_t suspect  # the test that began the present run of high losses; 0 if there is none
    cdef int64_t owed  # controls to play before that run is judged

    # Once it is done: the losses' mean and standard deviation, with a lone outlier trimmed, and
    # the most variance that a score should be thought to have.
    cdef double level, unit, ceiling
    cdef double lowest, highest  # the trim

    # The rung for ask number `turn`, signed for its side. `waiting` other asks are open.
    cdef double next_rung(self, int64_t turn, Py_ssize_t waiting) noexcept nogil
    cdef void climb(self, double rung, Py_ssize_t waiting) noexcept nogil
    cdef void record(self, double rung, double offset, double doubt, double loss,
                     Py_ssize_t waiting) noexcept nogil
    cdef void judge(self) noexcept nogil
    cdef double z_score(self, Py_ssize_t i) noexcept nogil
    cdef double trimmed(self, Py_ssize_t i) noexcept nogil
    cdef void summarise(self, double limit) noexcept nogil
