cimport cython
from libc.stdint cimport int64_t

from bcofast.learners._surrogate cimport Surrogate
from bcofast.sets._projectors cimport Projector


@cython.final
cdef class Lens(Projector):
    # A point in the learner's coordinates, times `widths`, is one in the set's rounded coordinates.
    # Widths are powers of two, so that nothing is rounded on the way.
    cdef Projector whole
    cdef Surrogate model
    cdef int64_t *is_tied
    cdef double *widths
    cdef double narrowest
    cdef double *wanted  # the next widths

    # A survey finds, axis by axis, how far the loss stays within `depth` of the best point's.
    cdef int64_t axes_left, is_outwards
    cdef double depth
    cdef double bottom  # the best point's loss when it ended
    # The latest losses in a row that are over `depth` an axis above that, and the least of them.
    cdef int64_t high_run
    cdef double least_high

    cdef void begin_survey(self, double depth) noexcept nogil
    cdef int survey_point(self, double *point, const double *best, double *work) except -1 nogil
    cdef void note_rise(self, double rise) noexcept nogil
    cdef bint want_room(self, const double *start, const double *point) noexcept nogil
    cdef bint want_overview(self, double loss, double noise) noexcept nogil
    cdef void want_whole(self) noexcept nogil
    cdef void turn(self, double *point, double *other) noexcept nogil

    cdef inline const double *to_set(self, const double *point, double *room) noexcept nogil:
        cdef Py_ssize_t i
        if self.narrowest == 1:
            return point
        for i in range(self.dim):
            room[i] = point[i] * self.widths[i]
        return room

    cdef inline void from_set(self, double *point) noexcept nogil:
        cdef Py_ssize_t i
        if self.narrowest < 1:
            for i in range(self.dim):
                point[i] /= self.widths[i]
