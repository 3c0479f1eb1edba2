from libc.stdint cimport int64_t, uint64_t

from bcofast.adaptive.surrogate cimport Surrogate
from bcofast.tuning._champions cimport ChampionOptimizer


cdef struct Schedule:
    # A *turn* tries one new place. Times are counts of asks.
    double turns
    double due
    double replay_due
    double improved  # when a local trial last gained much
    double thrift  # from 1 while a turn seems unlikely to gain anything, down to 0
    double is_travelling  # towards `destination`, under step limits


cdef struct Scope:
    # Where one turn looks: at a value of one switch, or at a distance from the champion's site.
    Py_ssize_t pinned  # the switch, or -1
    double value
    const double *site
    double least_distance  # squared, in widths


cdef class ValleyOptimizer(ChampionOptimizer):
    cdef Surrogate surrogate
    cdef Schedule schedule
    cdef double *destination  # an action
    cdef double *candidate  # another
    cdef Py_ssize_t switch_count
    cdef int64_t *switches  # the parameters with few values
    cdef uint64_t random
    cdef Scope scope
    cdef double *rises  # by cell

    cdef int set_up_valleys(self) except -1

    # When to look.
    cdef double spacing(self) noexcept nogil
    cdef double loudness(self) noexcept nogil
    cdef void pay(self, const double *feedback, const double *action) noexcept nogil
    cdef double rise(self, const double *action) noexcept nogil
    cdef double switched_loss(self, const double *action) noexcept nogil
    cdef double disorder(self) noexcept nogil
    cdef bint is_due(self, double now) noexcept nogil
    cdef bint challenges(self, double now) noexcept nogil
    cdef void move_to_cell(self, Py_ssize_t cell) noexcept nogil

    # Where to look.
    cdef bint choose_destination(self) except -1 nogil
    cdef double choose_scope(self, Py_ssize_t champion) noexcept nogil
    cdef bint is_in_scope(self, const double *action, const double *site) noexcept nogil
    cdef Py_ssize_t draw_parent(self) noexcept nogil
    cdef int draw_candidate(self) except -1 nogil
