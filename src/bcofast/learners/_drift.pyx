"""Detects slow change. A filter that keeps up has independent residuals; one that lags does not."""

cimport cython
from libc.math cimport fabs, log, sqrt
from libc.string cimport memset

from bcofast.core.kernels cimport vec
from bcofast.learners._surrogate cimport LEVEL, SLOPES

# The level's rate follows the surprises' correlation with their recent mean.
cdef double LEAST_LEVEL_RATE = 0.002
cdef double MOST_LEVEL_RATE = 3
cdef double LEVEL_GAIN = 0.06
cdef double LEVEL_BIAS = 0.03  # draws the rate down when there is no sign of lag
cdef double RECENT = 0.06  # the newest surprise's least weight in that mean

# Page's cumulative sums, for a step in the level.
cdef double STEP_ALLOWANCE = 0.98
cdef double STEP_ALARM = 6.8
cdef double RISE_AT_STEP = 4  # of the level's rate

# The slopes. The shortest span is this many rounds for each dimension, and four more; each next one
# is four times as long.
cdef double SHORTEST_SPAN = 4
cdef double LAGGING = 3.5  # standard deviations of agreement that raise the rate
cdef double LAGGING_AGAIN = 2.8, STILL_LAGGING = 2.3  # the same, after one alarm and after more
cdef double OVERSHOOTING = 3  # and of disagreement that lower it
cdef double RATE_RISE = 2
cdef double RATE_FALL = 0.7
cdef double RATE_FOR_SPAN = 0.7  # an alarm sets at least this rate, over its span
# 1 / rate grows by a decay in each round. One alarm may be false, so only repeats slow that down.
cdef double FIRST_DECAY = 0.3, LEAST_DECAY = 0.02, DECAY_FALL = 0.25
cdef double KNOWN_DRIFT = 0.1  # drift is known over a span once the rate, times the span, is this
cdef double MOST_RATE = 0.5  # over the dimension and four
cdef double USUAL = 0.05  # the newest offset's weight in the usual one

# False alarms at a steady rate would make regret linear. So past this age, first alarms need more
# evidence, in step with the logarithm of the age.
cdef double LENIENT_AGE = 5000, STRICTNESS = 0.9

# Forgetting: the shares by which variances grow in a round. Even a world that stands still is
# forgotten in step with the age, because early and distant points fit the model least well.
cdef double ALL_BY_AGE = 0.3, SLOPES_BY_AGE = 0.2  # over the age
cdef double ALL_BY_DRIFT = 0.2  # times the slopes' rate
cdef double SLOPES_AT_ALARM = 1  # once
cdef double LARGEST_STEP = 4  # of the level, in standard deviations


