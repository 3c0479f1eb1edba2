"""Finds the loss's scales from the first observations, by their marginal likelihood."""

cimport cython
from libc.math cimport INFINITY, fabs, log, log1p, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.learners._surrogate cimport LEVEL, ROUND

cdef double HUBER = 2.2  # a surprise beyond this counts as this
cdef double OUTLIER_MARGIN = 4  # in ranges of the neighbours' losses

# The search. Fits are due whenever the count has grown by FIT_GROWTH.
cdef double FIT_GROWTH = 1.3
cdef double NOISE_FACTOR = 3.4
cdef double SCALE_FACTOR = 2
cdef double FIRST_NOISE = 0.3  # as a share of the change between one loss and the next
cdef double ROUND_BEND = 0.6  # fixed in the ROUND form, where only curvature reveals the scale

# Log-normal priors on the scales: their usual values, and their spreads in the logarithm.
cdef double USUAL_MISFIT = 0.18
cdef double USUAL_NOISE = 0.04  # as a share of the loss's range over the set
cdef double MISFIT_SPREAD = 0.6
cdef double NOISE_SPREAD = 2
cdef double KNOWN_NOISE_SPREAD = 0.5  # after a restart
cdef double SLOPE_SPREAD = 1
cdef double BEND_SPREAD = 0.8

cdef enum:
    LENGTH = 10  # of the opening, in rounds for each dimension, and four more
    LONGEST = 400
    MOST_NUMBERS = 1_000_000
    SEARCH_ALL_UNTIL = 16  # observations
    SMALL_STEPS_AFTER = 30
    TRIES = 4  # for each scale in a fit
    NEIGHBOURS = 8  # the observations nearest in time, which judge an outlier

# The fields of `Scales`.
cdef enum:
    NOISE
    SLOPE
    MISFIT
    BEND


cdef double residual_variance(Forecast expected, Scales scales, double rise) noexcept nogil:
    # The margin on the doubt keeps the covariance definite when there is no noise.
    return expected.doubt * (1 + 1e-10) + scales.noise**2 + (scales.misfit * rise) ** 2


cdef double learn_from(Surrogate model, double residual, double variance) noexcept nogil:
    """Huber's rule: however large, a residual moves the model by only so much."""
    cdef double surprise = residual / sqrt(variance)
    model.correct(residual, variance * max(1.0, fabs(surprise) / HUBER))
    return surprise


cdef double least_noise(Surrogate model, Scales scales) noexcept nogil:
    """Below this, rounding error in the filter or in the losses would pass for information."""
    return max(1e-7 * scales.slope * model.spread, 1e-15 * fabs(model.terms[LEVEL]),
               model.coarseness)


