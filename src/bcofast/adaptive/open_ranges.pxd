cimport cython
from libc.stdint cimport int64_t

from bcofast.adaptive.warping cimport Warp
from bcofast.core.state cimport Stateful
from bcofast.estimation.model cimport LossModel


cdef enum:
    # How many times as far as the centre a probe may go, and a search for any point that works.
    BEYOND = 4
    BLIND = 256


@cython.final
cdef class OpenRanges(Stateful):
    # How far to go where a range has no end: equation (28) of docs/method.md. Side 2 i is the
    # lower one of axis i, and side 2 i + 1 the upper. Distances are from the start.
    cdef Py_ssize_t dim, count  # the axes, and the sides that are open
    cdef Warp warp
    cdef const double *start
    cdef double *hints  # the scale that the start suggests on an open axis, and otherwise 0
    cdef double *is_open  # by side
    cdef double *travelled  # by axis, the furthest that evidence has led

    # The doubling search.
    # By side, the distance of the latest step, and by how much the loss rose there.
    cdef double *frontiers
    cdef double *rises
    cdef int64_t side  # that of the latest step
    cdef double target  # its distance, until its loss is known; otherwise 0

    cdef double grown_width(self, Py_ssize_t axis) noexcept nogil
    cdef double times(self, Py_ssize_t axis, double distance, double factor) noexcept nogil
    cdef double end(self, Py_ssize_t axis, double sign, double more) noexcept nogil
    cdef void vouch_for(self, const double *point) noexcept nogil
    cdef void extend(self, LossModel model, const double *center) noexcept nogil
    cdef void add_pull(self, double *slopes, LossModel model, const double *center) noexcept nogil
    cdef Py_ssize_t choose_step(self, double *value, const double *center, double rounds,
                                double noise) noexcept nogil
    cdef Py_ssize_t note(self, const double *point, double rise, double noise) noexcept nogil
