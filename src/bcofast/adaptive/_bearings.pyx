"""What an estimate's moves are measured against: its start, and a few other contexts."""

cimport cython
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec

cdef enum:
    SAMPLES = 8


@cython.final
cdef class Bearings(Stateful):
    def __init__(self, Estimate estimate not None):
        self.estimate, self.dim = estimate, estimate.dim
        self.start = self.keep_doubles("start", self.dim)
        memcpy(self.start, estimate.mean, self.dim * sizeof(double))
        cdef Py_ssize_t count = SAMPLES if estimate.covariance.is_full else 0
        self.samples = self.keep_doubles("samples", count * self.dim)
        self.keep_int("turn", &self.turn, 0, SAMPLES - 1)

    cdef void sample(self, const double *x) noexcept nogil:
        if self.estimate.covariance.is_full:
            memcpy(self.samples + self.turn * self.dim, x, self.dim * sizeof(double))
            self.turn = (self.turn + 1) % SAMPLES

    cdef double leverage(self) noexcept nogil:
        cdef double[SAMPLES] shifts
        cdef const double *gain = self.estimate.covariance.gain
        cdef double aimed = self.estimate.covariance.aimed
        if not self.estimate.covariance.is_full:
            return 0
        vec.multiply(shifts, self.samples, self.dim, NULL, SAMPLES, gain, self.dim)
        return vec.dot(shifts, shifts, SAMPLES) / SAMPLES / aimed / aimed

    cdef double travel(self, const double *x) noexcept nogil:
        return vec.dot(self.estimate.mean, x, self.dim) - vec.dot(self.start, x, self.dim)
