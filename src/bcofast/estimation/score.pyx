"""The model of `ContextualOptimizer`: one shape of the miss, fitted by Gauss-Newton steps."""

cimport cython
from libc.math cimport isfinite, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.curvature cimport Curvature
from bcofast.estimation.matrices cimport clamp, clear, padded, scale
from bcofast.estimation.model cimport Description
from bcofast.estimation.refitting cimport MOST_PRIOR_ODDS
from bcofast.estimation.relevance cimport Slab
from bcofast.estimation.shape cimport (
    CONTROL,
    EVEN_TERMS,
    HYPERBOLAS,
    PROBE,
    PROBE_TERMS,
    REMAINDER,
    SHAPE_TERMS,
    write_probe,
    write_shape,
)
from bcofast.estimation.tracking cimport SlopeFilter

# The most features that are regressed, and the most on which the level may depend.
MOST_REGRESSED, MOST_LEVELS = 256, 32
cdef double BUDGET = 3e6  # for refits, in multiplications
cdef double SHARING = 0.015  # the doubt, which is most of the misfit, is not shared between rows


def new_score_model(Py_ssize_t columns, Py_ssize_t record_size, double set_sd):
    if columns <= MOST_REGRESSED:
        return ScoreModel(columns, record_size, set_sd)
    return DiagonalScoreModel(columns, PROBE + 1, set_sd)


