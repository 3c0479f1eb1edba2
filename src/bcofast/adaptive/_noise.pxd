cimport cython

from bcofast.core.state cimport Stateful


@cython.final
cdef class Noise(Stateful):
    # At a baseline of some `height`, the variance is `typical` times exp(tilt height).
    cdef double typical, tilt, count
    cdef double lowest  # the least variance that is still believed

    # `cost` is the loss that a typical miss adds.
    cdef double variance(self, double height, double cost) noexcept nogil
    # `surprise` is a squared residual over its variance, of which the noise had this `share`.
    # Returns the share of their weight that earlier losses deserve to keep.
    cdef double learn(self, double surprise, double share, double height,
                      double cost) noexcept nogil
