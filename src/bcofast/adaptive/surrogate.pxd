cimport cython

from bcofast.adaptive.cells cimport Cells
from bcofast.core.state cimport Stateful


@cython.final
cdef class Surrogate(Stateful):
    # A Gaussian process on the cells' ranks: equation (32) of docs/method.md. It keeps no state.
    cdef Cells cells
    cdef Py_ssize_t count, stride
    cdef double level
    cdef double *ranks  # by cell, from 0 for the least loss
    cdef double *precisions  # by axis: one over the squared length scale
    cdef double *root  # the upper Cholesky factor of the covariance
    cdef double *residuals  # whitened by it
    cdef double *work

    cdef void fit(self) noexcept nogil
    cdef double bound(self, const double *point) noexcept nogil
    cdef double kernel(self, const double *first, const double *second) noexcept nogil
    cdef void whiten(self, double *values) noexcept nogil
