"""How the loss rises with the miss: the distance from the played score to the best one."""

cimport cython
from libc.math cimport sqrt

cdef double BLUR = 0.58  # E|u| is close to sqrt(mean² + BLUR variance) for a normal u
cdef double BEND = 1.7  # the variance of u², for a standard normal u, less what clipping removes
cdef double LEAST_RISE = 0.18  # in standard errors: each term's coefficient when none can be seen
# The share of its data that the fit forgets in a round is FORGETTING / (age + YOUTH) or more.
cdef double FORGETTING = 0.25, YOUTH = 8, LEAST_FORGETTING = 3e-4
cdef double LEVEL_HASTE = 2  # the means forget this many times faster
# The fall of the loss as doubt shrinks shows the shape soonest. But a changing level, or one that
# depends on the context, can mimic it; so after about this many rounds only the contrast counts.
cdef double TREND_ROUNDS = 42
# With fewer weights than this the trend fades sooner, in proportion. There the miss and the probe
# both follow the context's length so closely that a long context would pass for a steep loss.
cdef double FEW_WEIGHTS = 4
cdef double REOPENED_AGE = 600  # the most that the age can be after a change
cdef double REOPENED_WEIGHT = 3  # in fresh losses: what the old level is then worth
cdef double TINY = 1e-100


cdef Pair expected_terms(double offset, double doubt) noexcept nogil:
    return Pair(sqrt(offset * offset + BLUR * doubt), offset * offset + doubt)


@cython.final
cdef class Shape(Stateful):
    def __init__(self, Py_ssize_t dim):
        self.trend_rounds = TREND_ROUNDS * min(dim / FEW_WEIGHTS, 1.0)
        self.keep_double("age", &self.age)
        self.keep_double("weight", &self.weight)
        self.keep_double("level", &self.level)
        self.keep_double("mean_kink", &self.means.kink)
        self.keep_double("mean_bowl", &self.means.bowl)
        self.keep_double("kink_kink", &self.kink_kink)
        self.keep_double("kink_bowl", &self.kink_bowl)
        self.keep_double("bowl_bowl", &self.bowl_bowl)
        self.keep_double("kink_loss", &self.with_loss.kink)
        self.keep_double("bowl_loss", &self.with_loss.bowl)
        self.keep_double("fitted_kink", &self.fitted.kink)
        self.keep_double("fitted_bowl", &self.fitted.bowl)
        self.keep_double("assumed_kink", &self.assumed.kink)
        self.keep_double("assumed_bowl", &self.assumed.bowl)
        self.keep_double("evidence", &self.evidence)

    cdef Forecast forecast(self, double offset, double doubt) noexcept nogil:
        cdef Pair terms = expected_terms(offset, doubt)
        cdef double pull = self.assumed.kink / terms.kink
        cdef double curvature = pull * BLUR * doubt / (2 * terms.kink**2) + self.assumed.bowl
        cdef Forecast forecast
        forecast.terms, forecast.slope = terms, (pull + 2 * self.assumed.bowl) * offset
        forecast.loss = self.level + dot(self.fitted, self.deviation(terms))
        forecast.variance = forecast.slope**2 * doubt + BEND * (curvature * doubt)**2
        return forecast

    cdef Pair deviation(self, Pair terms) noexcept nogil:
        return Pair(terms.kink - self.means.kink, terms.bowl - self.means.bowl)

    cdef void seed(self, double offset, double doubt, double loss, double weight) noexcept nogil:
        cdef Pair deviation = self.deviation(expected_terms(offset, doubt))
        self.age += 1
        self.weight += weight
        self.add(deviation, loss - self.level, weight * (1 - weight / self.weight))
        self.recentre(deviation, loss - self.level, weight / self.weight)

    cdef void learn(self, Pair terms, Pair contrast, double residual, double weight) noexcept nogil:
        self.age += 1
        cdef double forgetting = max(FORGETTING / (self.age + YOUTH), LEAST_FORGETTING)
        self.weight = self.weight * (1 - LEVEL_HASTE * forgetting) + weight
        cdef double share = weight / self.weight
        cdef Pair deviation = self.deviation(terms)
        self.recentre(deviation, residual + dot(self.fitted, deviation), share)

        cdef double trend = 1 / (1 + (self.age / self.trend_rounds)**2)
        deviation.kink = contrast.kink + trend * (deviation.kink - contrast.kink)
        deviation.bowl = contrast.bowl + trend * (deviation.bowl - contrast.bowl)
        self.discount(1 - forgetting)
        self.add(deviation, residual + dot(self.fitted, deviation), weight * (1 - share))
        self.fit()

    cdef void add(self, Pair deviation, double loss, double weight) noexcept nogil:
        self.kink_kink += weight * deviation.kink * deviation.kink + TINY
        self.kink_bowl += weight * deviation.kink * deviation.bowl
        self.bowl_bowl += weight * deviation.bowl * deviation.bowl + TINY
        self.with_loss.kink += weight * deviation.kink * loss
        self.with_loss.bowl += weight * deviation.bowl * loss

    cdef void recentre(self, Pair deviation, double loss, double share) noexcept nogil:
        self.means.kink += share * deviation.kink
        self.means.bowl += share * deviation.bowl
        self.level += share * loss

    cdef void discount(self, double share) noexcept nogil:
        self.kink_kink *= share
        self.kink_bowl *= share
        self.bowl_bowl *= share
        self.with_loss.kink *= share
        self.with_loss.bowl *= share

    cdef void fit(self) noexcept nogil:
        """Least squares with no negative coefficient, solved in standard errors."""
        cdef Pair error = Pair(1 / sqrt(self.kink_kink), 1 / sqrt(self.bowl_bowl))
        cdef Pair alone = Pair(self.with_loss.kink * error.kink, self.with_loss.bowl * error.bowl)
        cdef double overlap = self.kink_bowl * error.kink * error.bowl, apart = 1 - overlap**2
        cdef Pair best = Pair(alone.kink - overlap * alone.bowl, alone.bowl - overlap * alone.kink)
        if best.kink > 0 and best.bowl > 0 and apart > 1e-9:
            best = Pair(best.kink / apart, best.bowl / apart)
        elif alone.kink > alone.bowl:
            best = Pair(max(alone.kink, 0.0), 0)
        else:
            best = Pair(0, max(alone.bowl, 0.0))
        self.evidence = dot(best, alone)
        self.fitted = Pair(best.kink * error.kink, best.bowl * error.bowl)
        self.assumed = self.fitted
        if self.evidence < (2 * LEAST_RISE)**2:
            self.assumed = Pair(LEAST_RISE * error.kink, LEAST_RISE * error.bowl)

    cdef double cost(self, double doubt) noexcept nogil:
        return dot(self.fitted, Pair(sqrt(doubt), doubt))

    cdef double doubt_for(self, double cost) noexcept nogil:
        cdef double half = self.assumed.kink / 2
        return (cost / (half + sqrt(half * half + self.assumed.bowl * cost)))**2

    cdef void reopen(self, double growth, double weight) noexcept nogil:
        self.means.kink *= sqrt(growth)
        self.means.bowl *= growth
        self.weight = min(self.weight, REOPENED_WEIGHT * weight)
        self.age = min(self.age, REOPENED_AGE)


cdef inline double dot(Pair a, Pair b) noexcept nogil:
    return a.kink * b.kink + a.bowl * b.bowl
