cimport cython

from bcofast.core.state cimport Stateful
from bcofast.estimation.regression cimport Posterior


cdef struct Slab:
    double variance  # of a coefficient that matters
    double share  # of the features that matter


@cython.final
cdef class Relevance(Stateful):
    # Which of `count` features matter: equation (15) of docs/method.md. Feature j has `copies`
    # coefficients, at first + j, first + count + j and so on. It is live if units[j] > 0.
    cdef Py_ssize_t first, count, copies
    cdef Slab slab
    cdef double *units  # of each feature's coefficients; the owner writes them
    cdef double *variances  # of the Gaussian prior that stands in for the mixture, in those units
    cdef double *strengths  # each feature's squared z-scores, less what chance would give

    cdef void begin(self, double variance, double share) noexcept nogil
    cdef void renew(self, Py_ssize_t feature) noexcept nogil
    cdef double sd(self, Py_ssize_t feature) noexcept nogil
    cdef void write(self, double *sds, double factor) noexcept nogil
    cdef void update(self, Posterior posterior, const double *variances,
                     Slab guess, double weight) noexcept nogil
