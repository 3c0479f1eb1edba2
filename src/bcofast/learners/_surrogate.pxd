cimport cython

from bcofast.core.state cimport Stateful


# Which curvatures the model has, by dimension.
cdef enum Form:
    FULL  # all of them
    AXES  # one for each axis
    ROUND  # one for all directions; and slopes are taken to be independent, so a round is O(d)


cdef enum:
    LEVEL = 0
    ROUNDNESS = 1  # the curvature that all directions share
    SLOPES = 2


cdef struct Forecast:
    double mean
    double doubt  # the mean's variance


@cython.final
cdef class Surrogate(Stateful):
    # A Gaussian belief about loss(origin + u) = level + slopes @ u + u @ H @ u / 2.
    # The terms are the level, the shared curvature, the slopes, H's diagonal, and H's pairs.
    # The first `dense` of them have a full covariance; the rest only a variance.
    # H is zero among the coordinates after the first `curved`.
    cdef Form form
    cdef Py_ssize_t dim, curved, size, dense, stride
    cdef double spread
    cdef double coarseness  # the least noise that a two-valued loss implies; 0 for any other
    cdef double *terms
    cdef double *covariance
    cdef double *variances
    cdef double *ceilings  # forgetting stops at the prior's variances

    # Of the latest forecast.
    cdef double *features
    cdef double *gain
    cdef double *work

    cdef void reset(self, double scale, double bend) noexcept nogil
    cdef void find_features(self, const double *u) noexcept nogil
    cdef double rise(self, const double *u) noexcept nogil
    cdef Forecast forecast(self, const double *u) noexcept nogil
    cdef Forecast compare(self, const double *u, const double *v) noexcept nogil
    cdef Forecast weigh(self) noexcept nogil
    cdef Forecast curvature_along(self, Py_ssize_t axis, const double *direction) noexcept nogil
    cdef void correct(self, double residual, double variance) noexcept nogil
    cdef void carry(self, double *terms, const double *step) noexcept nogil
    cdef void shift(self, const double *step) noexcept nogil
    cdef void forget(self, Py_ssize_t first, Py_ssize_t end, double share) noexcept nogil
    cdef void loosen(self, Py_ssize_t first, Py_ssize_t end, double extra) noexcept nogil
    cdef void blur(self, double change, double misfit) noexcept nogil
    cdef void write_curvature(self, double *matrix) noexcept nogil

    cdef inline double *variance(self, Py_ssize_t term) noexcept nogil:
        if term < self.dense:
            return self.covariance + term * (self.stride + 1)
        return self.variances + term
