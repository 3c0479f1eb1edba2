"""The variance of the loss that neither the miss nor the baseline explains."""

cimport cython
from libc.math cimport exp, sqrt

# The variance moves at the rate HASTE / (count + YOUTH), or more: at first it falls quickly.
cdef double HASTE = 7, YOUTH = 10, LEAST_RATE = 0.005
cdef double FIRST = 0.35  # the share of the scouting losses' variance that is put down to noise
cdef double BELIEVABLE = 3  # after a greater rise, what was learnt in the quiet is doubted
cdef double TILT_RATE = 0.006, TILT_DECAY = 6e-4  # in a round
cdef double MISFIT = 0.01  # the shape is never exact: the least variance, over a miss's cost²
cdef double LEAST = 1e-30  # beside 1 for the first losses: less is rounding error


@cython.final
cdef class Noise(Stateful):
    def __init__(self):
        self.typical = self.lowest = FIRST
        self.keep_double("typical", &self.typical)
        self.keep_double("lowest", &self.lowest)
        self.keep_double("tilt", &self.tilt)
        self.keep_double("count", &self.count)

    cdef double variance(self, double height, double cost) noexcept nogil:
        return max(self.typical, MISFIT * cost * cost) * exp(self.tilt * height)

    cdef double learn(self, double surprise, double share, double height,
                      double cost) noexcept nogil:
        self.count += 1
        cdef double excess = (surprise - 1) * sqrt(share)
        cdef double step = min(max(HASTE / (self.count + YOUTH), LEAST_RATE) * excess, 1.0)
        self.typical = max(max(self.typical, MISFIT * cost * cost) * exp(step), LEAST)
        self.tilt = min(max(self.tilt * (1 - TILT_DECAY) + TILT_RATE * excess * height, -1.0), 1.0)
        cdef double kept = min(BELIEVABLE * self.lowest / self.typical, 1.0)
        self.lowest = min(self.lowest / kept, self.typical)
        return kept
