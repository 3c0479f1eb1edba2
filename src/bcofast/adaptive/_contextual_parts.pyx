"""The parts of `ContextualOptimizer`: its scales, its trust region, the loss, and change."""

cimport cython
from libc.math cimport INFINITY, exp, fabs, log, pow, sqrt
from libc.string cimport memcpy

from bcofast.core.kalman cimport new_covariance
from bcofast.core.kernels cimport vec


# The first rounds: probes that start tiny, and grow until they plainly raise the loss.
#
# A roomy set or a large feature makes the prior's scores far wider than any that are worth playing.

cdef enum:
    CAPACITY = 256
    QUIET = 5  # the first probes, which show how the loss varies when left alone
    # These follow each high loss from a small test, where a false stop would be costly. An even
    # number keeps the tests' sides alternating.
    CONTROLS = 6
    CROWD = 7  # with many asks open, this many controls come between two tests
# Of the spread: alone, and with other asks open.
cdef double FIRST_PROBE = 2e-3, FIRST_OF_MANY = 1e-2
# Those shrink, by up to MOST_UNEVEN, where the features' power mean of order -1/2 is under EVEN of
# their root mean square. For normal features of one size it is about a third.
cdef double EVEN = 0.1, MOST_UNEVEN = 1e-8
cdef double SMALL_TEST = 0.2  # of the typical spread
cdef double CONTROL = 1e-3, SMALL = 0.1  # of a test: a control, and the most that counts as one
# The factor from one harmless test to the next. It is a little longer when each loss takes many
# asks to arrive, but an overshoot costs its square.
cdef double STRIDE = 3.85, STRIDE_PER_ASK = 0.25, LONGEST_STRIDE = 6
cdef double LONGEST_RETREAT = 30  # the factor back from a high loss, which may be an outlier

cdef double HIGH = 3, UNMOVED = 1  # z-scores
cdef double AIM = 10  # once the loss moves, tests are sized for this z-score, were it quadratic
# A run's evidence is the sum of its high losses' log z-scores, of at most log(LOUDEST) each, less
# SETBACK for each other loss. Scouting ends at NEEDED, plus SUSPICION for each factor of e by
# which the test is below the typical spread.
cdef double LOUDEST = 18, SETBACK = 2, NEEDED = 3.6, SUSPICION = 0.3
# The ceiling is then where the z-score would have been TARGET, for a loss between linear and
# quadratic; but at least LEAST_CEILING of the test's square.
cdef double TARGET = 0.8, POWER = 1.1, LEAST_CEILING = 1e-4
# Scouting also ends at a harmless test within this factor of the typical spread. A crowd would
# wait long for another, so it settles for less, if the last two tests left the loss unmoved.
cdef double NEAR_ENOUGH = 1.5, NEAR_ENOUGH_FOR_MANY = 4
cdef double HEADROOM = 4  # the ceiling is then up to this many times the test's square
cdef double TRIM = 10  # a loss may lie this many times the others' range beyond them


