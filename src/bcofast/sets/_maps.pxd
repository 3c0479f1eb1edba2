from libc.stdint cimport int64_t
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.core.state cimport Stateful


cdef class AffineMap(Stateful):
    # x = center + M z, from a set's own coordinates z to the user's x. M has full column rank.
    # A map never changes, so threads and learners may share one.
    cdef readonly Py_ssize_t dim, local_dim
    cdef double *center
    cdef double *diagonal  # M, if it is square and diagonal; otherwise NULL
    cdef tuple arguments

    cdef void apply(self, const double *z, double *x) noexcept nogil
    # The z whose image is x; the nearest one, if M preserves angles.
    # `work` has room for dim values.
    cdef void invert(self, const double *x, double *z, double *work) noexcept nogil
    # The transpose of M times x, which takes a context or a gradient to the own coordinates.
    cdef void pull(self, const double *x, double *z) noexcept nogil

    cdef inline void probe(self, const double *w, double b, const float *u, double *x,
                           float *copy, double *work) noexcept nogil:
        """apply(w + b u), and copy u. All but x are padded, and `work` has local_dim values."""
        if self.diagonal != NULL:
            vec.probe_stretched(x, copy, self.center, self.diagonal, w, b, u, self.dim)
        else:
            memcpy(copy, u, self.local_dim * sizeof(float))
            vec.probe(work, w, b, u, self.local_dim)
            self.apply(work, x)


cdef class AxisMap(AffineMap):
    cdef double *scale
    cdef int64_t *axes


cdef class SumZeroMap(AffineMap):
    cdef double scale, lean, share

    cdef void reflect(self, const double *x, double *z, double factor) noexcept nogil


cdef class DenseMap(AffineMap):
    cdef double *panels
    cdef int64_t *starts
    cdef double *matrix
    cdef double *inverse
