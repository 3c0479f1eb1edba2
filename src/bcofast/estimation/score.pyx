"""The model of `ContextualOptimizer`: one shape of the miss, fitted by Gauss-Newton steps."""

cimport cython
from libc.math cimport exp, fabs, isfinite, pow, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.curvature cimport Curvature
from bcofast.estimation.matrices cimport clamp, clear, padded, scale
from bcofast.estimation.model cimport Description
from bcofast.estimation.refitting cimport MOST_PRIOR_ODDS
from bcofast.estimation.relevance cimport Slab
from bcofast.estimation.shape cimport EVEN_TERMS, HYPERBOLAS, SHAPE_TERMS, write_shape
from bcofast.estimation.tracking cimport SlopeFilter

# The most features that are regressed, and the most on which the level may depend.
MOST_REGRESSED, MOST_LEVELS = 256, 64
cdef double BUDGET = 4e6  # for refits, in multiplications
cdef int[3] ODD_FIRST = [0, 1, 3]


def new_score_model(Py_ssize_t features, Py_ssize_t record_size, double set_sd):
    if tuned.mode == 0:
        return ScoreModel(features, record_size, set_sd)
    return DiagonalScoreModel(features, set_sd)


cdef class ScoreModel(RefittedModel):
    def __init__(self, Py_ssize_t features, Py_ssize_t record_size, double set_sd):
        cdef Py_ssize_t k = features
        cdef bint is_diagonal = isinstance(self, DiagonalScoreModel)
        self.features_size, self.set_sd, self.pivot = k, set_sd, -1
        self.sloped = 0 if is_diagonal else k
        self.tracked = self.sloped + (self.sloped if k <= MOST_LEVELS else 0)
        self.size = self.tracked + SHAPE_TERMS + 2
        self.nuisance = 1
        self.sharing = tuned.score_sharing
        self.budget = tuned.score_budget * BUDGET * (1 + (self.sloped / 10.0) ** 2)
        RefittedModel.__init__(self, PROBE + (1 if is_diagonal else k), record_size, 1,
                               SlopeFilter(max(self.tracked, k), is_diagonal), Curvature(0, False))
        self.moments = Moments(k)
        self.weight_prior = Relevance(0, k, 1)
        self.level_prior = Relevance(self.sloped, self.tracked - self.sloped, 1)
        self.keep_part("moments", self.moments)
        self.keep_part("weight_prior", self.weight_prior)
        self.keep_part("level_prior", self.level_prior)
        self.keep_struct("now", &self.now, sizeof(ScoreScales))
        self.keep_int("pivot", &self.pivot, -1, k - 1)
        self.leans, self.weights = self.keep_doubles("leans", k), self.keep_doubles("weights", k)
        self.anchor, self.trusted = self.keep_doubles("anchor", k), self.keep_doubles("trusted", k)
        self.wildness = self.keep_doubles("wildness", k)
        self.sizes = self.keep_doubles("sizes", k)
        self.remembered = self.keep_doubles("remembered", SHAPE_TERMS)
        self.centered, self.tamed = self.scratch(padded(self.filter.size)), self.scratch(k)

    # What the learner uses.

    cdef bint keep(self, const double *record, const double *point, double loss) noexcept nogil:
        """Store an observation. Returns whether the filter can learn from it before a refit."""
        memcpy(self.store.append(record, loss), point, self.dim * sizeof(double))
        if not point[2]:
            self.now.tried = max(self.now.tried, fabs(point[0] - point[1]))
        if isfinite(loss) and self.moments.note(point + PROBE, loss):
            self.due = 0
            return False
        return isfinite(loss)

    cdef void begin(self, double reach) noexcept nogil:
        """Fit the epoch afresh, for best scores that lie about this far away."""
        cdef Py_ssize_t k = self.features_size
        self.now.reach = self.now.unit = reach
        self.scales.slope, self.due = 0, 0
        self.archive.reset()
        self.changes.reset()
        self.drift.reset()
        memcpy(self.weights, self.anchor, k * sizeof(double))
        clear(self.filter.slopes, k)

    cdef double locate(self, const double *x, double *variance) noexcept nogil:
        """The best score, and its variance unless that is NULL. Leaves the features in `centered`."""
        self.center(self.centered, x)
        cdef double best = vec.dot(self.weights, self.centered, self.features_size)
        if variance != NULL:
            variance[0] = (self.filter.leading_variance(self.centered, self.features_size)
                           if self.has_fit() else (tuned.blind * self.now.reach) ** 2)
        return best + vec.dot(self.filter.slopes, self.centered, self.features_size)

    cdef double distance(self, const double *change) noexcept nogil:
        """The typical change in a score, for this change in the weights."""
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.features_size):
            total += (change[j] * self.sizes[j]) ** 2
        return sqrt(total / 3)

    cdef void follow(self, double pace) noexcept nogil:
        """Move the trusted weights towards the best, by at most this share of the reach."""
        cdef Py_ssize_t k = self.features_size
        cdef double *change = self.tamed
        vec.combine(change, 1, self.weights, 1, self.filter.slopes, k)
        vec.add_scaled(change, -1, self.anchor, k)
        vec.affine(change, 0, min(tuned.roam * self.now.reach / (self.distance(change) + 1e-300), 1.0), change, k)
        vec.add_scaled(change, 1, self.anchor, k)
        vec.add_scaled(change, -1, self.trusted, k)
        vec.add_scaled(self.trusted, min(pace * self.now.reach / (self.distance(change) + 1e-300), 1.0), change, k)

    cdef double trusted_score(self, const double *x) noexcept nogil:
        self.center(self.centered, x)
        return vec.dot(self.trusted, self.centered, self.features_size)

    cdef double probe_variance(self, const double *x) noexcept nogil:
        """That of the best score, but for a context unlike any seen, that of the nearest like one."""
        cdef double variance
        self.moments.tame(self.tamed, x)
        self.locate(self.tamed, &variance)
        return variance

    cdef void leap(self, const double *point) noexcept nogil:
        """Take the nearest weights that give this point's score, and expect the best ones there."""
        cdef Py_ssize_t k = self.features_size
        cdef double miss = point[0] - self.trusted_score(point + PROBE)
        vec.affine(self.tamed, 0, miss / (vec.dot(point + PROBE, point + PROBE, k) + 1e-300), point + PROBE, k)
        self.lean(self.tamed, 1)
        vec.add_scaled(self.trusted, 1, self.tamed, k)
        self.restart(self.store.total(), False)

    cdef void write_weights(self, double *weights) noexcept nogil:
        """The best weights for x itself."""
        memcpy(weights, self.trusted, self.features_size * sizeof(double))
        self.lean(weights, -1)

    cdef void write_covariance_times(self, double *out, const double *x) noexcept nogil:
        """The covariance of those weights, times x, up to a factor."""
        if not self.has_fit():
            memcpy(out, x, self.features_size * sizeof(double))
            return
        self.center(self.centered, x)
        self.filter.leading_variance(self.centered, self.features_size)
        clear(self.described, self.filter.stride)
        self.filter.draw(self.described, self.filter.whitened)
        memcpy(out, self.described, self.features_size * sizeof(double))
        self.lean(out, -1)

    # Features.

    cdef void center(self, double *out, const double *x) noexcept nogil:
        vec.combine(out, 1, x, -x[self.pivot] if self.pivot >= 0 else 0, self.leans,
                    self.features_size)

    cdef void lean(self, double *weights, double sign) noexcept nogil:
        """From weights for x to those for the features, or back."""
        if self.pivot >= 0:
            weights[self.pivot] += sign * vec.dot(weights, self.leans, self.features_size)

    cdef void lean_all(self, double sign) noexcept nogil:
        cdef Py_ssize_t i
        self.lean(self.weights, sign)
        self.lean(self.anchor, sign)
        self.lean(self.trusted, sign)
        for i in range(self.tracked):
            self.lean(self.filter.root + i * self.filter.stride, sign)
        if self.tracked > self.sloped:
            self.lean(self.coefficients + self.sloped, sign)

    cdef void find_units(self) noexcept nogil:
        """Each weight's prior scale: that of a typical value's inverse, within the set's own."""
        cdef Py_ssize_t j, k = self.features_size
        cdef double mean, size, most, prominence
        self.now.is_wild = False
        for j in range(k):
            mean, size, most = self.moments.means[j], self.moments.fourths[j], self.set_sd
            if self.pivot >= 0:
                mean -= self.leans[j] * self.moments.means[self.pivot]
                size += self.leans[j] ** 2 * self.moments.fourths[self.pivot]
                if j == self.pivot:
                    most *= sqrt(1 + vec.dot(self.leans, self.leans, k))
            size, prominence = sqrt(size + mean * mean), self.moments.prominence(j)
            self.wildness[j] = 0
            if prominence > 10:
                self.wildness[j], self.now.is_wild = self.moments.usual_step() * prominence / size**2, True
            prominence = pow(prominence, tuned.prominence) * clamp(self.now.test_size / self.now.reach, 1, sqrt(prominence))
            self.sizes[j] = size / prominence * sqrt(3 if j == self.pivot else 1)
            if self.tracked > self.sloped:
                self.level_prior.units[j] = 1 / size if size > 1e-140 else 0
            self.weight_prior.units[j] = 0 if size <= 1e-140 else min(
                prominence / size,
                tuned.set_share * most / sqrt(self.weight_prior.slab.variance),
            )

    # Terms.

    cdef double write_row(self, double *terms, double *shape, const Probe *probe, double best,
                          double variance) noexcept nogil:
        """Write the filter's terms for `centered`, and the shape's, and return the doubt.

        Each is taken less its mean over the scores that might have been drawn, so only what was
        randomised informs the fit. The shape's own mean is one more term, which only lowers noise.
        """
        cdef Py_ssize_t i, j, k = self.features_size
        cdef const double *coefficients = self.coefficients + self.tracked
        cdef double inverse = 1 / self.now.unit, miss, steepness, mean_slope = 0, mean_steepness = 0
        cdef double[SHAPE_TERMS] drawn, means = [0, 0, 0, 0, 0, 0, 0, 0]
        cdef double[4] steps = [-1, -tuned.near, tuned.near, 1]
        variance *= inverse * inverse
        for i in range(4):
            miss = (probe.center + steps[i] * probe.size - best) * inverse
            steepness = write_shape(drawn, coefficients, miss, variance)
            mean_slope, mean_steepness = mean_slope + steepness * miss / 4, mean_steepness + steepness / 4
            for j in range(SHAPE_TERMS):
                means[j] += drawn[j] / 4
        miss = (probe.score - best) * inverse
        steepness = write_shape(shape, coefficients, miss, variance)
        cdef double mean = 0, whole = 0, then = (probe.variance or tuned.scout_variance * self.now.unit**2) * inverse * inverse
        for i in range(SHAPE_TERMS):
            mean, whole = mean + coefficients[i] * means[i], whole + coefficients[i] * shape[i]
        write_shape(shape, coefficients, (probe.score - probe.center) * inverse, then)
        write_shape(drawn, coefficients, probe.size * inverse, then)
        write_shape(means, coefficients, tuned.near * probe.size * inverse, then)
        for i in range(SHAPE_TERMS):
            shape[i] -= (drawn[i] + means[i]) / 2 if i < EVEN_TERMS else 0
            whole -= coefficients[i] * shape[i]
        shape[SHAPE_TERMS], shape[SHAPE_TERMS + 1] = whole - mean, mean
        if terms != NULL:
            vec.affine(terms, 0, (mean_slope - steepness * miss) * inverse, self.centered, k)
            if self.tracked > self.sloped:
                memcpy(terms + k, self.centered, k * sizeof(double))
        cdef double wild = 0
        for j in range(k if self.now.is_wild else 0):
            wild += self.wildness[j] * self.centered[j] ** 2
        return tuned.wild * wild / self.noise.now.misfit + sqrt(variance * ((tuned.first_order * mean_slope) ** 2 + (tuned.second_order * mean_steepness) ** 2 * variance)) / (
            self.noise.now.misfit if tuned.doubt_power else tuned.misfit
        )

    cdef double write_terms(self, double *terms, const double *point) noexcept nogil:
        cdef double variance, best = self.locate(point + PROBE, &variance)
        self.variance_sum += min(variance, 10 * self.now.typical)
        return self.write_row(terms, terms + self.tracked, <const Probe *>point, best, variance)

    cdef Description describe(self, double *terms, const double *point) noexcept nogil:
        cdef double doubt = self.write_terms(terms, point)
        cdef double rise = vec.dot(terms + self.tracked, self.coefficients + self.tracked, SHAPE_TERMS + 2)
        return Description(rise - vec.dot(terms, self.filter.slopes, self.sloped), doubt, rise)

    cdef double squared_length(self, const double *point) noexcept nogil:
        return ((point[0] - self.locate(point + PROBE, NULL)) / self.now.reach) ** 2

    cdef double rise(self, double length, double variance) noexcept nogil:
        """The mean over both sides. Leaves its terms in `features`."""
        cdef double *shape = self.features + self.tracked
        cdef double[SHAPE_TERMS] bottom
        clear(self.features, self.stride)
        variance /= self.now.unit**2
        write_shape(bottom, self.coefficients + self.tracked, 0, variance)
        write_shape(shape, self.coefficients + self.tracked, length / self.now.unit, variance)
        vec.add_scaled(shape, -1, bottom, EVEN_TERMS)
        clear(shape + EVEN_TERMS, SHAPE_TERMS - EVEN_TERMS)
        return vec.dot(shape, self.coefficients + self.tracked, EVEN_TERMS)

    # Refitting.

    cdef void restart(self, int64_t first, bint is_jump) noexcept nogil:
        cdef Py_ssize_t k = self.features_size
        RefittedModel.restart(self, first, is_jump)
        memcpy(self.weights, self.trusted, k * sizeof(double))
        clear(self.filter.slopes, self.filter.size)
        memcpy(self.anchor, self.weights, k * sizeof(double))
        clear(self.remembered, SHAPE_TERMS)
        if is_jump:
            memcpy(self.remembered, self.coefficients + self.tracked, SHAPE_TERMS * sizeof(double))
        clear(self.coefficients, self.stride)

    cdef double move(self, const double *center, const double *widths) noexcept nogil:
        """Take the filter's weights, and centre the features afresh until there is an archive."""
        cdef Py_ssize_t j, k = self.features_size
        cdef double *changes = self.features
        cdef double ratio, level = self.filter.level.mean - vec.dot(
            self.filter.slopes, self.filter.mean_offset, self.filter.size
        )
        clear(changes, self.stride)
        vec.affine(changes, 0, -1, self.filter.slopes, self.sloped)
        self.archive.shift(changes)
        vec.add_scaled(self.weights, 1, self.filter.slopes, k)
        clear(self.filter.slopes, k)
        memcpy(self.coefficients, self.filter.slopes, self.tracked * sizeof(double))
        if not self.archive.level_precision and self.sloped:
            self.lean_all(-1)
            self.pivot = self.moments.steadiest()
            clear(self.leans, k)
            for j in range(k if self.pivot >= 0 else 0):
                self.leans[j] = (j != self.pivot) * self.moments.means[j] / self.moments.means[self.pivot]
            self.lean_all(1)
        if not self.archive.level_precision and not self.follows_jump:
            ratio = self.now.reach / self.now.unit if self.now.unit else 1
            scale(self.coefficients + self.tracked, ratio, SHAPE_TERMS)
            self.coefficients[self.tracked] *= ratio
            self.now.unit = self.now.reach
        self.now.unit = self.now.unit or self.now.reach
        self.variance_sum = 0
        if self.has_fit():
            self.find_units()
        return level

    cdef double weight_guess(self) noexcept nogil:
        cdef Py_ssize_t j
        cdef double live = 0
        for j in range(self.features_size):
            live += self.moments.means[j] != 0 or self.moments.squares[j] != 0
        return (tuned.weight_sd * self.now.reach) ** 2 / max(live, 1.0)

    cdef bint begin_prior(self) noexcept nogil:
        """The terms depend on the shape and the weights' variance, so they are written again."""
        cdef Py_ssize_t j
        self.scales.slope *= tuned.first_shape
        if not self.follows_jump:
            self.noise.reset(self.noise.now.sd * tuned.score_noise / tuned.first_noise)
        self.now.flatness, self.now.typical = 0.1 * self.noise.now.sd, self.now.reach**2
        self.weight_prior.begin(self.weight_guess(), tuned.first_share)
        self.level_prior.begin((tuned.score_level * self.scales.slope) ** 2 / self.features_size, 0.5)
        self.set_prior(True)
        memcpy(self.coefficients + self.tracked, self.posterior.prior_mean + self.tracked,
               (SHAPE_TERMS + 2) * sizeof(double))
        clear(self.filter.root, self.filter.stride * max(self.tracked, 1))
        for j in range(self.features_size):
            self.filter.root[j * (self.filter.stride + 1 if self.sloped else 1)] = (
                self.weight_prior.sd(j)
            )
        self.gather()
        return False

    cdef double excess_odds(self, double size) noexcept nogil:
        return min((tuned.score_excess * size / self.rise(self.now.reach, 0)) ** 2, <double>MOST_PRIOR_ODDS)

    cdef void set_wide_prior(self, double slope) noexcept nogil:
        self.set_prior(False)
        scale(self.posterior.prior_sd, min(slope / self.scales.slope, 1.0), self.size)
        clear(self.posterior.prior_mean, self.size)

    cdef void set_prior(self, bint is_first) noexcept nogil:
        """Sharper terms of the shape are less likely."""
        cdef Py_ssize_t i
        cdef double *mean = self.posterior.prior_mean + self.tracked
        cdef double *sd = self.posterior.prior_sd + self.tracked
        cdef bint remembers = vec.dot(self.remembered, self.remembered, SHAPE_TERMS) > 0
        self.find_units()
        clear(self.posterior.prior_mean, self.size)
        vec.combine(self.posterior.prior_mean, 1, self.anchor, -1, self.weights, self.sloped)
        if self.sloped:
            self.weight_prior.write(self.posterior.prior_sd, 1)
        self.level_prior.write(self.posterior.prior_sd, 1)
        for i in range(EVEN_TERMS):
            sd[i] = self.scales.slope * tuned.sharpness ** max(i - 1, 0)
            mean[i] = (tuned.shape_mean * (1 if i < 2 else tuned.sharp_first) if is_first else tuned.shape_prior) * sd[i]
        for i in range(EVEN_TERMS, SHAPE_TERMS):
            sd[i] = tuned.skew * (1e-3 * sd[0] + vec.sum(self.coefficients + self.tracked + ODD_FIRST[i - EVEN_TERMS], 2))
        mean[SHAPE_TERMS + 1], sd[SHAPE_TERMS + 1] = tuned.control_mean, tuned.control_sd
        mean[SHAPE_TERMS], sd[SHAPE_TERMS] = 1, 1e-6
        if remembers:
            memcpy(mean, self.remembered, SHAPE_TERMS * sizeof(double))
            scale(sd, tuned.recall, SHAPE_TERMS)

    cdef void correct_curvature(self, double decided) noexcept nogil:
        """A convex shape also has no negative even term."""
        cdef double length = 1.5 * sqrt(self.now.typical), last = self.rise(length, self.now.typical)
        cdef double variance = self.posterior.variance(self.features)
        cdef double rise = vec.dot(self.features, self.posterior.mean, self.size)
        cdef double price = min(tuned.score_occam * decided / last, tuned.occam_most * max(rise, last) / variance)
        cdef Py_ssize_t i
        for i in range(EVEN_TERMS):
            self.features[self.tracked + i] *= price + (i > 1) * tuned.shape_doubt / sqrt(variance)
        self.posterior.keep_positive(self.tracked, EVEN_TERMS, self.features)
        self.posterior.mean[self.tracked] = max(self.posterior.mean[self.tracked], self.now.flatness - vec.sum(self.posterior.mean + self.tracked + 1, HYPERBOLAS))

    cdef void update_prior(self) noexcept nogil:
        cdef double *shape = self.coefficients + self.tracked
        cdef double squares = vec.dot(shape, shape, EVEN_TERMS) + vec.sum(
            self.variances + self.tracked, 2
        )
        if self.sloped:
            self.weight_prior.update(self.posterior, self.variances, Slab(self.weight_guess(), tuned.first_share), 2 + tuned.score_pseudo * self.features_size)
        self.level_prior.update(self.posterior, self.variances,
                                Slab((tuned.score_level * self.scales.slope) ** 2 / self.features_size, 0.5), 1)
        self.scales.slope = sqrt(self.scales.slope) * sqrt(sqrt(tuned.shape_scale * squares))

    cdef void finish(self, double radius) noexcept nogil:
        self.seed_filter()
        self.find_floor()

    cdef double length_for(self, double wanted) noexcept nogil:
        """That of a probe with this rise."""
        cdef double rise, length = self.now.reach
        for _ in range(6):
            rise = self.rise(length, self.now.typical)
            length *= clamp(sqrt(wanted / rise), 0.03, 10)
        return length

    cdef void find_floor(self) noexcept nogil:
        """Equation (10) for the curvature over a probe. The reach grows while noise hides it."""
        cdef ScoreScales *now = &self.now
        now.typical = max(self.variance_sum / max(self.rows, 1), 1e-30 * now.reach**2)
        cdef Py_ssize_t i
        cdef double precision = 0, moved = 0, length = now.test_size or now.reach, rise
        for i in range(self.rows):
            precision += 1 / (self.noise.variances[i] * self.rows)
        cdef double noise = self.whole_noise() * sqrt(1 / precision + self.noise.now.level_drift)
        now.flatness = tuned.score_floor * noise / sqrt(self.memory()) * (now.unit / now.reach) ** 2
        now.test_size = self.length_for(tuned.score_stake * noise)
        cdef Py_ssize_t count = min(self.rows // 2, 16 + self.rows // 8)
        vec.combine(self.tamed, 1, self.trusted, -1, self.anchor, self.features_size)
        if not self.archive.level_precision and count:
            now.tolerated = vec.sum(self.losses, count) / count
        if count and vec.sum(self.losses + self.rows - count, count) / count < now.tolerated or self.age() > 300:
            now.reach = clamp(tuned.reach_follows * self.distance(self.tamed), now.reach, 1.3 * now.reach)


@cython.final
cdef class DiagonalScoreModel(ScoreModel):
    """For very many features. Only the filter learns the weights, each with its own variance."""

    def __init__(self, Py_ssize_t features, double set_sd):
        ScoreModel.__init__(self, features, PROBE + 1, set_sd)
        self.latest = self.scratch(features)

    cdef bint keep(self, const double *record, const double *point, double loss) noexcept nogil:
        cdef Py_ssize_t j
        cdef double[PROBE + 1] row
        cdef double best = self.locate(point + PROBE, &row[PROBE])
        if not point[2]:
            self.now.tried = max(self.now.tried, fabs(point[0] - point[1]))
        row[0], row[1], row[2], row[3] = point[0] - best, point[1] - best, point[2], point[3]
        memcpy(self.store.append(row, loss), row, sizeof(row))
        if isfinite(loss) and self.moments.note(point + PROBE, loss) and self.has_fit():
            self.find_units()
            for j in range(self.features_size):
                self.filter.root[j] = min(self.filter.root[j] or 1e300, self.weight_prior.sd(j))
        return isfinite(loss)

    cdef double write_terms(self, double *terms, const double *point) noexcept nogil:
        self.variance_sum += min(point[PROBE], 10 * self.now.typical)
        return self.write_row(NULL, terms, <const Probe *>point, 0, point[PROBE])

    cdef Description describe(self, double *terms, const double *point) noexcept nogil:
        """`centered` still holds the latest observation's features."""
        cdef double[SHAPE_TERMS + 2] shape
        cdef double doubt = self.write_row(terms, shape, <const Probe *>point, 0, point[PROBE])
        cdef double rise = vec.dot(shape, self.coefficients, SHAPE_TERMS + 2)
        return Description(rise - vec.dot(terms, self.filter.slopes, self.features_size), doubt, rise)

    cdef double squared_length(self, const double *point) noexcept nogil:
        return (point[0] / self.now.reach) ** 2

    cdef void note_error(self, double squared, double noise_share,
                         double slope_share) noexcept nogil:
        self.filter.rescale(1 + tuned.error_rate * self.error_step(squared) * slope_share, self.features_size)

    cdef void finish(self, double radius) noexcept nogil:
        cdef double reach = self.now.reach
        clear(self.filter.mean_offset, self.features_size)
        self.noise.now.carry_over = 0
        self.find_floor()
        self.filter.rescale(self.now.reach / reach, self.features_size)
