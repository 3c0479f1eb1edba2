from bcofast.adaptive._search cimport Search


cdef class Recommender(Search):
    cdef bint blend_measured(self, double *action) noexcept nogil
    cdef bint find_safe(self, double *action) noexcept nogil
