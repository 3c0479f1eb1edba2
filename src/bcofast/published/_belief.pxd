from bcofast.core.pseudo1d_learner cimport Ask
from bcofast.core.reach cimport Interval
from bcofast.core.state cimport Stateful
from bcofast.published._line cimport Line
from bcofast.sets._maps cimport AffineMap


cdef class Belief(Stateful):
    # A distribution p over the weights, held in the set's rounded coordinates. The learner sees
    # it only along a context, as `line`, and reweights that.
    cdef Line line
    cdef AffineMap map
    cdef Py_ssize_t dim  # of the rounded coordinates
    cdef double *pulled

    # Get ready for a new ask, write into `span` what `look` needs to know about it, and look.
    cdef int prepare(self, Ask *ask, Interval *span) except -1 nogil
    # Set `line` to the distribution of the score. It must give the same line if called again.
    cdef int look(self, const double *context, Interval span) except -1 nogil
    # Follow the change that has been made to the line's masses.
    cdef int absorb(self) except -1 nogil
    cdef int mean(self, double *weights) except -1 nogil

    cdef double pull(self, const double *context) noexcept nogil
