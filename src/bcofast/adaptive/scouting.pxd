cimport cython

from bcofast.core.state cimport Stateful
from bcofast.estimation.observations cimport Observations


cdef struct Search:
    double size  # of the next test; 0 before the first
    double ceiling  # the greatest spread of a context's scores over the set
    double harmless  # the largest test that left the loss ordinary
    double evidence  # that tests change the loss
    double was_unusual  # the latest test's loss
    double asks  # since the size last changed


@cython.final
cdef class ScaleSearch(Stateful):
    # Finds the scale of the scores: equation (22) of docs/method.md. A stored point is a `Probe`.
    cdef Observations store
    cdef Search now
    cdef double *ordinary

    cdef void begin(self) noexcept nogil
    cdef double next_test(self, double spread, Py_ssize_t open_asks, bint has_model) noexcept nogil
    cdef double surprise(self, double size, double *chance) noexcept nogil
    cdef void observe(self) noexcept nogil
    cdef bint is_plausible(self) noexcept nogil
    cdef bint is_settled(self) noexcept nogil
