cimport cython
from libc.stdint cimport int64_t, uint64_t

from bcofast.core.kernels cimport bco_rng
from bcofast.core.state cimport Stateful


cdef class Generator(Stateful):
    cdef bco_rng *rng


@cython.final
cdef class Uniforms(Generator):
    cdef int64_t left
    cdef uint64_t *block

    cdef void refill(self) noexcept nogil

    cdef inline double peek(self, int ahead) noexcept nogil:
        """A number strictly between 0 and 1. `ahead` may be 1 if draws go in pairs."""
        if self.left <= 0:
            self.refill()
        return (<int64_t>(self.block[self.left - 1 - ahead] >> 12) + 0.5) * 2.0**-52

    cdef inline double draw(self) noexcept nogil:
        cdef double value = self.peek(0)
        self.left -= 1
        return value


@cython.final
cdef class Sphere(Generator):
    # Uniform directions, made a block at a time. A direction is a vector of single-precision
    # normals and, in double precision, the factor that brings it to unit length.
    cdef Py_ssize_t dim, rows, steps
    cdef int64_t used
    cdef float *normals
    cdef double *inverse_norms

    cdef void refill(self) noexcept nogil

    cdef inline const float *draw(self, double *inverse_norm) noexcept nogil:
        """The next direction, valid until the next draw."""
        if self.used >= self.rows:
            self.refill()
        inverse_norm[0] = self.inverse_norms[self.used]
        self.used += 1
        return self.normals + (self.used - 1) * self.dim
