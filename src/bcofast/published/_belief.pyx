"""The interface of a distribution over weights."""

from bcofast.core.kernels cimport vec


cdef class Belief(Stateful):
    def __init__(self, chart, Py_ssize_t count):
        self.map, self.dim = chart._map, chart.domain.dim
        self.line = Line(count)
        self.keep_part("line", self.line)
        self.pulled = self.scratch(self.dim + 1)

    cdef int prepare(self, Ask *ask, Interval *span) except -1 nogil:
        raise NotImplementedError

    cdef int look(self, const double *context, Interval span) except -1 nogil:
        raise NotImplementedError

    cdef int absorb(self) except -1 nogil:
        raise NotImplementedError

    cdef int mean(self, double *weights) except -1 nogil:
        raise NotImplementedError

    cdef double pull(self, const double *context) noexcept nogil:
        """A linear score is the returned number plus `pulled` @ z."""
        self.map.pull(context, self.pulled)
        return vec.dot(self.map.center, context, self.map.dim)
