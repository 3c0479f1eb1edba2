cimport cython

from bcofast.core.state cimport Stateful


cdef struct NoiseState:
    double sd  # σ in equation (5) of docs/method.md
    double misfit  # m
    double level_drift  # the variance of the level's step in a round, over σ²
    double carry_over  # the share of a loss that belongs to the point before, λ in equation (1)
    double bulk_share  # of the variance, once outliers are clipped
    double inflation  # the mean squared error of predictions, over the variance of equation (5)
    double largest_excess  # the most that one outlier may count for
    double excess_variance
    double nugget  # the share of the noise that a common seed leaves, ν in equation (26); or 1


cdef struct Excess:
    double count
    double size  # the mean absolute value over all rows
    double variance


cdef struct Caps:
    # Losses beyond these have been brought back to them. Either is NaN if there was none.
    double low
    double high
    double gap  # between a cap and the other losses


@cython.final
cdef class Noise(Stateful):
    # The model of the residuals. Its methods take one value for each of n rows, oldest first.
    cdef NoiseState now
    cdef double *variances  # over σ², as `weigh` last wrote them
    cdef double *squares
    # The part of each row's variance that is noise and not misfit, and the nugget's part of that.
    cdef double *bases
    cdef double *nuggets

    cdef void reset(self, double sd) noexcept nogil
    cdef void rescale(self, double sd) noexcept nogil
    cdef void weigh(self, const double *squared_rises, Py_ssize_t n) noexcept nogil
    cdef Excess clip(self, double *residuals, Py_ssize_t n, double level, double fitted,
                     Py_ssize_t fresh) noexcept nogil
    cdef void choose_level_drift(self, const double *residuals, Py_ssize_t n) noexcept nogil
    cdef void fit_variance(self, const double *residuals, const double *leverages, Py_ssize_t n,
                           double forgetting) noexcept nogil
    cdef void fit_nugget(self, const double *residuals, const double *leverages,
                         Py_ssize_t n) noexcept nogil
    cdef void fit_carry_over(self, const double *residuals, const double *predictions,
                             Py_ssize_t n) noexcept nogil
    cdef void seek_carry_over(self, const double *residuals, const double *offsets,
                              Py_ssize_t stride, Py_ssize_t dim, Py_ssize_t n) noexcept nogil


cdef Caps cap_wildest(double *losses, Py_ssize_t n) noexcept nogil
cdef double measuring_step(const double *losses, const double *keys, Py_ssize_t n) noexcept nogil
