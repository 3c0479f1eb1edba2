cimport cython

from bcofast.core.state cimport Stateful
from bcofast.estimation.failures cimport Failures
from bcofast.estimation.score cimport ScoreModel
from bcofast.sets._projectors cimport Projector


@cython.final
cdef class TrustedWeights(Stateful):
    # The weights that are played: equation (23) of docs/method.md. They are in the set's rounded
    # coordinates, as changes from `start`. They may lie outside the set, as only scores are played.
    cdef Py_ssize_t dim
    cdef ScoreModel model
    cdef Failures failures
    cdef Projector projector
    cdef const double *start
    cdef double *values
    cdef double *work
    cdef double *normal
    cdef double *response
    cdef double *old_normal
    cdef double *old_response

    cdef void follow(self, double pace) noexcept nogil
    cdef double travel(self) noexcept nogil
    cdef void retreat(self) noexcept nogil
    cdef void leap(self, const double *x, double change) noexcept nogil
    cdef void correct(self, const double *x, double change) noexcept nogil
    cdef int recommend(self, double *out) except -1 nogil
    cdef double find_cut(self, double *out) except -1 nogil
