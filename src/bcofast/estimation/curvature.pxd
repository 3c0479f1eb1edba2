cimport cython

from bcofast.core.state cimport Stateful


@cython.final
cdef class Curvature(Stateful):
    # A positive definite matrix. With `axes` it is axes' diag(values) axes. Otherwise it is
    # diag(values) + stiff stiff'.
    cdef Py_ssize_t dim
    cdef double *values
    cdef double *axes  # an orthonormal row for each value, or NULL
    cdef double *stiff
    cdef double *work

    cdef void decompose(self, const double *matrix) noexcept nogil
    cdef void add_to(self, double *total, double weight) noexcept nogil
    cdef void solve(self, double *out, const double *x, double damping) noexcept nogil
    cdef void apply(self, double *out, const double *x) noexcept nogil
    cdef double diagonal(self, Py_ssize_t i) noexcept nogil
