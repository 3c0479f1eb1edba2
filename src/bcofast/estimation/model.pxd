cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.curvature cimport Curvature
from bcofast.estimation.noise cimport Noise
from bcofast.estimation.observations cimport Contrasts, Observations
from bcofast.estimation.tracking cimport ChangePoints, Drift, SlopeFilter


cdef struct Scales:
    double slope  # s in equation (4) of docs/method.md, which scales the prior; 0 without a fit
    double excess_weight  # θ in equation (7)
    double curvature_error  # the error of the mean curvature over it; 0 without a context
    double draw_cost  # twice the expected rise at the least point of a draw: equation (11)


cdef struct Description:
    # Of the prediction at a point: the part that the filter does not hold, and two sizes whose
    # squares add to r² in equation (5).
    double untracked
    double linear_rise
    double curved_rise
    # Of a row's noise, over σ²: the whole variance, and the part that no distance explains.
    double base
    double nugget


cdef struct Score:
    # In units of the noise. Tests on different rounds add up.
    double value
    double variance


cdef enum:
    FIRST_FIT = 3  # finite losses


cdef class LossModel(Stateful):
    # The mean loss near `origin`, as a function of u = (point - origin) / widths. The first
    # `outputs` coordinates are the action's, and any others the context's. It is linear in those
    # after the first `curved`. A subclass says how it is refitted.
    cdef Py_ssize_t dim, outputs, curved
    cdef Observations store
    cdef double *responses  # what it fits: the store's losses, or another of its columns
    cdef Contrasts contrasts  # None, unless the responses are its values
    cdef bint is_steady  # whether it is of a simulator, which does not change over time
    cdef bint is_limit  # whether it models a measured quantity, whose outliers always count
    cdef SlopeFilter filter
    cdef Curvature curvature
    cdef Noise noise
    cdef Drift drift
    cdef ChangePoints changes
    cdef Scales scales
    cdef double *origin
    cdef double *widths
    cdef double *slope_sds  # at the latest refit, along each coordinate axis
    cdef double *curvature_sds
    cdef double *start  # the point that the prior expects the optimum near
    # Rounds, as the store numbers them: the first since the latest change, and the next refit.
    cdef int64_t epoch_start, due
    cdef int64_t follows_jump  # whether the epoch began with a jump
    cdef int64_t fresh  # finite losses since the latest refit
    cdef double *offset
    cdef double *described
    cdef double *earlier

    # Fit again, about this origin. Returns whether there is now a fit.
    cdef bint refit(self, const double *center, const double *widths, double radius) noexcept nogil
    # Write the filter's terms for this point. They have room for all of the regression's.
    cdef Description describe(self, double *terms, const double *point) noexcept nogil
    # The action's slopes at zero offset that these coefficients give, in this point's context.
    cdef void slopes_for(self, double *slopes, const double *coefficients,
                         const double *point) noexcept nogil
    # How many features each slope depends on. Their terms follow the slopes, a row for each.
    cdef Py_ssize_t steering_features(self) noexcept nogil
    # After a fit of logarithms: by how much the log of their mean exceeds the mean log.
    cdef double log_mean_gap(self) noexcept nogil
    # Straight after a refit, the score test that these curved axes have no effect.
    cdef Score test_axes(self, const double *is_chosen) noexcept nogil
    # Hold the fit as a prior that fades, for rows that are about to leave the store.
    cdef void seal(self) noexcept nogil
    # Whether none of the store's rounds has been folded into a summary.
    cdef bint is_unarchived(self) noexcept nogil
    # A model of the same kind, on the same store, for a measured quantity.
    cdef LossModel new_follower(self)
    # A squared standardised error, and the shares of its variance that are noise and slopes.
    cdef void note_error(self, double squared, double noise_share,
                         double slope_share) noexcept nogil
    # Leave out the rounds before this one.
    cdef void restart(self, int64_t first, bint is_jump) noexcept nogil

    cdef int use_seeds(self) except -1
    cdef Description describe_contrast(self, double *terms, Py_ssize_t row,
                                       Py_ssize_t count) noexcept nogil
    cdef bint observe(self) noexcept nogil
    cdef double draw_share(self) noexcept nogil
    cdef bint review_epoch(self) noexcept nogil
    cdef bint guess_scales(self, double radius, double *level) noexcept nogil
    cdef double squared_length(self, const double *point) noexcept nogil
    cdef void set_curvature(self, Py_ssize_t axis, double value, double sd, double slope_variance,
                            double radius) noexcept nogil
    cdef double predict(self, const double *point) noexcept nogil
    cdef double rise_along(self, Py_ssize_t axis, double length) noexcept nogil
    cdef double proven_rise(self, Py_ssize_t axis, double length, double doubt) noexcept nogil
    cdef double whole_noise(self) noexcept nogil
    cdef double typical_noise(self) noexcept nogil
    cdef double least_noise(self) noexcept nogil

    cdef inline bint has_fit(self) noexcept nogil:
        return self.scales.slope != 0

    cdef inline bint has_useful_seeds(self) noexcept nogil:
        """Whether most of the noise vanishes between nearby points with one seed."""
        return self.contrasts is not None and self.noise.now.nugget <= tuned.useful_nugget

    cdef inline void to_offset(self, double *u, const double *point) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.dim):
            u[i] = (point[i] - self.origin[i]) / self.widths[i]

    cdef inline double age(self) noexcept nogil:
        return max(self.store.total() - self.epoch_start, 1)

    cdef inline bint is_due(self) noexcept nogil:
        """A refit waits for a run of outliers to be explained, unless the store is full."""
        return self.store.count == self.store.capacity or (
            self.store.total() >= self.due and not self.changes.is_suspicious()
        )

    cdef inline double error_step(self, double squared) noexcept nogil:
        """For a diagonal filter: the change in a log deviation that a squared error calls for."""
        return max(1 / (self.age() + 8), 0.004) * (squared - 1)

    cdef inline double memory(self) noexcept nogil:
        """The rounds that the slopes rest on."""
        return 1 / (1 / self.age() + self.drift.now.rate)


@cython.final
cdef class DiagonalModel(LossModel):
    cdef void move(self, const double *center, const double *widths) noexcept nogil
