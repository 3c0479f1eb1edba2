from bcofast.adaptive._recommending cimport Recommender


cdef class WarmStarter(Recommender):
    cdef void derive_columns(self) noexcept nogil
    cdef list models(self)
    cdef int fit_past(self, bint may_move) except -1
