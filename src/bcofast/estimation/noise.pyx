"""The residuals: their variance, their outliers, their wandering level and their lag."""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, log, sqrt

from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp, clear

import numpy as np

cdef double LEAST_MISFIT = 0.02, MOST_MISFIT = 1
# The bulk's variance is the mean of squares that are capped at this many times itself.
cdef double WINSOR = 8
# Squared z-scores that bring a carry-over into the model, and that change it afterwards.
cdef double CLEAR = 14, LIKELY = 4
cdef double LEAST_NUGGET = 0.01, MOST_NUGGET = 0.99

cdef enum:
    LEVEL_DRIFTS = 8  # candidates: zero, and 1e-4 times powers of seven
    WINSOR_PASSES = 3
    FEW = 3  # losses, which are too few to show what causes them


@cython.final
cdef class Noise(Stateful):
    def __init__(self, Py_ssize_t capacity):
        self.keep_struct("now", &self.now, sizeof(NoiseState))
        self.variances, self.squares = self.scratch(capacity), self.scratch(capacity)
        self.bases, self.nuggets = self.hold(np.ones(capacity)), self.scratch(capacity)
        self.now.nugget = 1

    cdef void reset(self, double sd) noexcept nogil:
        self.now = NoiseState(
            sd=sd, misfit=tuned.misfit, level_drift=0, carry_over=self.now.carry_over,
            bulk_share=1, inflation=4, largest_excess=0, excess_variance=0, nugget=self.now.nugget,
        )

    cdef void rescale(self, double sd) noexcept nogil:
        """Change σ, but not the size that is expected of a prediction's error."""
        self.now.inflation *= (self.now.sd / sd) ** 2
        self.now.sd = sd

    cdef void weigh(self, const double *squared_rises, Py_ssize_t n) noexcept nogil:
        """Equation (5). No row's own residual enters its variance, so the fit is of the mean."""
        cdef Py_ssize_t i
        cdef double ratio = (self.now.misfit / self.now.sd) ** 2
        for i in range(n):
            self.variances[i] = self.bases[i] + ratio * squared_rises[i]

    cdef Excess clip(self, double *residuals, Py_ssize_t n, double level, double fitted,
                     Py_ssize_t fresh) noexcept nogil:
        """Replace each residual by its excess over the threshold: equation (6).

        `level` is the latest row's, and `fitted` counts the rows that a fit can match exactly. The
        last `fresh` rows were not in that fit. The largest excess counts only as much as the
        second largest, so that one alone is never evidence.
        """
        cdef Py_ssize_t i
        cdef double drift = self.now.level_drift, inverse = 1 / self.now.sd
        cdef double level_variance = 0.5 * (sqrt(drift * (drift + 4)) + drift), variance
        cdef double limit = tuned.clip**2 * self.now.bulk_share, total, size, first = 0, second = 0
        cdef double *squares = self.squares
        cdef Excess excess = Excess(0, 0, 0)
        for i in range(n - 1, -1, -1):
            residuals[i] -= level
            variance = level_variance + self.variances[i]
            squares[i] = (residuals[i] * inverse) ** 2 / variance
            if i >= n - fresh and self.now.inflation > self.now.bulk_share:
                squares[i] *= self.now.bulk_share / self.now.inflation
            if drift:
                size = sqrt(limit / squares[i]) if squares[i] > limit else 1
                level += level_variance / variance * residuals[i] * size
        for _ in range(WINSOR_PASSES):
            total, limit = fitted + 2, WINSOR * self.now.bulk_share
            for i in range(n):
                total += min(squares[i], limit)
            self.now.bulk_share = total / (n + 2)
        limit = tuned.clip**2 * self.now.bulk_share
        for i in range(n):
            residuals[i] *= 1 - sqrt(limit / squares[i]) if squares[i] > limit else 0
            size = fabs(residuals[i])
            first, second = max(first, size), max(second, min(first, size))
        self.now.largest_excess = second
        for i in range(n):
            if residuals[i]:
                size = min(fabs(residuals[i]), second)
                excess.count += 1
                excess.size += size / n
                excess.variance += size * size / (n * self.variances[i])
        return excess

    cdef void choose_level_drift(self, const double *residuals, Py_ssize_t n) noexcept nogil:
        """By the likelihood of a random walk in noise, with the noise's size profiled out."""
        cdef Py_ssize_t i, k, best = 0
        cdef double[LEVEL_DRIFTS] drifts, levels, level_variances, squares, products, deviances
        cdef double inverse = 1 / self.now.sd, total, error, share, variance, value
        for k in range(LEVEL_DRIFTS):
            drifts[k] = 0 if k == 0 else 1e-4 if k == 1 else 7 * drifts[k - 1]
            levels[k], level_variances[k] = residuals[0] * inverse, self.variances[0]
            squares[k], products[k], deviances[k] = 1e-300, 1, 2 * tuned.level_evidence * (k > 0)
        for i in range(1, n):
            variance, value = self.variances[i], residuals[i] * inverse
            for k in range(LEVEL_DRIFTS):
                total = level_variances[k] + drifts[k] + variance
                error, share = value - levels[k], variance / total
                levels[k] = value - share * error
                level_variances[k] = variance * (1 - share)
                squares[k] += error * error / total
                products[k] *= share
            if i % 32 == 1 or i == n - 1:  # a logarithm for each row would cost more than the rest
                for k in range(LEVEL_DRIFTS):
                    deviances[k], products[k] = deviances[k] - log(products[k]), 1
        for k in range(LEVEL_DRIFTS):
            deviances[k] += (n - 1) * log(squares[k])
            if deviances[k] < deviances[best]:
                best = k
        self.now.level_drift = drifts[best]

    cdef void fit_variance(self, const double *residuals, const double *leverages, Py_ssize_t n,
                           double forgetting) noexcept nogil:
        """One scoring step for σ² and m², which is a gamma regression of the squared errors."""
        cdef Py_ssize_t i
        cdef double precision = 0, level = 0, inverse = 1 / self.now.sd, kept = 1 / (1 + forgetting)
        cdef double gain, error, free, weight, share
        # The normal equations for the factors by which the two parts of the variance change.
        cdef double noise_noise = 0, both = 0, misfit_misfit = 0, noise_sum = 0, misfit_sum = 0
        for i in range(n):
            weight = 1 / self.variances[i]
            share = self.bases[i] * weight  # the noise's share of this row's variance
            precision /= 1 + self.now.level_drift * precision
            gain = weight / (weight + precision)
            error = residuals[i] * inverse - level
            level += gain * error
            free = max(1 - leverages[i], 1e-3) if precision else 0
            error = error * error * precision * gain
            precision += weight
            noise_noise = kept * noise_noise + free * share * share
            both = kept * both + free * share * (1 - share)
            misfit_misfit = kept * misfit_misfit + free * (1 - share) * (1 - share)
            noise_sum = kept * noise_sum + error * share
            misfit_sum = kept * misfit_sum + error * (1 - share)
        # Few rows cannot show the noise. So one pseudo-observation holds it at its last value, and
        # one at a tenth of the predictions' squared error. Another holds the misfit at its prior.
        noise_noise, noise_sum = noise_noise + 2, noise_sum + 1 + 0.1 * self.now.inflation
        share = (self.now.misfit / tuned.misfit) ** 2
        misfit_misfit, misfit_sum = misfit_misfit + share * share, misfit_sum + share
        cdef double misfit = clamp(
            (noise_noise * misfit_sum - both * noise_sum) / (noise_noise * misfit_misfit - both**2),
            0.5, misfit_sum / misfit_misfit,
        )
        self.rescale(self.now.sd * sqrt(max((noise_sum - both * misfit) / noise_noise, 0.1)))
        self.now.misfit = clamp(self.now.misfit * sqrt(misfit), LEAST_MISFIT, MOST_MISFIT)

    cdef void fit_nugget(self, const double *residuals, const double *leverages,
                         Py_ssize_t n) noexcept nogil:
        """Scale the nugget and the rest of the noise by their own rows' squared errors."""
        cdef Py_ssize_t i
        cdef double error, free, near, far
        cdef double near_squares = 1, near_count = 1, far_squares = 1, far_count = 1
        for i in range(n):
            error = (residuals[i] / self.now.sd) ** 2 / self.variances[i]
            free, near = max(1 - leverages[i], 1e-3), self.nuggets[i] / self.variances[i]
            far = self.bases[i] / self.variances[i] - near
            near_squares, near_count = near_squares + near * error, near_count + near * free
            far_squares, far_count = far_squares + far * error, far_count + far * free
        near = self.now.nugget * near_squares / near_count
        far = (1 - self.now.nugget) * far_squares / far_count
        self.now.nugget = clamp(near / (near + far), LEAST_NUGGET, MOST_NUGGET)

    cdef void fit_carry_over(self, const double *residuals, const double *predictions,
                             Py_ssize_t n) noexcept nogil:
        """Regress each residual on the prediction for the row before.

        Both are differenced, in ways that share no row, so that the level and the fit drop out.
        """
        cdef Py_ssize_t i
        cdef const double *variances = self.variances
        cdef double score = 0, squares = 0, spread = 0, inverse = 1 / self.now.sd
        cdef double now = self.now.carry_over, earlier, weight, term
        for i in range(4, n):
            weight = 1 / (variances[i] + variances[i - 1] + variances[i - 2])
            earlier = (predictions[i - 1] - predictions[i - 2]) * inverse
            term = weight * earlier * (residuals[i] - residuals[i - 4]) * inverse
            score, spread = score + term, spread + term * term
            squares += weight * earlier * earlier
        if now and score * score > LIKELY * spread:
            self.now.carry_over = clamp(now + clamp(score / squares, -0.15, 0.15), 0, 1)
        elif not now and score * score > CLEAR * spread:
            self.now.carry_over = 0.25

    cdef void seek_carry_over(self, const double *residuals, const double *offsets,
                              Py_ssize_t stride, Py_ssize_t dim, Py_ssize_t n) noexcept nogil:
        """The same test on the offsets themselves, for a lag that has spoilt the fit."""
        cdef Py_ssize_t i, j
        cdef double *scores = self.squares
        cdef double *spreads = self.squares + dim
        cdef const double *row
        cdef double error, term, chi_squared = 0
        clear(scores, 2 * dim)
        for i in range(3, n):
            error = (residuals[i] - residuals[i - 3]) / (self.now.sd * self.variances[i])
            row = offsets + (i - 2) * stride
            for j in range(dim):
                term = error * (row[stride + j] - row[j])
                scores[j] += term
                spreads[j] += term * term
        for j in range(dim):
            chi_squared += scores[j] ** 2 / spreads[j] if spreads[j] else 0
        if chi_squared > 2 * (dim + 3) + CLEAR:
            self.now.carry_over = 0.5


