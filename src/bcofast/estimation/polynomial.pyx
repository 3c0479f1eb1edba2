"""The model of `Optimizer`: a local polynomial, under a prior that is fitted to the data."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.curvature cimport Curvature
from bcofast.estimation.matrices cimport clamp, clear
from bcofast.estimation.model cimport Description, LossModel
from bcofast.estimation.observations cimport Observations
from bcofast.estimation.refitting cimport MOST_PRIOR_ODDS
from bcofast.estimation.regression cimport (
    ACROSS,
    ALONG,
    AXES,
    BOWL,
    CUBES,
    GROUPS,
    LEVELS,
    PAIRS,
    POLICY,
    SLOPES,
)
from bcofast.estimation.tracking cimport SlopeFilter

#: The most coordinates for which the regression is affordable.
MOST_REGRESSED = 256
# For refits, in multiplications. It grows with the square of the dimension, as a round's cost does.
cdef double BUDGET = 6e7


cdef class PolynomialModel(RefittedModel):
    def __init__(self, Terms terms not None, Py_ssize_t action_size, Observations store=None):
        self.terms, self.size = terms, terms.size
        self.sloped, self.tracked = terms.starts[LEVELS], terms.starts[BOWL]
        self.sharing = tuned.sharing
        self.budget = BUDGET * ((0.3 if terms.steering else 1) + (terms.outputs / 28.0) ** 2)
        self.budget += BUDGET * (terms.steering / 50.0) ** 2
        RefittedModel.__init__(self, terms.dim, action_size, terms.outputs,
                               SlopeFilter(self.tracked, False),
                               Curvature(terms.curved, terms.direction == NULL), store)
        self.keep_part("terms", terms)
        self.remembered = self.keep_doubles("remembered", self.stride)
        self.prior_ratios = self.keep_doubles("prior_ratios", GROUPS)
        self.ratios = self.scratch(self.dim)

    cdef LossModel new_follower(self):
        return PolynomialModel(Terms(self.outputs, self.curved), self.store.action_size, self.store)

    cdef double write_terms(self, double *terms, const double *point) noexcept nogil:
        self.to_offset(self.offset, point)
        self.terms.write(terms, self.offset)
        return 0

    cdef Description describe(self, double *terms, const double *point) noexcept nogil:
        cdef Py_ssize_t first = self.tracked
        self.write_terms(terms, point)
        cdef double curved = vec.dot(terms + first, self.coefficients + first, self.size - first)
        return Description(curved, vec.dot(terms, self.filter.slopes, self.sloped), curved, 1, 1)

    cdef double evidence_for(self, const double *is_chosen) noexcept nogil:
        if not self.is_refitted:
            return INFINITY
        self.terms.write_part(self.features, self.coefficients, is_chosen)
        return self.test(self.features)

    cdef void restart(self, int64_t first, bint is_jump) noexcept nogil:
        RefittedModel.restart(self, first, is_jump)
        clear(self.remembered, self.stride)
        if is_jump and self.terms.mean_curvature(self.coefficients) > 0:
            self.terms.copy(self.remembered, self.coefficients, BOWL)
            self.terms.copy(self.remembered, self.coefficients, AXES)
            self.terms.copy(self.remembered, self.coefficients, PAIRS)
            self.terms.copy(self.remembered, self.coefficients, ALONG)

    cdef double move(self, const double *center, const double *widths) noexcept nogil:
        cdef Py_ssize_t i
        cdef double level = self.predict(center) if self.has_fit() else 0
        cdef double *ratios = self.ratios
        self.to_offset(self.offset, center)
        for i in range(self.dim):
            ratios[i] = widths[i] / self.widths[i]
        memcpy(self.coefficients, self.filter.slopes, self.tracked * sizeof(double))
        self.terms.move(self.coefficients, self.offset, ratios)
        self.archive.move(self.terms, self.offset, ratios, self.work)
        self.terms.move(self.remembered, self.offset, ratios)
        clear(self.remembered, self.tracked)
        memcpy(self.origin, center, self.dim * sizeof(double))
        memcpy(self.widths, widths, self.dim * sizeof(double))
        return level

    cdef bint begin_prior(self) noexcept nogil:
        cdef int group
        for group in range(GROUPS):
            self.prior_ratios[group] = 1
        return True

    cdef double excess_odds(self, double size) noexcept nogil:
        """They are high on an axis along which the other losses have little curvature."""
        cdef Py_ssize_t i
        cdef double curvature, odds = MOST_PRIOR_ODDS if self.curved < self.outputs else 0
        self.set_wide_prior(max(self.scales.slope, size / tuned.reach))
        self.posterior.solve(self.data, 0, 0, 1,
                             self.noise.now.sd * sqrt(min(self.noise.now.bulk_share, 1.0)))
        self.posterior.find_root()
        for i in range(self.curved):
            curvature = self.terms.axis_curvature(self.posterior.mean, i) - self.curvature_sd(i)
            odds += min((tuned.excess_reach * size / max(curvature, 0.0)) ** 2,
                        <double>MOST_PRIOR_ODDS) / self.curved
        return odds

    cdef void write_prior_sds(self, double slope, double bend, const double *ratios) noexcept nogil:
        cdef Py_ssize_t i, group
        cdef double root = sqrt(max(self.curved, 1))
        cdef double[GROUPS] guesses
        guesses[SLOPES], guesses[BOWL], guesses[AXES] = slope, bend, tuned.axes_sd * bend
        guesses[CUBES], guesses[PAIRS] = bend / tuned.reach, tuned.pairs_sd * bend / root
        guesses[ALONG] = max(5 * bend, self.coefficients[self.terms.starts[ALONG]])
        guesses[POLICY] = guesses[LEVELS] = slope
        guesses[ACROSS] = guesses[ALONG] / root
        for group in range(GROUPS):
            guesses[group] *= 1 if ratios == NULL else ratios[group]
            for i in range(self.terms.starts[group], self.terms.starts[group + 1]):
                self.posterior.prior_sd[i] = guesses[group]

    cdef void set_wide_prior(self, double slope) noexcept nogil:
        self.write_prior_sds(slope, slope / tuned.reach, NULL)
        clear(self.posterior.prior_mean, self.terms.size)

    cdef void set_prior(self, bint is_first) noexcept nogil:
        """Equation (4): a bowl near the start, or after a jump the curvature from before it."""
        cdef Py_ssize_t i
        cdef double *mean = self.posterior.prior_mean
        cdef double bend = self.scales.slope / tuned.reach
        cdef double known = self.terms.mean_curvature(self.remembered)
        self.write_prior_sds(
            self.scales.slope, max(bend, known, fabs(self.terms.mean_curvature(self.coefficients))),
            self.prior_ratios,
        )
        memcpy(mean, self.remembered, self.terms.size * sizeof(double))
        if known > 0 or not self.curved:
            return
        mean[self.terms.starts[BOWL]] = (tuned.limit_bowl if self.is_limit else tuned.bowl) * bend
        self.to_offset(self.offset, self.start)
        for i in range(0 if is_first or self.epoch_start or self.is_limit else self.curved):
            mean[i] = -tuned.pull * bend * clamp(self.offset[i], -tuned.reach, tuned.reach)

    cdef void update_prior(self) noexcept nogil:
        """MacKay's update of each group's variance."""
        cdef Py_ssize_t i, group
        cdef double used, squares, sd
        # Two pseudo-observations hold the slopes' scale at its last value.
        cdef double scale_squares = 2 + tuned.scale_margin, scale_used = 2
        for group in range(GROUPS):
            used = squares = 0
            for i in range(self.terms.starts[group], self.terms.starts[group + 1]):
                sd = self.posterior.prior_sd[i]
                used += max(0.0, 1 - self.variances[i] / (sd * sd))
                squares += ((self.coefficients[i] - self.posterior.prior_mean[i]) / sd) ** 2
            if group == SLOPES or group == BOWL:
                scale_squares, scale_used = scale_squares + squares, scale_used + used
            if group >= BOWL:
                self.prior_ratios[group] = clamp(
                    sqrt((squares * self.prior_ratios[group] ** 2 + 1) / (used + 1)), 1e-3, 1e6
                )
        # Slopes vanish at the optimum. If their scale did, any origin would pass for the optimum.
        self.scales.slope = max(
            self.scales.slope * sqrt(scale_squares / scale_used),
            0.75 * tuned.reach * self.terms.mean_curvature(self.coefficients),
            0.3 * self.noise.now.sd / sqrt(self.memory()),
        )

    cdef void finish(self, double radius) noexcept nogil:
        self.find_curvature(radius)
        self.seed_filter()

    cdef double slope_variance(self, const double *direction, Py_ssize_t axis) noexcept nogil:
        if direction == NULL:
            return self.variances[axis]
        clear(self.features, self.stride)
        memcpy(self.features, direction, self.curved * sizeof(double))
        return self.posterior.variance(self.features)

    cdef double curvature_sd(self, Py_ssize_t axis) noexcept nogil:
        """The posterior's, for the curvature along a coordinate axis."""
        cdef Py_ssize_t row, bowl = self.terms.starts[BOWL]
        cdef double total = 0
        for row in range(bowl, self.terms.size):
            total += self.terms.axis_curvature(self.posterior.root + row * self.stride, axis) ** 2
        return sqrt(total)

    cdef void find_curvature(self, double radius) noexcept nogil:
        cdef Py_ssize_t i, n = self.curved
        cdef double *u = self.offset
        cdef double variance
        # A moving optimum keeps the slope at the centre near zero, which looks like a flat valley.
        cdef double least = 0.3 * min(self.drift.now.wins, 1.0) * max(
            self.terms.mean_curvature(self.coefficients), 0.0
        )
        for i in range(n):
            self.slope_sds[i], self.curvature_sds[i] = sqrt(self.variances[i]), self.curvature_sd(i)
        if self.terms.direction != NULL:
            self.find_stiff_direction()
            for i in range(n):
                self.set_curvature(i, max(self.terms.axis_curvature(self.coefficients, i), least),
                                   self.curvature_sds[i], self.slope_variance(NULL, i), radius)
            return
        self.terms.write_curvature(self.work, self.coefficients)
        self.curvature.decompose(self.work)
        clear(u, self.dim)
        for i in range(n):
            memcpy(u, self.curvature.axes + i * n, n * sizeof(double))
            variance = self.slope_variance(u, i)
            self.terms.write(self.features, u)
            clear(self.features, self.tracked)
            clear(self.features + self.terms.starts[CUBES], self.terms.count(CUBES))
            self.set_curvature(i, max(self.curvature.values[i], least),
                               2 * sqrt(self.posterior.variance(self.features)), variance, radius)

    cdef void find_stiff_direction(self) noexcept nogil:
        """Equation (2). While its curvature is within three standard errors, look for another."""
        cdef Py_ssize_t n = self.curved, along = self.terms.starts[ALONG]
        self.archive.fix(along, self.coefficients)
        self.terms.turn(self.coefficients)
        vec.affine(self.curvature.stiff, 0, sqrt(self.coefficients[along]), self.terms.direction, n)
        if self.remembered[along] > 0 or self.rows <= n:
            return
        if self.coefficients[along] ** 2 < 9 * self.variances[along]:
            self.terms.seek_direction(self.design, self.losses, self.rows, self.stride,
                                      self.differenced, self.residuals, self.leverages)