cdef class ScoreModel(RefittedModel):
    def __init__(self, Py_ssize_t columns, Py_ssize_t record_size, double set_sd):
        cdef Py_ssize_t k = columns
        cdef bint is_diagonal = isinstance(self, DiagonalScoreModel)
        self.columns, self.set_sd, self.sloped = k, set_sd, 0 if is_diagonal else k
        self.tracked = self.sloped * (2 if k <= MOST_LEVELS else 1)
        self.size, self.nuisance = self.tracked + PROBE_TERMS, 1
        self.sharing, self.budget = SHARING, BUDGET * (1 + (self.sloped / 25.0) ** 2)
        RefittedModel.__init__(self, PROBE + (1 if is_diagonal else k), record_size, 1,
                               SlopeFilter(max(self.tracked, k), is_diagonal), Curvature(0, False))
        self.drift.evidence = tuned.score_drift
        self.scaling, self.weight_prior = Scaling(k), Relevance(0, k, 1)
        self.level_prior = Relevance(self.sloped, self.tracked - self.sloped, 1)
        self.keep_part("scaling", self.scaling)
        self.keep_part("weight_prior", self.weight_prior)
        self.keep_part("level_prior", self.level_prior)
        self.keep_struct("now", &self.now, sizeof(ScoreScales))
        self.weights, self.anchor = self.keep_doubles("weights", k), self.keep_doubles("anchor", k)
        self.sizes = self.keep_doubles("sizes", k)
        self.remembered = self.keep_doubles("remembered", SHAPE_TERMS)
        self.centered, self.tamed = self.scratch(padded(k)), self.scratch(k)

    # What the learner uses.

    cdef bint keep(self, const double *record, const double *point, double loss) noexcept nogil:
        """Store an observation. Returns whether the filter can learn from it before a refit."""
        memcpy(self.store.append(record, loss), point, self.dim * sizeof(double))
        if isfinite(loss) and self.scaling.note(point + PROBE, loss):
            self.due = 0
            return False
        return isfinite(loss)

    cdef void begin(self, double reach) noexcept nogil:
        """Fit the epoch afresh, for best scores that lie about this far from the anchor's."""
        self.now.reach = self.now.unit = reach
        RefittedModel.restart(self, self.epoch_start, False)
        memcpy(self.weights, self.anchor, self.columns * sizeof(double))
        clear(self.filter.slopes, self.filter.size)
        clear(self.remembered, SHAPE_TERMS)

    cdef void restart(self, int64_t first, bint is_jump) noexcept nogil:
        memcpy(self.anchor, self.played, self.columns * sizeof(double))
        self.scaling.convert(self.anchor, 1)
        self.epoch_start = first
        cdef double unit = self.now.unit
        self.begin(self.now.reach)
        if is_jump:
            self.follows_jump, self.now.unit = True, unit
            memcpy(self.remembered, self.coefficients + self.tracked, SHAPE_TERMS * sizeof(double))

    cdef double locate(self, const double *x, double *variance) noexcept nogil:
        """The best score, and its variance unless that is NULL. It leaves `centered` written."""
        cdef Py_ssize_t k = self.columns
        self.scaling.center(self.centered, x)
        if variance != NULL:
            variance[0] = (self.filter.leading_variance(self.centered, k) if self.has_fit()
                           else (tuned.blind * self.now.reach) ** 2)
        cdef double best = vec.dot(self.weights, self.centered, k)
        return best + vec.dot(self.filter.slopes, self.centered, k)

    cdef double probe_variance(self, const double *x) noexcept nogil:
        """That of the best score; or for a context unlike any seen, that of a nearer one."""
        cdef double variance
        self.scaling.tame(self.tamed, x)
        self.locate(self.tamed, &variance)
        return variance

    cdef double distance(self, const double *change) noexcept nogil:
        """The typical change in a score, for this change in the features' weights."""
        cdef Py_ssize_t j
        cdef double total = 0
        for j in range(self.columns):
            total += (change[j] * self.sizes[j]) ** 2
        return sqrt(total)

    cdef void write_covariance_times(self, double *out, const double *x) noexcept nogil:
        """The covariance of the weights for x, times a vector; or without a fit, the vector."""
        memcpy(out, x, self.columns * sizeof(double))
        if self.has_fit():
            self.locate(x, out)
            clear(self.described, self.filter.stride)
            self.filter.draw(self.described, self.filter.whitened)
            memcpy(out, self.described, self.columns * sizeof(double))
            self.scaling.convert(out, -1)

    # Terms.

    cdef double write_row(self, double *terms, double *shape, const Probe *probe, double best,
                          double variance) noexcept nogil:
        """Write the filter's terms for `centered` unless they are NULL, and the probe's.

        Returns the doubt: the error in the loss that the best score's own error causes.
        """
        cdef Py_ssize_t k = self.columns
        cdef double inverse = 1 / self.now.unit, squared = inverse * inverse
        variance *= squared
        slopes = write_probe(shape, self.coefficients + self.tracked, Probe(
            (probe.score - best) * inverse, (probe.center - best) * inverse, probe.size * inverse,
            probe.variance * squared or 0.5,
        ), variance)
        if terms != NULL:
            vec.affine(terms, 0, (slopes.mean - slopes.played) * inverse, self.centered, k)
            memcpy(terms + k, self.centered, (self.tracked - self.sloped) * sizeof(double))
        return tuned.wild * self.scaling.wild_step(self.centered) / self.noise.now.misfit + sqrt(
            variance * ((tuned.slope_doubt * slopes.mean) ** 2
                        + (tuned.curvature_doubt * slopes.steepness) ** 2 * variance)
        )

    cdef double write_terms(self, double *terms, const double *point) noexcept nogil:
        cdef double variance, best = self.locate(point + PROBE, &variance)
        self.variance_sum += min(variance, 10 * self.now.typical)
        return self.write_row(terms, terms + self.tracked, <const Probe *>point, best, variance)

    cdef Description describe(self, double *terms, const double *point) noexcept nogil:
        """The terms are about the filter's own weights, as in an extended Kalman filter."""
        cdef double doubt = self.write_terms(terms, point)
        cdef const double *shape = self.coefficients + self.tracked
        cdef double rise = vec.dot(terms + self.tracked, shape, PROBE_TERMS)
        return Description(rise - vec.dot(terms, self.filter.slopes, self.sloped), doubt, rise,
                           1, 1)

    cdef double squared_length(self, const double *point) noexcept nogil:
        return ((point[0] - self.locate(point + PROBE, NULL)) / self.now.reach) ** 2

    cdef double rise(self, double length) noexcept nogil:
        """From the best score, as the mean of both sides. It leaves its terms in `features`."""
        cdef double *shape = self.features + self.tracked
        cdef double[SHAPE_TERMS] bottom
        cdef double variance = self.now.typical / self.now.unit**2
        clear(self.features, self.stride)
        write_shape(bottom, self.coefficients + self.tracked, 0, variance)
        write_shape(shape, self.coefficients + self.tracked, length / self.now.unit, variance)
        vec.add_scaled(shape, -1, bottom, EVEN_TERMS)
        clear(shape + EVEN_TERMS, SHAPE_TERMS - EVEN_TERMS)
        return vec.dot(shape, self.coefficients + self.tracked, EVEN_TERMS)

    # Moving.

    cdef double move(self, const double *center, const double *widths) noexcept nogil:
        """Take the filter's weights. Until there is an archive, the units follow the data."""
        cdef Py_ssize_t k = self.columns
        cdef double *shape = self.coefficients + self.tracked
        cdef double ratio = self.now.reach / self.now.unit, level = self.filter.level.mean
        level -= vec.dot(self.filter.slopes, self.filter.mean_offset, self.filter.size)
        clear(self.features, self.stride)
        vec.affine(self.features, 0, -1, self.filter.slopes, self.sloped)
        self.archive.shift(self.features)
        vec.add_scaled(self.weights, 1, self.filter.slopes, k)
        clear(self.filter.slopes, k)
        memcpy(self.coefficients, self.filter.slopes, self.tracked * sizeof(double))
        if not self.archive.level_precision and self.sloped:
            self.convert(-1)
            self.scaling.choose_pivot()
            self.convert(1)
        if not self.archive.level_precision and not self.follows_jump:
            scale(shape, ratio, SHAPE_TERMS)
            shape[0], self.now.unit = ratio * shape[0], self.now.reach
        self.scaling.measure()
        self.variance_sum = 0
        return level

    cdef void convert(self, double sign) noexcept nogil:
        """Everything that is a weight, as `Scaling.convert` does."""
        cdef Py_ssize_t i
        self.scaling.convert(self.weights, sign)
        self.scaling.convert(self.anchor, sign)
        for i in range(self.tracked):
            self.scaling.convert(self.filter.root + i * self.filter.stride, sign)
        if self.tracked > self.sloped:
            self.scaling.convert(self.coefficients + self.sloped, sign)

    cdef double least_noise(self) noexcept nogil:
        """With less, the shape's own error would pass for a jump once an exact loss settles."""
        return max(1e-4 * self.scales.slope, RefittedModel.least_noise(self))

    # The prior. No weight is switched off, as one that drifts through zero would stay there.

    cdef void find_units(self) noexcept nogil:
        """A feature moves the best score by about the reach, as far as the set allows.

        One that makes the loss far larger is taken to move it further, as it would in a bowl.
        """
        cdef Py_ssize_t j, k = self.columns
        cdef double size, effect, most, slab_sd = sqrt(self.weight_prior.slab.variance)
        for j in range(k):
            size, effect = self.scaling.sizes[j], sqrt(self.scaling.prominences[j])
            effect *= clamp(tuned.prominence * self.now.test_size / self.now.reach, 1, effect)
            # The size of a normal feature is √3 times its deviation.
            self.sizes[j], most = size / (effect * sqrt(3)), tuned.set_share * self.set_sd
            if j == self.scaling.pivot:
                self.sizes[j] = size / effect
                most *= sqrt(1 + vec.dot(self.scaling.leans, self.scaling.leans, k))
            self.weight_prior.units[j] = min(effect / size, most / slab_sd) if size else 0
            if self.tracked > self.sloped:
                self.level_prior.units[j] = 1 / size if size else 0

    cdef double weight_guess(self) noexcept nogil:
        """The features share the reach, but the set gives faint ones less than their part."""
        cdef Py_ssize_t j
        cdef double whole = (tuned.weight_sd * self.now.reach) ** 2, part, live = 0
        cdef double most = tuned.set_share * self.set_sd
        for j in range(self.columns):
            live += self.scaling.sizes[j] > 0
        part = whole / max(live, 1.0)
        for _ in range(0 if self.sloped else 8):
            live = 0
            for j in range(self.columns):
                live += min((most * self.scaling.sizes[j]) ** 2 / part, 1.0)
            part = whole / max(live, 1.0)
        return part

    cdef double level_guess(self) noexcept nogil:
        return (tuned.score_level_sd * self.scales.slope) ** 2 / self.columns

    cdef bint begin_prior(self) noexcept nogil:
        """The terms depend on the shape and the weights' variance, so they are written again."""
        cdef Py_ssize_t j, step = self.filter.stride + 1 if self.sloped else 1
        cdef double *shape = self.coefficients + self.tracked
        self.scales.slope *= tuned.first_shape
        if not self.follows_jump:  # the context, and not the probes, gave most of the first spread
            self.noise.reset(self.noise.now.sd * tuned.score_noise)
        self.now.least_curvature, self.now.typical = 0.1 * self.noise.now.sd, self.now.reach**2
        self.weight_prior.begin(self.weight_guess(), 1)
        self.level_prior.begin(self.level_guess(), 0.5)
        self.set_prior(True)
        memcpy(shape, self.posterior.prior_mean + self.tracked, PROBE_TERMS * sizeof(double))
        if not self.follows_jump:
            shape[0] = shape[1] = tuned.shape_mean * self.scales.slope
        clear(self.filter.root, self.filter.stride * max(self.tracked, 1))
        for j in range(self.columns):
            self.filter.root[j * step] = self.weight_prior.sd(j)
        self.gather()
        return False

    cdef double excess_odds(self, double size) noexcept nogil:
        return min((2.5 * size / self.rise(self.now.reach)) ** 2, <double>MOST_PRIOR_ODDS)

    cdef void set_wide_prior(self, double slope) noexcept nogil:
        self.set_prior(False)
        scale(self.posterior.prior_sd, min(slope / self.scales.slope, 1.0), self.size)
        clear(self.posterior.prior_mean, self.size)

    cdef void set_prior(self, bint is_first) noexcept nogil:
        """An odd term is a small share of the even ones of about its width."""
        cdef Py_ssize_t i
        cdef const double *shape = self.coefficients + self.tracked
        cdef double *mean = self.posterior.prior_mean + self.tracked
        cdef double *sd = self.posterior.prior_sd + self.tracked
        cdef int[3] partners = [0, 1, 3]
        self.find_units()
        clear(self.posterior.prior_mean, self.size)
        vec.combine(self.posterior.prior_mean, 1, self.anchor, -1, self.weights, self.sloped)
        if self.sloped:
            self.weight_prior.write(self.posterior.prior_sd, 1)
        self.level_prior.write(self.posterior.prior_sd, 1)
        for i in range(EVEN_TERMS):
            sd[i] = self.scales.slope
        for i in range(3):
            sd[EVEN_TERMS + i] = tuned.skew * (1e-3 * sd[0] + vec.sum(shape + partners[i], 2))
        mean[REMAINDER], sd[REMAINDER] = 1, 1e-6
        mean[CONTROL], sd[CONTROL] = 0.5, 0.6
        if self.follows_jump:
            memcpy(mean, self.remembered, SHAPE_TERMS * sizeof(double))
            scale(sd, 0.5, SHAPE_TERMS)

    cdef void correct_curvature(self) noexcept nogil:
        """The shape is convex, and no sharper than the data show. A kink would end exploration."""
        cdef double *shape = self.posterior.mean + self.tracked
        self.rise(1.5 * sqrt(self.now.typical))
        cdef double error = sqrt(self.posterior.variance(self.features))
        clear(self.features + self.tracked, 2)
        scale(self.features, tuned.kink_doubt / error if error > 0 else 0, self.size)
        self.posterior.keep_positive(self.tracked, EVEN_TERMS, self.features)
        shape[0] = max(shape[0], self.now.least_curvature - vec.sum(shape + 1, HYPERBOLAS))

    cdef void update_prior(self) noexcept nogil:
        cdef const double *shape = self.coefficients + self.tracked
        cdef double squares = vec.dot(shape, shape, EVEN_TERMS)
        squares += vec.sum(self.variances + self.tracked, 2)
        self.weight_prior.begin(self.weight_guess(), 1)
        self.level_prior.update(self.posterior, self.variances, Slab(self.level_guess(), 0.5), 1)
        self.scales.slope = sqrt(self.scales.slope) * sqrt(sqrt(0.7 * squares))

    cdef void finish(self, double radius) noexcept nogil:
        self.seed_filter()
        self.find_scales()

    cdef void find_scales(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef ScoreScales *now = &self.now
        cdef double precision = 1e-300
        for i in range(self.rows):
            precision += 1 / (self.noise.variances[i] * self.rows)
        cdef double noise = self.whole_noise() * sqrt(
            (1 / precision if self.rows else 1) + self.noise.now.level_drift
        )
        now.typical = max(self.variance_sum / max(self.rows, 1), 1e-30 * now.reach**2)
        now.least_curvature = (
            tuned.score_floor * noise / sqrt(self.memory()) * (now.unit / now.reach) ** 2
        )
        now.test_size = now.reach
        noise *= tuned.test_stake
        for _ in range(6):
            now.test_size *= clamp(sqrt(noise / self.rise(now.test_size)), 0.03, 10)


@cython.final
cdef class DiagonalScoreModel(ScoreModel):
    """For very many features. Only the filter learns the weights, each with its own variance."""

    cdef bint keep(self, const double *record, const double *point, double loss) noexcept nogil:
        cdef Py_ssize_t j
        cdef double[PROBE + 1] row
        cdef double *sds = self.filter.root
        memcpy(row, point, sizeof(Probe))
        cdef double best = self.locate(point + PROBE, &row[PROBE])
        row[0], row[1] = row[0] - best, row[1] - best
        memcpy(self.store.append(row, loss), row, sizeof(row))
        if isfinite(loss) and self.scaling.note(point + PROBE, loss) and self.has_fit():
            self.scaling.measure()
            self.find_units()
            for j in range(self.columns):
                sds[j] = min(sds[j] or 1e300, self.weight_prior.sd(j))
        return isfinite(loss)

    cdef double write_terms(self, double *terms, const double *point) noexcept nogil:
        self.variance_sum += min(point[PROBE], 10 * self.now.typical)
        clear(self.centered, self.columns if self.scaling.totals.has_wild_columns else 0)
        return self.write_row(NULL, terms, <const Probe *>point, 0, point[PROBE])

    cdef Description describe(self, double *terms, const double *point) noexcept nogil:
        """`centered` still holds the latest observation's features."""
        cdef double[PROBE_TERMS] shape
        cdef double doubt = self.write_row(terms, shape, <const Probe *>point, 0, point[PROBE])
        cdef double rise = vec.dot(shape, self.coefficients, PROBE_TERMS)
        return Description(rise - vec.dot(terms, self.filter.slopes, self.columns), doubt, rise,
                           1, 1)

    cdef double squared_length(self, const double *point) noexcept nogil:
        return (point[0] / self.now.reach) ** 2

    cdef void note_error(self, double squared, double noise_share,
                         double slope_share) noexcept nogil:
        scale(self.filter.root, 1 + self.error_step(squared) * slope_share, self.columns)

    cdef void finish(self, double radius) noexcept nogil:
        clear(self.filter.mean_offset, self.columns)
        self.noise.now.carry_over = 0
        self.find_scales()
