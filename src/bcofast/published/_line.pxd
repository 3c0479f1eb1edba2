cimport cython

from bcofast.core.state cimport Stateful


cdef struct Play:
    # A draw y = mean + offset from the smoothed distribution Kq, and what fixes K(y, ·).
    double mean
    double offset
    double width  # ε: scores this near the mean share one window beside it
    double near  # K(y, ·) for those scores
    double density  # Kq(y), or 0 if there was nothing to choose between


cdef enum:
    BLOCK = 32  # masses are summed in blocks, so that a draw need not visit them all


@cython.final
cdef class Line(Stateful):
    # A distribution q on `count` scores, a multiple of BLOCK. Masses are exp(logs), unnormalised.
    cdef Py_ssize_t count
    cdef double *scores
    cdef double *logs
    cdef double *masses
    cdef double *block_masses
    cdef double total
    cdef double *ones
    cdef double *kernel

    cdef void refresh(self) noexcept nogil
    cdef void add_up(self) noexcept nogil
    cdef double mean(self) noexcept nogil
    cdef Py_ssize_t pick(self, double uniform) noexcept nogil
    cdef void draw(self, const double *uniforms, double epsilon, Play *play) noexcept nogil
    cdef double find_kernel(self, const Play *play) noexcept nogil
    cdef void reweight(self, const Play *play, double scaled_loss, double cap) noexcept nogil
