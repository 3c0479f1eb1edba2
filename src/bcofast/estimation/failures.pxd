cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful
from bcofast.estimation.observations cimport Observations


cdef enum:
    MOST_BORDERS = 4
    PATIENCE = 8  # failures in a row, beyond the open asks, before the search widens


@cython.final
cdef class Failures(Stateful):
    # Where rounds fail: equation (13) of docs/method.md. Border k gives the log-odds of failing
    # as borders[k, :dim] @ point + borders[k, dim].
    cdef Observations store
    cdef Py_ssize_t dim, stride
    cdef int64_t count  # of the borders
    cdef double *borders
    cdef int64_t run  # failures since the latest success
    cdef int64_t last_failure  # as a count of rounds
    cdef int64_t untried  # failures since a new border was last tried
    cdef double seen  # the weight of the failures in the latest fit

    # Of the fit in progress, which works in offsets from the centre.
    cdef Py_ssize_t rows
    cdef double ridge
    cdef double[2] background  # the chance of failing anywhere, after a success and after a failure
    cdef double *design
    cdef double *scaled
    cdef double *weights
    cdef double *has_failed
    cdef double *chances  # a row for each border
    cdef double *targets
    cdef double *logits
    cdef double *moves
    cdef double *hessian
    cdef double *step

    cdef void note(self, bint has_failed) noexcept nogil
    cdef bint is_due(self) noexcept nogil
    cdef bint is_recent(self) noexcept nogil
    cdef double log_odds(self, const double *point) noexcept nogil
    cdef double keep_within(self, const double *point, double first, double margin) noexcept nogil
    cdef double margin(self) noexcept nogil
    cdef bint is_due_a_test(self) noexcept nogil
    cdef void refit(self, const double *center, const double *widths, double radius) noexcept nogil
    cdef void find_chances(self, Py_ssize_t border) noexcept nogil
    cdef double survival(self, Py_ssize_t row, Py_ssize_t without) noexcept nogil
    cdef double likelihood(self, Py_ssize_t without) noexcept nogil
    cdef void improve(self, Py_ssize_t border, bint is_new) noexcept nogil
    cdef double cost(self, const double *border, double share) noexcept nogil

    cdef inline bint is_lost(self, Py_ssize_t open_asks) noexcept nogil:
        return self.run > PATIENCE + open_asks

    cdef inline double widening(self) noexcept nogil:
        """The factor by which the search has widened, while everything fails."""
        return 1.3 ** min(self.run - PATIENCE, 100)

    cdef inline double *border(self, Py_ssize_t k) noexcept nogil:
        return self.borders + k * self.stride