cdef double cap_highest(double *losses, Py_ssize_t n, double sign, double *gap) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef double[FEW + 1] highest = [-INFINITY, -INFINITY, -INFINITY, -INFINITY]
    cdef double value, least = INFINITY, allowed
    for i in range(n):
        value = sign * losses[i]
        least = min(least, value)
        for k in range(FEW + 1 if value > highest[FEW] else 0):
            highest[k], value = max(highest[k], value), min(highest[k], value)
    for k in range(min(FEW, 1 + n // 8) if n > 2 else 0, 0, -1):
        # A few losses understate the range of those to come.
        allowed = (k + (12.0 / n) ** 2) * (highest[k] - least)
        if 0 < allowed < highest[k - 1] - highest[k]:
            gap[0] = allowed
            for i in range(n):
                losses[i] = sign * min(sign * losses[i], highest[k] + allowed)
            return sign * (highest[k] + allowed)
    return NAN


cdef Caps cap_wildest(double *losses, Py_ssize_t n) noexcept nogil:
    """Cap the highest or lowest few losses, if they lie far outside the range of all the others.

    A fit would bend to meet them, and then no residual would show them to be outliers.
    """
    cdef Caps caps = Caps(NAN, NAN, 0)
    caps.high = cap_highest(losses, n, 1, &caps.gap)
    caps.low = cap_highest(losses, n, -1, &caps.gap)
    return caps


cdef double measuring_step(const double *losses, const double *keys, Py_ssize_t n) noexcept nogil:
    """The least step between successive losses, if rows with different keys tie; otherwise 0."""
    cdef Py_ssize_t i
    cdef double least = INFINITY, step
    cdef bint has_ties = False
    for i in range(1, n):
        step = fabs(losses[i] - losses[i - 1])
        least = min(least, step if step > 0 else INFINITY)
        has_ties |= step == 0 and keys[i] != keys[i - 1]
    return least if has_ties and least < INFINITY else 0
