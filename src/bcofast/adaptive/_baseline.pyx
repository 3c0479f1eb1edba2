"""The part of the loss that no choice changes, predicted from the context and the last losses.

Whatever is predicted here no longer hides the effect of a probe.
"""

cimport cython
from libc.math cimport fabs, sqrt

from bcofast.core.covariance cimport new_covariance
from bcofast.core.kernels cimport vec

cdef double PRIOR = 0.75  # the variance that the context may explain, over that of the noise
# The regression forgets at the rate HASTE / (count + YOUTH), or more: early losses are noisier.
cdef double HASTE = 2, YOUTH = 20, LEAST_FORGETTING = 5e-4
cdef double SCALING_RATE = 0.002  # the least at which the context's means and variances move
cdef double RECENT_RATE = 0.3  # the weight of the last residual among the recent ones
cdef double RECENT_SIZE = 1.0  # their feature's length, beside 1 for the whole context
cdef double TRUST_RATE = 0.0035  # the least at which `power` and `agreement` move
cdef double HIGHEST = 2.5  # the limit of `height`
cdef double TINY = 1e-280  # keeps a variance positive, and clear of the slow subnormal numbers


@cython.final
cdef class Baseline(Stateful):
    def __init__(self, Py_ssize_t size):
        self.size, self.features = size, self.scratch(size + 1)
        self.means = self.keep_doubles("means", size)
        self.variances = self.keep_doubles("variances", size)
        self.coefficients = self.keep_doubles("coefficients", size + 1)
        self.covariance = new_covariance(size + 1, PRIOR)
        self.keep_part("covariance", self.covariance)
        self.keep_double("count", &self.count)
        self.keep_double("recent", &self.recent)
        self.keep_double("power", &self.power)
        self.keep_double("agreement", &self.agreement)

    cdef double predict(self, const double *context) noexcept nogil:
        cdef double rate = max(1 / (self.count + 1), SCALING_RATE), gap
        cdef double length = sqrt((1 - rate) / self.size)
        cdef double *features = self.features
        cdef const double *means = self.means
        cdef const double *variances = self.variances
        cdef Py_ssize_t i
        for i in range(self.size):  # by moments that include this context, which bounds a feature
            gap = context[i] - means[i]
            features[i] = length * gap / sqrt(variances[i] + rate * gap * gap + TINY)
        features[self.size] = RECENT_SIZE * self.recent
        self.output = vec.dot(self.coefficients, features, self.size + 1)
        self.trust = min(max(self.agreement / (self.power + TINY), 0.0), 1.0)
        return self.trust * self.output

    cdef double from_context(self) noexcept nogil:
        return self.trust * (self.output - self.coefficients[self.size] * self.features[self.size])

    cdef double height(self) noexcept nogil:
        return min(max(self.output / sqrt(self.power + TINY), -HIGHEST), HIGHEST)

    cdef double learn(self, const double *context, double residual, double variance,
                      double clip) noexcept nogil:
        self.count += 1
        cdef double rate = max(1 / self.count, SCALING_RATE), gap
        cdef double shed = rate * self.from_context(), size = self.size
        cdef double *coefficients = self.coefficients
        cdef const double *features = self.features
        cdef double *means = self.means
        cdef double *variances = self.variances
        cdef Py_ssize_t i
        for i in range(self.size):
            gap = context[i] - means[i]
            means[i] = means[i] + rate * gap if fabs(gap) > 1e-140 else context[i]
            variances[i] = (1 - rate) * (variances[i] + rate * gap * gap) + TINY
            # To first order this undoes the feature's change of scale.
            coefficients[i] += coefficients[i] * rate / 2 * (size * features[i]**2 - 1) + TINY

        cdef double widening = 1 + self.covariance.aim(self.features)
        cdef double error = clipped(residual - (1 - self.trust) * self.output,
                                    clip * sqrt(variance * widening + self.power))
        vec.add_scaled(self.coefficients, error / widening, self.covariance.gain, self.size + 1)
        cdef double forgetting = max(HASTE / (self.count + YOUTH), LEAST_FORGETTING)
        self.covariance.update(self.features, 1 / widening, 1 + forgetting)

        cdef double whole = clipped(residual, clip * sqrt(variance)) + self.trust * self.output
        rate = max(2 / (self.count + 2), TRUST_RATE)
        self.power += rate * (self.output * self.output + TINY - self.power)
        self.agreement += rate * (self.output * whole + TINY - self.agreement)
        whole /= sqrt(variance + self.trust * self.power)
        self.recent += RECENT_RATE * (whole - self.recent)
        return shed


cdef inline double clipped(double value, double limit) noexcept nogil:
    return min(max(value, -limit), limit)
