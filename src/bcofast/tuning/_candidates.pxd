from libc.stdint cimport int64_t, uint64_t

from bcofast.adaptive.surrogate cimport Surrogate
from bcofast.tuning._champions cimport ChampionOptimizer


cdef struct Schedule:
    # A *turn* tries one new place. Times are counts of asks.
    double turns
    double due
    double replay_due
    double branch_due
    double improved  # when a local trial last gained much
    double thrift  # from 1 while a turn seems unlikely to gain anything, down to 0
    double is_travelling  # towards `destination`, under step limits


cdef struct Scope:
    # Where one turn looks: at a value of one switch, or at a distance from the champion's site.
    Py_ssize_t pinned  # the switch, or -1
    double value
    const double *site
    double least_distance  # squared, in widths


cdef class CandidateOptimizer(ChampionOptimizer):
    cdef Surrogate surrogate
    cdef Schedule schedule
    cdef double *destination  # an action
    cdef double *candidate  # another
    cdef Py_ssize_t switch_count
    cdef int64_t *switches  # the parameters with few values
    cdef uint64_t random
    cdef Scope scope
    # By parameter: its chance of a new value; that chance in a turn for a branch; scratch space.
    cdef double *shares
    cdef double *branching_shares
    cdef int64_t *is_own

    cdef int set_up_candidates(self) except -1
    cdef bint is_downhill(self, const double *action) noexcept nogil
    cdef Py_ssize_t novelty(self, const double *action, double spare) noexcept nogil
    cdef double rise(self, const double *action) noexcept nogil
    cdef bint choose_destination(self) except -1 nogil
    cdef bint choose_branch(self, double now) except -1 nogil
    cdef double choose_scope(self, Py_ssize_t champion) noexcept nogil
    cdef bint is_in_scope(self, const double *action, const double *site) noexcept nogil
    cdef Py_ssize_t draw_parent(self) noexcept nogil
    cdef int draw_candidate(self) except -1 nogil
    cdef int redraw(self, double reach) except -1 nogil
