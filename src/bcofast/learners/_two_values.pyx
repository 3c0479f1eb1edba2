"""Notices a loss that switches between two values, such as hit or miss.

Such a loss has no outliers: its rare value is the signal.
"""

cimport cython
from libc.math cimport fabs

# Taking the noise for this share of the gap keeps every surprise ordinary.
cdef double COARSE_NOISE = 0.45


@cython.final
cdef class TwoValues(Stateful):
    def __init__(self):
        self.latest = self.other = INFINITY
        self.keep_double("latest", &self.latest)
        self.keep_double("other", &self.other)
        self.keep_int("swaps", &self.swaps)

    cdef double note(self, double loss) noexcept nogil:
        if self.other < INFINITY:
            self.swaps = self.swaps + 1 if loss == self.other else -1
        self.latest, self.other = loss, self.latest
        return COARSE_NOISE * fabs(loss - self.other) if self.swaps > 0 else 0
