"""Random streams for the compiled loop."""

cimport cython

from bcofast.core.arrays cimport address
from bcofast.core.kernels cimport BCO_NORMALS_PER_STEP, BCO_STREAMS, vec

import numpy as np

from bcofast.core.checks import generator

cdef enum:
    BLOCK = 512  # values made at once: enough to fill the vector units, and small in the cache
    WARM_UP_STEPS = 12  # as SFC64's author seeds it
    OVERRUN = 4  # spare floats after a block, since the kernels read directions in fours


cdef class Generator(Stateful):
    """Eight SFC64 streams, seeded from what `numpy.random.default_rng` takes."""

    def __init__(self, rng):
        self.rng = <bco_rng *>self.allocate("sfc64", 4 * BCO_STREAMS, np.uint64)
        words = self.kept["sfc64"]
        words[:3 * BCO_STREAMS] = generator(rng).integers(2**64, size=3 * BCO_STREAMS, dtype="u8")
        words[3 * BCO_STREAMS:] = 1
        self.bits(WARM_UP_STEPS)

    @property
    def words(self):
        """The streams' a, b, c and counter, one stream per column."""
        return self.kept["sfc64"].reshape(4, BCO_STREAMS).copy()

    def bits(self, Py_ssize_t steps):
        """The next outputs, one stream per column."""
        out = np.empty((steps, BCO_STREAMS), np.uint64)
        vec.bits(self.rng, <uint64_t *>address(out), steps)
        return out

    def standard_normal(self, Py_ssize_t steps):
        """Sixteen normals for each step."""
        out = np.empty(steps * BCO_NORMALS_PER_STEP, np.float32)
        vec.normals(self.rng, <float *>address(out), steps)
        return out


@cython.final
cdef class Uniforms(Generator):
    def __init__(self, rng):
        Generator.__init__(self, rng)
        self.block = <uint64_t *>self.allocate("block", BLOCK // 2, np.uint64)
        self.keep_int("left", &self.left, 0, BLOCK // 2)

    cdef void refill(self) noexcept nogil:
        vec.bits(self.rng, self.block, BLOCK // 2 // BCO_STREAMS)
        self.left = BLOCK // 2


@cython.final
cdef class Sphere(Generator):
    def __init__(self, rng, Py_ssize_t dim, Py_ssize_t blocks=1):
        Generator.__init__(self, rng)
        self.dim = dim
        # A zero-dimensional sphere is never refilled with rows; its draws have length zero.
        self.rows = max(1, blocks * BLOCK // dim) if dim else 0
        self.steps = (self.rows * dim + BCO_NORMALS_PER_STEP - 1) // BCO_NORMALS_PER_STEP
        self.normals = <float *>self.allocate(
            "normals", self.steps * BCO_NORMALS_PER_STEP + OVERRUN, np.float32
        )
        self.inverse_norms = self.keep_doubles("inverse_norms", self.rows + 1)
        self.used = self.rows
        self.keep_int("used", &self.used, 0, max(self.rows, 1))

    cdef void refill(self) noexcept nogil:
        vec.normals(self.rng, self.normals, self.steps)
        vec.inverse_norms(self.inverse_norms, self.normals, self.rows, self.dim)
        self.used = 0

    def directions(self, Py_ssize_t count):
        """The next unit vectors, one per row."""
        out = np.empty((count, self.dim))
        cdef double *row = <double *>address(out)
        cdef const float *normals
        cdef double inverse_norm
        cdef Py_ssize_t i
        for _ in range(count):
            normals = self.draw(&inverse_norm)
            for i in range(self.dim):
                row[i] = inverse_norm * normals[i]
            row += self.dim
        return out
