cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful
from bcofast.estimation.observations cimport Observations


cdef struct Comparison:
    double start_loss  # the latest at the start, or +inf
    double bar  # the least recent loss, which the challenger must beat
    # The range of each side's losses.
    double challenger_least
    double challenger_most
    double incumbent_least
    double incumbent_most


@cython.final
cdef class Control(Stateful):
    # Replays a point that once did better than any does now, beside the best guess.
    cdef Observations store
    cdef const double *start
    cdef double *challenger
    cdef double *incumbent
    cdef Comparison now
    cdef int64_t due  # the round of the next review
    cdef int64_t comparisons, last_win  # how many have begun, and the latest that a challenger won
    cdef bint has_won_twice  # in a row, as of the latest win
    cdef int64_t start_is_due  # as after an outage, in which it may have failed like all points
    cdef int64_t start_round  # of `start_loss`
    cdef int64_t to_ask, told  # replays; the first is the challenger's, and then they alternate

    cdef bint is_due(self, int64_t since, Py_ssize_t open_asks) noexcept nogil
    cdef const double *next_replay(self) noexcept nogil
    cdef bint observe(self, double noise) noexcept nogil
    cdef Py_ssize_t least_row(self, int64_t since) noexcept nogil
    cdef double recent_least(self) noexcept nogil
    cdef double mean_at(self, const double *action, Py_ssize_t first, double *count) noexcept nogil
    cdef const double *best_by_evidence(self, const double *action, int64_t since,
                                        double noise) noexcept nogil
