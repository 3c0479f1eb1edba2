cimport cython

from bcofast.core.state cimport Stateful
from bcofast.estimation.observations cimport Observations


cdef struct Staircase:
    double size  # of the next test; 0 before the first
    double ceiling  # the greatest spread of a context's scores over the set
    double evidence  # that tests change the loss, as a log-likelihood ratio
    double was_unusual  # the latest test's loss
    double asks  # since the size last changed


cdef struct Rank:
    double surprise  # 0 for an ordinary loss; otherwise 1, plus its ranges beyond all ordinary ones
    double chance  # that a loss like the others is not ordinary


@cython.final
cdef class ScaleSearch(Stateful):
    # Finds the scale of the scores: equation (22) of docs/method.md. A stored point has a `Probe`.
    cdef Observations store
    cdef Staircase now
    cdef double *ordinary

    cdef void begin(self, double size) noexcept nogil
    cdef Rank rank(self, double size) noexcept nogil
    cdef void observe(self, Py_ssize_t open_asks) noexcept nogil
    cdef bint is_plausible(self) noexcept nogil
    cdef bint is_settled(self) noexcept nogil


cdef double next_test(Staircase *now, double spread, Py_ssize_t open_asks,
                      bint has_model) noexcept nogil
