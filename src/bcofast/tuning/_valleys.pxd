from bcofast.tuning._candidates cimport CandidateOptimizer


cdef class ValleyOptimizer(CandidateOptimizer):
    cdef double *rises  # by cell

    cdef int set_up_valleys(self) except -1
    cdef double spacing(self) noexcept nogil
    cdef double loudness(self) noexcept nogil
    cdef void pay(self, const double *feedback, const double *action) noexcept nogil
    cdef double switched_loss(self, const double *action) noexcept nogil
    cdef double disorder(self) noexcept nogil
    cdef bint is_due(self, double now) noexcept nogil
    cdef bint challenges(self, double now) noexcept nogil
    cdef void move_to_cell(self, Py_ssize_t cell) noexcept nogil
