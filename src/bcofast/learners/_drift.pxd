cimport cython

from bcofast.core.state cimport Stateful
from bcofast.learners._surrogate cimport Surrogate


cdef enum:
    SPANS = 4


@cython.final
cdef class Drift(Stateful):
    # How fast the level and the slopes change, judged by whether the model keeps lagging.
    cdef Surrogate model
    cdef Py_ssize_t dim
    cdef double level_rate  # the level's change in a round, in standard deviations of the noise
    cdef double slope_rate  # the share by which the slopes' variances grow in a round
    cdef double decay  # of that rate
    cdef double strictness
    cdef double recent_surprise
    cdef double rise, fall  # cumulative sums of the surprises in each direction
    cdef double *usual_offset
    cdef double *offset
    # For each span of time: the sum of the corrections to the slopes, and how well and with what
    # variance that sum has predicted the next residual.
    cdef double *corrections
    cdef double *agreement
    cdef double *agreement_variance

    cdef void clear(self) noexcept nogil
    cdef bint watch_level(self, double surprise) noexcept nogil
    cdef void reopen(self, double residual, double sd, double curvature) noexcept nogil
    cdef void watch_slopes(self, const double *u, double surprise, double sd) noexcept nogil
    cdef double follow_span(self, Py_ssize_t k, double span, double surprise,
                            double sd) noexcept nogil
    cdef void forget(self, double rounds, double age) noexcept nogil