@cython.final
cdef class Scout(Stateful):
    def __init__(self, Py_ssize_t dim):
        self.dim, self.ceiling = dim, INFINITY
        self.sizes = self.keep_doubles("sizes", CAPACITY)
        self.offsets = self.keep_doubles("offsets", CAPACITY)
        self.losses = self.keep_doubles("losses", CAPACITY)
        self.keep_int("done", &self.done)
        self.keep_int("count", &self.count, 0, CAPACITY)
        self.keep_int("suspect", &self.suspect, 0, CAPACITY - 1)
        self.keep_int("owed", &self.owed)
        self.keep_double("size", &self.size)
        self.keep_double("helpful", &self.helpful)
        self.keep_double("last_z", &self.last_z)
        self.keep_double("typical", &self.typical)
        self.keep_double("doubt", &self.doubt)
        self.keep_double("level", &self.level)
        self.keep_double("unit", &self.unit)
        self.keep_double("ceiling", &self.ceiling)

    cdef double next_probe(self, int64_t turn, const double *x, double spread,
                           Py_ssize_t waiting) noexcept nogil:
        """Sides alternate, so that a slope is not taken for a rise."""
        cdef int64_t spacing = 1 + min(waiting // 2, CROWD)
        cdef double size = min(self.size, spread), side = 1 if turn & 1 else -1
        if not size:
            size = (FIRST_OF_MANY if waiting else FIRST_PROBE) * self.first_scale(x, spread)
        turn += (spacing - 1) * QUIET  # the first ask after the quiet ones is a test
        if self.count + waiting < QUIET or self.owed or turn % spacing:
            return side * CONTROL * size
        return size if (turn // spacing) & 1 else -size

    cdef double first_scale(self, const double *x, double spread) noexcept nogil:
        """A set wide enough for a small feature's weight is far too wide for a large feature's."""
        cdef double count = 0, squares = 0, smallness = 0
        cdef Py_ssize_t i
        if not spread:
            return 0
        for i in range(self.dim):
            if x[i]:
                count += 1
                squares += x[i] * x[i]
                smallness += 1 / sqrt(fabs(x[i]))
        cdef double evenness = (count / smallness)**2 / sqrt(squares / count)
        if self.count:
            spread = min(spread, self.typical)
        return spread * min(max(evenness / EVEN, MOST_UNEVEN), 1.0)

    cdef void climb(self, double size, Py_ssize_t waiting) noexcept nogil:
        self.size = max(self.size, size * min(STRIDE + STRIDE_PER_ASK * waiting, LONGEST_STRIDE))

    cdef void record(self, double size, double offset, const double *x, double spread, double loss,
                     Py_ssize_t waiting) noexcept nogil:
        if self.count == CAPACITY:
            self.count, self.suspect = QUIET, 0
        cdef Py_ssize_t i = self.count
        cdef double z = 0
        self.sizes[i], self.offsets[i], self.losses[i] = size if i >= QUIET else 0, offset, loss
        self.count += 1
        self.typical = self.typical * pow(spread / self.typical, 1.0 / (i + 1)) if i else spread
        self.doubt += (spread * spread - self.doubt) / self.count
        cdef double current = self.size or FIRST_PROBE * self.first_scale(x, spread)
        cdef bint is_test = self.sizes[i] > SMALL * current
        if is_test:
            z = self.steer(i, waiting)
        elif self.owed:
            self.owed -= 1
        if self.suspect and not self.owed:
            self.judge()
        if is_test:
            if z <= HIGH and not self.suspect:
                self.top_out(size, z, waiting)
            self.last_z = z
        if self.done:
            self.summarise(INFINITY)
            if not self.unit:  # a constant loss has no scale
                self.done, self.ceiling = False, INFINITY

    cdef double steer(self, Py_ssize_t i, Py_ssize_t waiting) noexcept nogil:
        cdef double size = self.sizes[i]
        self.summarise(SMALL * size)
        cdef double z = self.z_score(i)
        if z < -HIGH:  # one side is better, so a rise on the other is only a slope
            self.helpful, self.suspect, self.owed = max(self.helpful, size), 0, 0
        if size <= self.helpful:
            z = 0
        if z > UNMOVED:
            self.size = size * max(sqrt(AIM / z), 1.0 if self.helpful else 1 / LONGEST_RETREAT)
        elif not self.suspect:
            self.climb(size, waiting)
        if z > HIGH:
            self.suspect = self.suspect or i
            self.owed = CONTROLS if size < SMALL_TEST * self.typical and waiting < CROWD else 0
        return z

    cdef void top_out(self, double size, double z, Py_ssize_t waiting) noexcept nogil:
        cdef bint is_hurried = waiting > CROWD and max(z, self.last_z) < UNMOVED
        if size * (NEAR_ENOUGH_FOR_MANY if is_hurried else NEAR_ENOUGH) >= self.typical:
            self.done, self.ceiling = True, min(size, self.typical)**2 * HEADROOM / max(z, 1.0)

    cdef double widest(self) noexcept nogil:
        return HEADROOM * self.typical**2

    cdef void judge(self) noexcept nogil:
        """End scouting, or dismiss the run of high losses, or wait for more."""
        cdef double z, evidence = 0, suggested = 0, highs = 0, size = self.sizes[self.suspect]
        cdef double limit = SMALL * min(size, self.size)
        cdef Py_ssize_t i
        self.summarise(limit)
        for i in range(self.suspect, self.count):
            if self.sizes[i] > limit:
                z = self.z_score(i)
                evidence += log(min(z, LOUDEST)) if z > HIGH else -SETBACK
                if z > HIGH:
                    highs += 1
                    suggested += 2 * log(self.sizes[i])
                    suggested += max(POWER * log(TARGET / z), log(LEAST_CEILING))
        if evidence > NEEDED + SUSPICION * max(log(self.typical / size), 0.0):
            self.done, self.ceiling = True, exp(suggested / highs)
        elif evidence <= 0:
            self.suspect, self.size = 0, max(self.size, size)

    cdef double z_score(self, Py_ssize_t i) noexcept nogil:
        return min((self.losses[i] - self.level) / (self.unit + 1e-300), 1e300)

    cdef double trimmed(self, Py_ssize_t i) noexcept nogil:
        return min(max(self.losses[i], self.lowest), self.highest)

    cdef void summarise(self, double limit) noexcept nogil:
        """Set `level`, `unit` and the trim from the losses of probes up to `limit`."""
        cdef double least = INFINITY, low = INFINITY, high = -INFINITY, most = -INFINITY
        cdef Py_ssize_t i, n = 0
        for i in range(self.count):
            if self.sizes[i] <= limit:
                n += 1
                low, least = min(low, max(least, self.losses[i])), min(least, self.losses[i])
                high, most = max(high, min(most, self.losses[i])), max(most, self.losses[i])
        self.lowest = max(least, low - TRIM * (high - low))
        self.highest = min(most, high + TRIM * (high - low))
        cdef double width = self.highest - self.lowest, total = 0, squares = 0, share
        self.level, self.unit = self.lowest, 0
        if not width:
            return
        for i in range(self.count):
            if self.sizes[i] <= limit:
                share = (self.trimmed(i) - self.lowest) / width
                total += share
                squares += share * share
        self.level += width * total / n
        self.unit = width * sqrt(squares / n - (total / n)**2)


# What an estimate's moves are measured against: its start, and a few other contexts.

cdef enum:
    SAMPLES = 8


@cython.final
cdef class Bearings(Stateful):
    def __init__(self, Estimate estimate not None):
        self.estimate, self.dim = estimate, estimate.dim
        self.start = self.keep_doubles("start", self.dim)
        memcpy(self.start, estimate.mean, self.dim * sizeof(double))
        cdef Py_ssize_t count = SAMPLES if estimate.covariance.is_full else 0
        self.samples = self.keep_doubles("samples", count * self.dim)
        self.keep_int("turn", &self.turn, 0, SAMPLES - 1)

    cdef void sample(self, const double *x) noexcept nogil:
        if self.estimate.covariance.is_full:
            memcpy(self.samples + self.turn * self.dim, x, self.dim * sizeof(double))
            self.turn = (self.turn + 1) % SAMPLES

    cdef double leverage(self) noexcept nogil:
        cdef double[SAMPLES] shifts
        cdef const double *gain = self.estimate.covariance.gain
        cdef double aimed = self.estimate.covariance.aimed
        if not self.estimate.covariance.is_full:
            return 0
        vec.multiply(shifts, self.samples, self.dim, NULL, SAMPLES, gain, self.dim)
        return vec.dot(shifts, shifts, SAMPLES) / SAMPLES / aimed / aimed

    cdef double travel(self, const double *x) noexcept nogil:
        return vec.dot(self.estimate.mean, x, self.dim) - vec.dot(self.start, x, self.dim)


# How the loss rises with the miss: the distance from the played score to the best one.

cdef double BLUR = 0.58  # E|u| is close to sqrt(mean² + BLUR variance) for a normal u
cdef double BEND = 1.7  # the variance of u², for a standard normal u, less what clipping removes
# In standard errors: each term's coefficient when none can be seen.
cdef double SHAPE_LEAST_RISE = 0.18
# The share of its data that the fit forgets in a round is FORGETTING / (age + SHAPE_YOUTH) or more.
cdef double FORGETTING = 0.25, SHAPE_YOUTH = 8, SHAPE_LEAST_FORGETTING = 3e-4
cdef double LEVEL_HASTE = 2  # the means forget this many times faster
# The fall of the loss as doubt shrinks shows the shape soonest. But a changing level, or one that
# depends on the context, can mimic it; so after about this many rounds only the contrast counts.
cdef double TREND_ROUNDS = 42
# With fewer weights than this the trend fades sooner, in proportion. There the miss and the probe
# both follow the context's length so closely that a long context would pass for a steep loss.
cdef double FEW_WEIGHTS = 4
cdef double REOPENED_AGE = 600  # the most that the age can be after a change
cdef double REOPENED_WEIGHT = 3  # in fresh losses: what the old level is then worth
cdef double SHAPE_TINY = 1e-100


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
        cdef double forgetting = max(FORGETTING / (self.age + SHAPE_YOUTH), SHAPE_LEAST_FORGETTING)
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
        self.kink_kink += weight * deviation.kink * deviation.kink + SHAPE_TINY
        self.kink_bowl += weight * deviation.kink * deviation.bowl
        self.bowl_bowl += weight * deviation.bowl * deviation.bowl + SHAPE_TINY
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
        if self.evidence < (2 * SHAPE_LEAST_RISE)**2:
            self.assumed = Pair(SHAPE_LEAST_RISE * error.kink, SHAPE_LEAST_RISE * error.bowl)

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


# The part of the loss that no choice changes, predicted from the context and the last losses.
#
# Whatever is predicted here no longer hides the effect of a probe.

cdef double PRIOR = 0.75  # the variance that the context may explain, over that of the noise
# The regression forgets at the rate BASELINE_HASTE / (count + BASELINE_YOUTH), or more: early
# losses are noisier.
cdef double BASELINE_HASTE = 2, BASELINE_YOUTH = 20, LEAST_FORGETTING = 5e-4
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
        cdef double forgetting = max(BASELINE_HASTE / (self.count + BASELINE_YOUTH),
                                     LEAST_FORGETTING)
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


# The variance of the loss that neither the miss nor the baseline explains.

# The variance moves at the rate NOISE_HASTE / (count + NOISE_YOUTH), or more: at first it falls
# quickly.
cdef double NOISE_HASTE = 7, NOISE_YOUTH = 10, NOISE_LEAST_RATE = 0.005
cdef double FIRST_SHARE = 0.35  # of the scouting losses' variance, which is put down to noise
cdef double BELIEVABLE = 3  # after a greater rise, what was learnt in the quiet is doubted
cdef double TILT_RATE = 0.006, TILT_DECAY = 6e-4  # in a round
cdef double MISFIT = 0.01  # the shape is never exact: the least variance, over a miss's cost²
cdef double LEAST = 1e-30  # beside 1 for the first losses: less is rounding error


@cython.final
cdef class Noise(Stateful):
    def __init__(self):
        self.typical = self.lowest = FIRST_SHARE
        self.keep_double("typical", &self.typical)
        self.keep_double("lowest", &self.lowest)
        self.keep_double("tilt", &self.tilt)
        self.keep_double("count", &self.count)

    cdef double variance(self, double height, double cost) noexcept nogil:
        return max(self.typical, MISFIT * cost * cost) * exp(self.tilt * height)

    cdef double learn(self, double surprise, double share, double height,
                      double cost) noexcept nogil:
        self.count += 1
        cdef double excess = (surprise - 1) * sqrt(share)
        cdef double step = min(
            max(NOISE_HASTE / (self.count + NOISE_YOUTH), NOISE_LEAST_RATE) * excess, 1.0
        )
        self.typical = max(max(self.typical, MISFIT * cost * cost) * exp(step), LEAST)
        self.tilt = min(max(self.tilt * (1 - TILT_DECAY) + TILT_RATE * excess * height, -1.0), 1.0)
        cdef double kept = min(BELIEVABLE * self.lowest / self.typical, 1.0)
        self.lowest = min(self.lowest / kept, self.typical)
        return kept


# Signs that the best weights have moved.
#
# A sudden move raises both the loss and its scatter, where a change of load raises only the first
# and more noise only the second. A slow move makes successive steps point the same way.

# The level and the scatter move at the rate HASTE / (count + HASTE), or more.
cdef double HASTE = 3, LEAST_RATE = 0.004
cdef double SETTLING = 20  # rounds before their least values are tracked
cdef double LEVEL_CREEP = 7e-4  # in standard deviations: the least level's rise in a round
cdef double SCATTER_CREEP = 4e-4  # the least scatter's, as a share of itself
cdef double LEAST_RISE = 0.17  # in standard deviations: a smaller rise is chance
cdef double LAG = 1.6  # the true rise, over that which the running means show so far
cdef double CONCESSION = 0.1  # the share of a rise that is accepted as lasting, at each reopening

cdef double OUTLIER = 3  # in standard deviations
cdef double SMALLER_OF_TWO = 2  # makes up for taking the smaller of two estimates of a variance
cdef double STEP = 2, STEP_ROUNDS = 6  # this many standard deviations, for this long, is a step
cdef double RUN_GROWTH = 2, RUN_DECAY = 0.7, LONGEST_RUN = 1e12
cdef double RUN_HASTE = 0.1, FASTEST_RATE = 0.1  # a run multiplies the rate by RUN_HASTE run

cdef double MOST_AGREEMENT = 0.3  # from one round
cdef double PROMPT = 0.6  # the growth that a unit of agreement brings at once
cdef double LASTING = 0.43  # and the drift that it brings, in units of the pace
cdef double DRIFT_DECAY = 0.055  # likewise
cdef double FASTEST_DRIFT = 0.25  # over the dimension
# A reopening adds this share of the drift that would have made it needless. Its logarithm counts
# as at most LARGEST_HINT, and is spread over at least SHORTEST_CALM rounds for each dimension.
cdef double HINT_SHARE = 0.23, LARGEST_HINT = 2, SHORTEST_CALM = 30


@cython.final
cdef class Watch(Stateful):
    def __init__(self):
        self.run = 1
        self.keep_double("count", &self.count)
        self.keep_double("level", &self.level)
        self.keep_double("scatter", &self.scatter)
        self.keep_double("best_level", &self.best_level)
        self.keep_double("best_scatter", &self.best_scatter)
        self.keep_double("run", &self.run)
        self.keep_double("last", &self.last)
        self.keep_double("streak", &self.streak)
        self.keep_double("nearest", &self.nearest)
        self.keep_double("drift", &self.drift)
        self.keep_double("credit", &self.credit)
        self.keep_double("calm", &self.calm)

    cdef double added_loss(self, double loss, double residual, double variance,
                           double clip) noexcept nogil:
        self.count += 1
        self.calm += 1
        variance = max(variance, self.scatter)
        # A step in the level makes only one large difference.
        cdef double square = (residual - self.last)**2 / 2
        self.last = residual
        square = min(square, residual * residual) * SMALLER_OF_TWO
        if square > OUTLIER * OUTLIER * variance:
            self.run = min(self.run * RUN_GROWTH, LONGEST_RUN)
        else:
            self.run = max(self.run * RUN_DECAY, 1.0)
        cdef double limit = clip * sqrt(self.run * variance)
        cdef double rate = max(HASTE / (self.count + HASTE), LEAST_RATE,
                               min(LEAST_RATE * RUN_HASTE * self.run, FASTEST_RATE))
        if self.count == 1:
            self.level, self.scatter = loss - residual, variance
        self.level += rate * min(max(loss - self.level, -limit), limit)
        self.scatter += rate * (min(square, limit * limit) + 1e-200 - self.scatter)
        if self.count <= SETTLING:
            self.best_level, self.best_scatter = self.level, self.scatter
            return 0
        self.best_level = min(self.best_level + LEVEL_CREEP * sqrt(self.scatter), self.level)
        self.best_scatter = min(self.best_scatter * (1 + SCATTER_CREEP), self.scatter)
        cdef double rise = min(self.level - self.best_level, sqrt(self.scatter - self.best_scatter))
        return LAG * rise if rise * rise > LEAST_RISE * LEAST_RISE * self.best_scatter else 0

    cdef double level_step(self, double residual, double variance) noexcept nogil:
        if residual * residual < STEP * STEP * variance:
            self.streak = 0
        elif self.streak and residual * self.nearest > 0:
            self.streak += 1
            if fabs(residual) < fabs(self.nearest):
                self.nearest = residual
        else:
            self.streak, self.nearest = 1, residual
        if self.streak < STEP_ROUNDS:
            return 0
        self.streak = 0
        return self.nearest

    cdef void reopened(self, double growth, double breadth) noexcept nogil:
        cdef double rounds = self.calm + SHORTEST_CALM * breadth
        self.drift += HINT_SHARE * min(log(growth), LARGEST_HINT) / rounds
        self.calm = 0
        self.best_level += CONCESSION * (self.level - self.best_level)
        self.best_scatter += CONCESSION * (self.scatter - self.best_scatter)

    cdef double follow(self, double agreement, double pace, double breadth) noexcept nogil:
        agreement = min(max(agreement / (breadth + 1), -MOST_AGREEMENT), MOST_AGREEMENT)
        self.drift += pace * (LASTING * agreement - DRIFT_DECAY * self.drift)
        self.drift = min(max(self.drift, 0.0), FASTEST_DRIFT / breadth)
        self.credit *= 1 - DRIFT_DECAY * pace
        cdef double prompt = max(PROMPT * agreement, -self.credit)
        self.credit += prompt
        return prompt + self.drift
