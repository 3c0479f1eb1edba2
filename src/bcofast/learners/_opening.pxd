cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful
from bcofast.learners._surrogate cimport Forecast, Surrogate


cdef struct Scales:
    double noise  # the noise's standard deviation
    double slope  # the prior's length for the slope
    double misfit  # the model's error at a point, as a share of its rise on the way there
    double bend  # a factor on the prior's doubt about the curvatures


@cython.final
cdef class Opening(Stateful):
    # The first observations since a start. They are replayed to choose the scales, about which
    # nothing is known beforehand.
    cdef Surrogate model
    cdef Py_ssize_t dim, capacity
    cdef int64_t count, fits, next_fit
    cdef double *start
    cdef double *points
    cdef double *losses
    cdef double *rises
    cdef char *is_outlier
    cdef double *offset
    cdef double known_noise, first_slope

    cdef void restart(self, const double *start, double known_noise) noexcept nogil
    cdef bint record(self, const double *point, double loss) noexcept nogil
    cdef void mark_outliers(self) noexcept nogil
    cdef bint guess_scales(self, Scales *scales) noexcept nogil
    cdef bint fit(self, Scales *scales, const double *center, double level_rate) noexcept nogil
    cdef double search(self, Scales *scales, int which, double best, const double *center,
                       double level_rate) noexcept nogil
    cdef double log_prior(self, Scales scales) noexcept nogil
    cdef double replay(self, Scales scales, const double *center, double level_rate) noexcept nogil

    cdef inline bint is_over(self) noexcept nogil:
        return self.count == self.capacity


cdef double residual_variance(Forecast expected, Scales scales, double rise) noexcept nogil
cdef double learn_from(Surrogate model, double residual, double variance) noexcept nogil
cdef double least_noise(Surrogate model, Scales scales) noexcept nogil
