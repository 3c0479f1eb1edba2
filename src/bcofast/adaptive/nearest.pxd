cimport cython

from bcofast.core.state cimport Stateful
from bcofast.estimation.failures cimport Failures
from bcofast.estimation.score cimport ScoreModel
from bcofast.sets._projectors cimport Projector


@cython.final
cdef class NearestWeights(Stateful):
    # The likeliest weights within the set and the borders, in the set's rounded coordinates.
    cdef Py_ssize_t dim
    cdef ScoreModel model
    cdef Failures failures
    cdef Projector projector
    cdef const double *start  # the model's weights are changes from these
    cdef double *weights
    cdef double *normal
    cdef double *response
    cdef double *old_normal
    cdef double *old_response

    cdef int find(self, double *out) except -1 nogil
    cdef double find_cut(self, double *out) except -1 nogil
