from bcofast.adaptive._search cimport Search


cdef class Recommender(Search):
    cdef bint blend_measured(self, double *action) noexcept nogil
    cdef bint find_safe(self, double *action) noexcept nogil
    cdef void keep_start(self, double *action) noexcept nogil
    cdef void reset(self, double *action, bint takes_choices) noexcept nogil
    cdef bint is_feasible(self, const double *action) noexcept nogil
    cdef bint is_confirming(self) noexcept nogil
