from bcofast.adaptive.cells cimport Cells
from bcofast.tuning._rounding cimport RoundingOptimizer


cdef struct Losses:
    double least
    double first_total  # by which the first local losses exceed the least
    double first_count
    double disorder  # equation (33) of docs/method.md, as of the latest remote round


cdef struct Lead:
    # By how much a cell's mean loss is below the loss of an action, and what noise could explain.
    double gap
    double bar


cdef class ChampionOptimizer(RoundingOptimizer):
    # A *remote* ask is one of the search for other valleys. Its memo's tag is negative, and only
    # the cells learn from it. A *site* is an action's point as the cells have it.
    cdef bint has_cells
    cdef Cells cells
    cdef Losses losses
    cdef double *site

    cdef int set_up_cells(self) except -1
    cdef void write_site(self, const double *action, double *site) noexcept nogil
    cdef double patience(self) noexcept nogil
    cdef double unit(self) noexcept nogil
    cdef bint is_fault(self, const double *feedback) noexcept nogil
    cdef bint is_far(self, const double *action) noexcept nogil
    cdef bint is_safe(self, const double *action) noexcept nogil
    cdef Py_ssize_t champion(self, bint only_far) noexcept nogil
    cdef Lead lead(self, Py_ssize_t cell, const double *action) noexcept nogil
