cimport bcofast.core.errors


cdef class Model:
    # g(w; x) = link(score(w; x)). Learners work on the score, and the link comes last.
    # A model never changes, so learners may share one.
    cdef bint has_linear_score

    cdef int score(self, const double *w, Py_ssize_t dim, const double *context, Py_ssize_t size,
                   double *out) except -1 nogil
    # The score's gradient in w.
    cdef int slope(self, const double *w, Py_ssize_t dim, const double *context, Py_ssize_t size,
                   double *out) except -1 nogil
    cdef int link(self, double score, double *out) except -1 nogil

    cdef Py_ssize_t context_length(self, Py_ssize_t dim) except -1
    # A Lipschitz constant of the link, on scores up to `largest_score` in size.
    cdef double steepness(self, double largest_score) except -1


cdef Model read_model(object model)