@cython.final
cdef class Opening(Stateful):
    def __init__(self, Surrogate model not None):
        self.model, self.dim = model, model.dim
        affordable = max(2 * NEIGHBOURS, MOST_NUMBERS // (model.dim + 1))
        self.capacity = min(LENGTH * (model.dim + 4), LONGEST, affordable)
        self.keep_int("count", &self.count, 0, self.capacity)
        self.keep_int("fits", &self.fits)
        self.keep_int("next_fit", &self.next_fit)
        self.keep_double("known_noise", &self.known_noise)
        self.keep_double("first_slope", &self.first_slope)
        self.start = self.keep_doubles("start", self.dim)
        self.points = self.keep_doubles("points", self.capacity * self.dim)
        self.losses = self.keep_doubles("losses", self.capacity)
        self.is_outlier = <char *>self.allocate(None, self.capacity, "int8")
        self.rises, self.offset = self.scratch(self.capacity), self.scratch(self.dim)

    cdef void restart(self, const double *start, double known_noise) noexcept nogil:
        memcpy(self.start, start, self.dim * sizeof(double))
        self.count, self.next_fit, self.known_noise = 0, 0, known_noise

    cdef bint record(self, const double *point, double loss) noexcept nogil:
        """Returns whether a new fit is due."""
        if self.count == self.capacity:
            return False
        memcpy(self.points + self.count * self.dim, point, self.dim * sizeof(double))
        self.losses[self.count] = loss
        self.count += 1
        return self.count >= self.next_fit or self.count == self.capacity

    cdef void mark_outliers(self) noexcept nogil:
        """A model that knows nothing yet would believe an outlier, so neighbours must judge it."""
        cdef Py_ssize_t i, j, first, end
        cdef double low, high, margin
        for i in range(self.count):
            first = max(0, min(i - NEIGHBOURS // 2, self.count - NEIGHBOURS - 1))
            end, low, high = min(first + NEIGHBOURS + 1, self.count), INFINITY, -INFINITY
            for j in range(first, end):
                if j != i:
                    low, high = min(low, self.losses[j]), max(high, self.losses[j])
            margin = OUTLIER_MARGIN * (high - low) * (NEIGHBOURS / (end - first - 1.0)) ** 2
            self.is_outlier[i] = margin > 0 and not low - margin <= self.losses[i] <= high + margin

    cdef bint guess_scales(self, Scales *scales) noexcept nogil:
        """False while the losses are all the same."""
        cdef double changes = 0, distances = 0
        cdef Py_ssize_t i, last = -1, pairs = 0, d = self.dim
        for i in range(self.count):
            if not self.is_outlier[i]:
                if last >= 0:
                    changes += fabs(self.losses[i] - self.losses[last])
                    distances += sqrt(
                        vec.squared_distance(self.points + i * d, self.points + last * d, d)
                    )
                    pairs += 1
                last = i
        if not (changes > 1e-100 and distances > 0):
            return False
        scales.slope = changes / distances * sqrt(d) * 1.25  # a normal's sd over its mean size
        if self.known_noise > 10 * changes / pairs:
            self.known_noise = 0  # these losses refute it
        scales.noise = self.known_noise or FIRST_NOISE * changes / pairs
        scales.misfit, scales.bend = USUAL_MISFIT, ROUND_BEND if self.model.form == ROUND else 1
        self.first_slope = scales.slope
        self.model.reset(scales.slope, scales.bend)
        return True

    cdef bint fit(self, Scales *scales, const double *center, double level_rate) noexcept nogil:
        """Try larger and smaller values of each scale, and leave the model fitted with the best.

        Returns whether there is a model.
        """
        cdef Py_ssize_t i, d = self.dim
        cdef double best
        cdef int which
        self.mark_outliers()
        if self.count <= NEIGHBOURS or not scales.slope:
            if not self.guess_scales(scales) and not scales.slope:
                self.count = min(self.count, NEIGHBOURS)  # more of the same tells nothing
                return False
        scales.noise = max(scales.noise, least_noise(self.model, scales[0]))
        for i in range(self.count):
            vec.combine(self.offset, 1, self.points + i * d, -1, center, d)
            self.rises[i] = self.model.rise(self.offset)
        best = self.replay(scales[0], center, level_rate)
        self.fits += 1
        for which in range(BEND if self.model.form == ROUND else BEND + 1):
            # Replays grow costly, so the scales other than the noise then take turns.
            if self.count <= SEARCH_ALL_UNTIL or which == NOISE or which == SLOPE + self.fits % 3:
                best = self.search(scales, which, best, center, level_rate)
        self.replay(scales[0], center, level_rate)
        self.next_fit = <int64_t>(self.count * FIT_GROWTH) + 1
        return True

    cdef double search(self, Scales *scales, int which, double best, const double *center,
                       double level_rate) noexcept nogil:
        """Step one scale up, or else down, for as long as that beats the `best` posterior."""
        cdef double found, factor = NOISE_FACTOR if which == NOISE else SCALE_FACTOR
        cdef Scales trial
        cdef int tries
        if self.count > SMALL_STEPS_AFTER:
            factor = sqrt(factor)
        for tries in range(TRIES):
            trial = scales[0]
            (<double *>&trial)[which] *= factor
            trial.noise = max(trial.noise, least_noise(self.model, trial))
            found = self.replay(trial, center, level_rate)
            if found > best:
                best, scales[0] = found, trial
            elif tries:
                break
            else:
                factor = 1 / factor
        return best

    cdef double replay(self, Scales scales, const double *center, double level_rate) noexcept nogil:
        """Fit the model afresh. Returns the scales' log posterior, with Student's t for errors."""
        cdef Py_ssize_t i, d = self.dim, first = self.is_outlier[0]
        cdef double evidence = 0, variance, surprise
        cdef Forecast expected
        self.model.reset(scales.slope, scales.bend)
        self.model.terms[LEVEL] = self.losses[first]
        self.model.variance(LEVEL)[0] += 100 * scales.noise * scales.noise
        vec.combine(self.offset, 1, center, -1, self.start, d)
        self.model.shift(self.offset)
        for i in range(self.count):
            if self.is_outlier[i]:
                continue
            vec.combine(self.offset, 1, self.points + i * d, -1, center, d)
            self.model.variance(LEVEL)[0] += (level_rate * scales.noise) ** 2
            expected = self.model.forecast(self.offset)
            variance = residual_variance(expected, scales, self.rises[i])
            surprise = learn_from(self.model, self.losses[i] - expected.mean, variance)
            if i != first:
                evidence -= 0.5 * log(variance) + 3.5 * log1p(surprise * surprise / 6)
        return evidence + self.log_prior(scales)

    cdef double log_prior(self, Scales scales) noexcept nogil:
        cdef double loss_range = scales.slope * self.model.spread * sqrt(self.dim)
        cdef double noise = log(scales.noise / (self.known_noise or USUAL_NOISE * loss_range))
        noise /= KNOWN_NOISE_SPREAD if self.known_noise else NOISE_SPREAD
        # The noise's prior has heavy tails, since there may be no noise at all.
        return -3 * log1p(noise * noise / 5) - 0.5 * (
            (log(scales.misfit / USUAL_MISFIT) / MISFIT_SPREAD) ** 2
            + (log(scales.slope / self.first_slope) / SLOPE_SPREAD) ** 2
            + (log(scales.bend) / BEND_SPREAD) ** 2
        )
