cimport cython
from libc.stdint cimport int64_t

from bcofast.adaptive.limits cimport Limits
from bcofast.core.state cimport Stateful
from bcofast.estimation.model cimport LossModel, Score


@cython.final
cdef class Significance(Stateful):
    # For each of a point's first `size` coordinates, whether there is evidence for leaving the
    # start: equation (29) of docs/method.md.
    cdef Py_ssize_t size, curved
    cdef Limits limits
    cdef int64_t *rivals  # for a choice's value, the coordinate of the start's value
    cdef double *is_needed
    cdef double *is_proven  # by evidence that the model may since have forgotten
    cdef Score *earlier  # by axis, the loss's test on the rounds that have left the store
    cdef int64_t epoch_start, age  # the model's, at the latest update
    cdef double *strengths  # the latest evidence
    cdef double *peaks  # and the most so far
    cdef double *is_chosen

    cdef void favour_starts(self, double *slopes, const double *center, int64_t now) noexcept nogil
    cdef void update(self) noexcept nogil
    cdef bint is_doubtful(self, Py_ssize_t axis) noexcept nogil
    cdef void prove(self) noexcept nogil
    cdef double axes_evidence(self, Score *earlier) noexcept nogil
    cdef double value_evidence(self, LossModel model, Py_ssize_t value) noexcept nogil
