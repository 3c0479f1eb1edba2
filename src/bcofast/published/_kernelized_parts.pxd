cimport cython

from bcofast.core.pseudo1d_learner cimport Ask
from bcofast.core.reach cimport Interval
from bcofast.core.state cimport Stateful
from bcofast.sets._maps cimport AffineMap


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
