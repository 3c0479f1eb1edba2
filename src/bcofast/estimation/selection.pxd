cimport cython

from bcofast.core.state cimport Stateful
from bcofast.estimation.features cimport Feature, Features


cdef struct Evidence:
    # Squared z-scores, less what chance would give.
    double level
    double slopes


@cython.final
cdef class Selection(Stateful):
    # Score tests of the features that the model lacks: equation (17) of docs/method.md.
    # The owner writes `rows`, and for each row its place in the store and its `scores`.
    cdef Features features
    cdef Py_ssize_t outputs, steering, capacity, rows
    cdef Py_ssize_t first_fixed, last_fixed  # these features are never replaced
    cdef Py_ssize_t *places
    cdef double *scores  # for the level and then each slope: the residual times that term
    cdef double *strengths  # of each feature; the owner writes them
    cdef double *importances  # of each column; likewise
    cdef double *is_new
    cdef double *squared_scores
    cdef double *tamed
    cdef double *others
    cdef double *values
    cdef double *sums

    cdef void review(self) noexcept nogil
    cdef void read(self, double *values, Py_ssize_t column) noexcept nogil
    cdef Evidence test(self, Feature *feature) noexcept nogil
    cdef bint admit(self, const Feature *feature, double strength, bint steers) noexcept nogil
