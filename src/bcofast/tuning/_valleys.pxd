from libc.stdint cimport int64_t, uint64_t

from bcofast.adaptive.cells cimport Cells
from bcofast.adaptive.surrogate cimport Surrogate
from bcofast.tuning._rounding cimport RoundingOptimizer


cdef struct Schedule:
    double turns  # so far
    double due  # the ask of the next one
    double replay_due
    double is_travelling  # towards `destination`, under step limits
    double improved  # the latest round in which a local trial gained much
    double least  # of all losses
    double first_total  # of the first local losses, which show what a large loss is
    double first_count


cdef struct Lead:
    # By how much a cell's mean loss is below the loss of an action, and what noise could explain.
    double gap
    double bar


cdef class ValleyOptimizer(RoundingOptimizer):
    # A *remote* ask is one of the search for other valleys. Its memo's tag is negative, and only
    # the cells learn from it.
    cdef bint explores
    cdef Cells cells
    cdef Surrogate surrogate
    cdef Schedule schedule
    cdef double *destination  # an action
    cdef double *candidate  # another
    cdef double *site  # a point as the cells have it
    cdef Py_ssize_t switch_count
    cdef int64_t *switches  # the parameters with few values
    cdef uint64_t random

    cdef int set_up_valleys(self) except -1
    cdef void derive_sites(self) noexcept nogil
    cdef void write_site(self, const double *action, double *site) noexcept nogil
    cdef bint is_far(self, const double *action) noexcept nogil
    cdef bint is_safe(self, const double *action) noexcept nogil
    cdef Py_ssize_t champion(self, bint only_far) noexcept nogil
    cdef Lead lead(self, Py_ssize_t cell, const double *action) noexcept nogil
    cdef void move_to_cell(self, Py_ssize_t cell) noexcept nogil
    cdef double patience(self) noexcept nogil
    cdef double unit(self) noexcept nogil
    cdef bint choose_destination(self) except -1 nogil
    cdef int draw_candidate(self, Py_ssize_t pinned, double value) except -1 nogil
    cdef Py_ssize_t draw_parent(self, Py_ssize_t pinned, double value) noexcept nogil