@cython.final
cdef class Drift(Stateful):
    def __init__(self, Surrogate model not None):
        cdef Py_ssize_t dim = model.dim
        self.model, self.dim, self.level_rate = model, dim, LEAST_LEVEL_RATE
        self.keep_double("level_rate", &self.level_rate)
        self.keep_double("slope_rate", &self.slope_rate)
        self.keep_double("recent_surprise", &self.recent_surprise)
        self.keep_double("strictness", &self.strictness)
        self.keep_double("decay", &self.decay)
        self.keep_double("rise", &self.rise)
        self.keep_double("fall", &self.fall)
        self.usual_offset, self.offset = self.keep_doubles("usual_offset", dim), self.scratch(dim)
        self.corrections = self.keep_doubles("corrections", SPANS * dim)
        self.agreement = self.keep_doubles("agreement", SPANS)
        self.agreement_variance = self.keep_doubles("agreement_variance", SPANS)

    cdef void clear(self) noexcept nogil:
        memset(self.corrections, 0, SPANS * self.dim * sizeof(double))
        memset(self.agreement, 0, SPANS * sizeof(double))
        memset(self.agreement_variance, 0, SPANS * sizeof(double))

    cdef bint watch_level(self, double surprise) noexcept nogil:
        """Returns whether the level has clearly stepped."""
        cdef double lag = surprise * self.recent_surprise - LEVEL_BIAS
        cdef double rate = self.level_rate * (1 + LEVEL_GAIN * max(lag, -3.0))
        self.level_rate = min(max(rate, LEAST_LEVEL_RATE), MOST_LEVEL_RATE)
        self.recent_surprise += min(RECENT + rate, 1.0) * (surprise - self.recent_surprise)
        self.rise = max(0.0, self.rise + surprise - STEP_ALLOWANCE)
        self.fall = max(0.0, self.fall - surprise - STEP_ALLOWANCE)
        if max(self.rise, self.fall) < STEP_ALARM + self.strictness:
            return False
        self.rise = self.fall = 0
        self.level_rate = min(self.level_rate * RISE_AT_STEP, MOST_LEVEL_RATE)
        return True

    cdef void reopen(self, double residual, double sd, double curvature) noexcept nogil:
        """The level has stepped. Doubt the slopes by as much as would explain that."""
        cdef double step = min(fabs(residual), LARGEST_STEP * sd)
        self.model.loosen(LEVEL, LEVEL + 1, step * step)
        self.model.loosen(SLOPES, SLOPES + self.dim, step * curvature / self.dim)

    cdef void watch_slopes(self, const double *u, double surprise, double sd) noexcept nogil:
        """Take in the model's latest correction, which it made for the offset u."""
        cdef Py_ssize_t k, d = self.dim
        cdef double span = SHORTEST_SPAN * (d + 4), alarm = 0, agreement, threshold
        self.slope_rate /= 1 + self.decay * self.slope_rate
        vec.combine(self.offset, 1, u, -1, self.usual_offset, d)
        if vec.dot(self.offset, self.offset, d) < 1e-60:  # one point, played again, says nothing
            return
        vec.add_scaled(self.usual_offset, USUAL, self.offset, d)
        for k in range(SPANS):
            agreement = self.follow_span(k, span, surprise, sd)
            threshold = LAGGING + self.strictness / 2
            if self.slope_rate * span > KNOWN_DRIFT:
                threshold = STILL_LAGGING if self.decay < FIRST_DECAY else LAGGING_AGAIN
            if agreement > threshold and not alarm:
                alarm = span
            elif agreement < -OVERSHOOTING:
                self.slope_rate *= RATE_FALL
                self.agreement[k] = 0
            span *= 4
        if alarm:
            if self.slope_rate * alarm > KNOWN_DRIFT:
                self.decay = max(DECAY_FALL * self.decay, LEAST_DECAY)
            else:
                self.decay = FIRST_DECAY
            self.slope_rate = min(
                max(RATE_RISE * self.slope_rate, RATE_FOR_SPAN / alarm), MOST_RATE / (d + 4)
            )
            self.model.forget(SLOPES, SLOPES + d, SLOPES_AT_ALARM)
            self.clear()

    cdef double follow_span(self, Py_ssize_t k, double span, double surprise,
                            double sd) noexcept nogil:
        """How well the span's corrections have foretold the surprises, in standard deviations."""
        cdef double *corrections = self.corrections + k * self.dim
        cdef double *gain = self.model.gain + SLOPES
        cdef double keep = 1 - 1 / span, pull = surprise / sd
        cdef double foretold = vec.dot(corrections, self.offset, self.dim) / sd
        cdef Py_ssize_t i
        for i in range(self.dim):
            corrections[i] = keep * corrections[i] + pull * gain[i]
        self.agreement[k] = keep * self.agreement[k] + surprise * foretold
        self.agreement_variance[k] *= keep * keep
        self.agreement_variance[k] += 0.5 * (1 + surprise * surprise) * foretold * foretold
        return self.agreement[k] / sqrt(self.agreement_variance[k] + 1e-300)

    cdef void forget(self, double rounds, double age) noexcept nogil:
        cdef double rate = self.slope_rate
        self.strictness = STRICTNESS * log(max(age / LENIENT_AGE, 1.0))
        self.model.forget(0, self.model.size, rounds * (ALL_BY_AGE / age + ALL_BY_DRIFT * rate))
        self.model.forget(SLOPES, SLOPES + self.dim, rounds * (SLOPES_BY_AGE / age + rate))
