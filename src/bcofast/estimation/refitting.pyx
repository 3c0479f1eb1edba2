"""The model that keeps its observations, and refits one Bayesian regression to them."""

cimport cython
from libc.math cimport exp, fabs, isfinite, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.curvature cimport Curvature
from bcofast.estimation.matrices cimport add_gram, clamp, clear, factor, padded, scale
from bcofast.estimation.model cimport FIRST_FIT, DiagonalModel, LossModel
from bcofast.estimation.noise cimport Caps, Excess, cap_wildest, measuring_step
from bcofast.estimation.observations cimport Observations
from bcofast.estimation.regression cimport (
    ACROSS,
    ALONG,
    AXES,
    BOWL,
    BULK,
    CLEAN,
    CUBES,
    EXCESS,
    GROUPS,
    PAIRS,
    SLOPES,
    Information,
    Posterior,
    Terms,
)
from bcofast.estimation.tracking cimport Level, SlopeFilter

#: The most coordinates for which the regression is affordable.
MOST_REGRESSED = 256
# Between refits the rounds grow by the share of this budget that a refit costs, within these
# limits. The budget is in multiplications, and grows with the square of the dimension.
cdef double BUDGET = 6e7, LEAST_GROWTH = 0.03, MOST_GROWTH = 0.5
cdef double MOST_PRIOR_ODDS = 4  # that outliers depend on the point

cdef enum:
    CAPACITY = 1024  # observations, or four for each term if that is more
    WARM_UP = 5  # losses, up to which each fit guesses its scales afresh
    CHUNK = 64  # rows that are multiplied at once, so that they stay in the cache


def new_model(Py_ssize_t dim, Py_ssize_t curved, Py_ssize_t action_size):
    return (RegressionModel if dim <= MOST_REGRESSED else DiagonalModel)(dim, curved, action_size)


@cython.final
cdef class RegressionModel(LossModel):
    cdef Terms terms
    cdef Information data, archive
    cdef Posterior posterior
    cdef int64_t archived  # the first round that is not in the archive
    cdef double *coefficients
    cdef double *remembered  # the curvature before the latest jump, or zeros
    cdef double *prior_ratios  # each group's fitted prior deviation, over its guess

    # Of the refit in progress, with a row or a value for each finite loss that is not archived.
    cdef Py_ssize_t rows, retiring, stride
    cdef Caps caps
    cdef double *design
    cdef double *differenced
    cdef double *losses
    cdef double *predictions
    cdef double *residuals
    cdef double *squared_rises
    cdef double *leverages
    cdef double *features
    cdef double *variances
    cdef double *work

    def __init__(self, Py_ssize_t dim, Py_ssize_t curved, Py_ssize_t action_size):
        self.terms = Terms(dim, curved)
        cdef Py_ssize_t size = self.terms.size, capacity = max(CAPACITY, 4 * size)
        LossModel.__init__(self, Observations(dim, action_size, capacity), SlopeFilter(dim, False),
                           Curvature(curved, self.terms.direction == NULL))
        self.data, self.archive = Information(size), Information(size)
        self.posterior, self.stride = Posterior(size), self.data.stride
        self.keep_part("terms", self.terms)
        self.keep_part("archive", self.archive)
        self.keep_int("archived", &self.archived, 0)
        self.coefficients = self.keep_doubles("coefficients", self.stride)
        self.remembered = self.keep_doubles("remembered", self.stride)
        self.prior_ratios = self.keep_doubles("prior_ratios", GROUPS)
        self.design = self.scratch(capacity * self.stride)
        self.differenced = self.scratch(capacity * self.stride)
        self.losses, self.predictions = self.scratch(capacity), self.scratch(capacity)
        self.residuals, self.squared_rises = self.scratch(capacity), self.scratch(capacity)
        self.leverages, self.work = self.scratch(capacity), self.scratch(self.stride**2)
        self.features, self.variances = self.scratch(self.stride), self.scratch(self.stride)

    cdef double curved_part(self, double *u) noexcept nogil:
        self.terms.write(self.features, u)
        return vec.dot(self.features + self.dim, self.coefficients + self.dim,
                       self.terms.size - self.dim)

    cdef void restart(self, int64_t first, bint is_jump) noexcept nogil:
        LossModel.restart(self, first, is_jump)
        clear(self.remembered, self.stride)
        if is_jump and self.terms.mean_curvature(self.coefficients) > 0:
            self.terms.copy(self.remembered, self.coefficients, BOWL)
            self.terms.copy(self.remembered, self.coefficients, AXES)
            self.terms.copy(self.remembered, self.coefficients, PAIRS)
            self.terms.copy(self.remembered, self.coefficients, ALONG)
        self.archive.reset()
        self.archived = first

    cdef bint refit(self, const double *center, const double *widths, double radius) noexcept nogil:
        cdef double level = self.move(center, widths)
        cdef int64_t first_kept = self.gather()
        cdef bint has_archive = self.archive.level_precision > 0
        cdef bint is_first = not self.has_fit() or (self.rows <= WARM_UP and not has_archive)
        cdef int group
        self.archived = max(self.archived, first_kept)
        if is_first:
            if not self.guess_scales(radius, &level):
                return self.has_fit()
            clear(self.coefficients, self.stride)
            for group in range(GROUPS):
                self.prior_ratios[group] = 1
        if self.rows >= FIRST_FIT or has_archive:
            if self.rows < 8 + 2 * self.dim < 70:  # each row still changes the scales a good deal
                level, is_first = self.fit(level, is_first, False), False
            self.fit(level, is_first, True)
            self.find_curvature(radius)
            self.seed_filter()
        # Losses of wildly different sizes can overflow.
        level = self.filter.level.mean + self.filter.level.variance
        if not (isfinite(level + self.scales.draw_cost) and self.noise.now.sd < 1e120):
            self.restart(self.store.total(), False)
            return False
        cdef double p = self.terms.size
        cdef double cost = self.rows * (p * p / 2 + 60 * p + 1500) + p * p * p + 20_000 * self.dim
        cdef double growth = cost / (BUDGET * (1 + (self.dim / 28.0) ** 2))
        self.due = self.store.total() + <int64_t>clamp(
            self.memory() * clamp(growth, LEAST_GROWTH, MOST_GROWTH), 1, 1e9
        )
        return True

    cdef double move(self, const double *center, const double *widths) noexcept nogil:
        """Change the origin and the widths. Returns the level at the new origin."""
        cdef Py_ssize_t i
        cdef double level = self.predict(center) if self.has_fit() else 0
        cdef double *ratios = self.earlier_offset
        self.to_offset(self.offset, center)
        for i in range(self.dim):
            ratios[i] = widths[i] / self.widths[i]
        memcpy(self.coefficients, self.filter.slopes, self.dim * sizeof(double))
        self.terms.move(self.coefficients, self.offset, ratios)
        self.archive.move(self.terms, self.offset, ratios, self.work)
        self.terms.move(self.remembered, self.offset, ratios)
        clear(self.remembered, self.dim)
        memcpy(self.origin, center, self.dim * sizeof(double))
        memcpy(self.widths, widths, self.dim * sizeof(double))
        return level

    cdef int64_t gather(self) noexcept nogil:
        """Write the rows' features. Returns the first round that will stay out of the archive."""
        cdef Py_ssize_t i, count = self.store.count, p = self.terms.size
        cdef Py_ssize_t first_kept = count // 2 if count == self.store.capacity else 0
        cdef double carried = self.noise.now.carry_over, rate = self.drift.now.rate
        cdef double *row
        if rate > 0:  # a row keeps the weight that it had while the optimum was near it
            first_kept = max(first_kept, count - <Py_ssize_t>clamp(3 / rate, CHUNK + p, count))
        self.rows = self.retiring = 0
        for i in range(self.store.row_of(self.archived), count):
            if not isfinite(self.store.losses[i]):
                continue
            row = self.design + self.rows * self.stride
            self.to_offset(self.offset, self.store.point(i))
            self.terms.write(row, self.offset)
            if carried and i:
                self.to_offset(self.offset, self.store.point(i - 1))
                self.terms.write(self.features, self.offset)
                scale(row, 1 - carried, p)
                vec.add_scaled(row, carried, self.features, p)
            self.losses[self.rows] = self.store.losses[i]
            self.rows += 1
            self.retiring += i < first_kept
        self.caps = cap_wildest(self.losses, self.rows)
        return self.store.dropped + first_kept

    cdef double fit(self, double level, bint is_first, bint is_last) noexcept nogil:
        """One pass, with the weights and outliers that the last fit implies. Returns the level."""
        cdef Py_ssize_t i, n = self.rows, d = self.dim, p = self.terms.size
        cdef double *row
        cdef double *means = self.data.means
        self.weigh(is_first)
        # What outliers have shown lasts as long as the epoch, even once they are archived.
        cdef double kept = clamp(1 - self.fresh / self.age(), 0, 1) * (
            self.archive.level_precision > 0
        )
        cdef Excess excess = self.split(level)
        excess.variance = max(excess.variance, kept * self.noise.now.excess_variance)
        self.noise.now.excess_variance, self.fresh = excess.variance, 0
        self.accumulate(is_last)
        self.weigh_excess(excess, kept)
        cdef double weight = self.scales.excess_weight
        self.set_prior(is_first)
        self.posterior.solve(self.data, 1, weight, 0, self.noise.now.sd)
        self.posterior.find_root()
        memcpy(self.coefficients, self.posterior.mean, p * sizeof(double))
        self.find_leverages(self.update_prior())

        vec.multiply(self.predictions, self.design, self.stride, NULL, n, self.coefficients, p)
        for i in range(n):
            row = self.design + i * self.stride
            self.residuals[i] = row[p + BULK] + weight * row[p + EXCESS] - self.predictions[i]
        level = means[p + BULK] + weight * means[p + EXCESS] - vec.dot(means, self.coefficients, p)
        self.filter.level = Level(level, self.noise.now.sd**2 / self.data.level_precision)
        if n > 20 + 2 * d:
            self.noise.fit_carry_over(self.residuals, self.predictions, n)
            if not self.noise.now.carry_over:
                self.noise.seek_carry_over(self.residuals, self.design, self.stride, d, n)
            self.noise.choose_level_drift(self.residuals, n)
        self.noise.fit_variance(self.residuals, self.leverages, n, self.drift.now.rate)
        self.noise.rescale(max(
            self.noise.now.sd, self.least_noise(), 1e-15 * fabs(level),
            0.7 * weight * sqrt(self.noise.now.excess_variance),
            0.15 * measuring_step(self.losses, self.squared_rises, n),
        ))
        return level

    cdef void weigh(self, bint is_first) noexcept nogil:
        """Predict each row, and find how far the model rises on the way to it: equation (5)."""
        cdef Py_ssize_t i, n = self.rows, d = self.dim
        cdef double *rises = self.squared_rises
        cdef double *row
        cdef double linear, curved, slope = self.scales.slope
        vec.multiply(rises, self.design, self.stride, NULL, n, self.coefficients, d)
        vec.multiply(self.predictions, self.design + d, self.stride, NULL, n,
                     self.coefficients + d, self.terms.size - d)
        for i in range(n):
            row, linear, curved = self.design + i * self.stride, rises[i], self.predictions[i]
            self.predictions[i], rises[i] = linear + curved, linear * linear + curved * curved
            if is_first:
                rises[i] = slope * slope * vec.dot(row, row, d) / d
            if self.losses[i] == self.caps.high or self.losses[i] == self.caps.low:
                rises[i] += (self.caps.gap / self.noise.now.misfit) ** 2
        self.noise.weigh(rises, n)

    cdef Excess split(self, double level) noexcept nogil:
        """Write each row's responses: equation (6)."""
        cdef Py_ssize_t i, n = self.rows, p = self.terms.size
        cdef double *excesses = self.residuals
        cdef double *responses
        vec.combine(excesses, 1, self.losses, -1, self.predictions, n)
        cdef Excess excess = self.noise.clip(excesses, n, level, min(n, 0.5 * p + self.dim),
                                             self.fresh)
        cdef double largest = self.noise.now.largest_excess
        for i in range(n):
            responses = self.design + i * self.stride + p
            responses[BULK] = self.losses[i] - excesses[i]
            responses[EXCESS] = clamp(excesses[i], -largest, largest)
            responses[CLEAN] = self.predictions[i] + level if excesses[i] else self.losses[i]
        return excess

    cdef void accumulate(self, bint retires) noexcept nogil:
        """Add the rows to a copy of the archive, and forget slopes between blocks of them."""
        cdef Py_ssize_t i, end, first = 0, forgotten = 0, n = self.rows, stride = self.stride
        cdef double rate = self.drift.now.rate, lapse
        cdef Py_ssize_t block = <Py_ssize_t>clamp(0.25 / rate, self.dim, n + 1)
        # The model's error is much the same in nearby rows, so it does not average out.
        cdef double shared = 1 + tuned.sharing * n / self.terms.size
        self.data.copy(self.archive)
        while first < n:
            end = self.retiring if first < self.retiring else n
            end = min(end, first + CHUNK, forgotten + block)
            for i in range(first, end):
                self.data.difference(self.differenced + i * stride, self.design + i * stride,
                                     1 + shared * (self.noise.variances[i] - 1),
                                     self.noise.now.level_drift)
            add_gram(self.data.gram, 1, self.differenced + first * stride, end - first, stride,
                     stride)
            if rate > 0 and end < n and (end == forgotten + block or end == self.retiring):
                lapse, forgotten = rate * (end - forgotten), end
                self.data.forget(self.dim, min(lapse / (1 + lapse / 2), 0.98), self.work)
            if end == self.retiring and retires:
                self.archive.copy(self.data)
                # The curvature may drift too, if more slowly.
                scale(self.archive.gram, 1 / (1 + 0.05 * rate * end), stride * stride)
            first = end

    cdef void weigh_excess(self, Excess excess, double kept) noexcept nogil:
        """How far the outliers count towards the loss that is fitted: equation (7)."""
        cdef Py_ssize_t i, d = self.dim
        cdef double noise = self.noise.now.sd, old = self.scales.excess_weight
        cdef double slope = excess.size / tuned.reach, curvature, resolved = 0
        cdef double odds = MOST_PRIOR_ODDS if self.curved < d else 0
        if not excess.size or excess.variance < 0.01 * noise * noise:
            return
        # The prior odds are high on an axis along which the other losses have little curvature.
        self.set_wide_prior(max(self.scales.slope, slope))
        self.posterior.solve(self.data, 0, 0, 1, noise * sqrt(min(self.noise.now.bulk_share, 1.0)))
        self.posterior.find_root()
        for i in range(self.curved):
            curvature = self.terms.axis_curvature(self.posterior.mean, i) - self.curvature_sd(i)
            odds += min((tuned.excess_reach * excess.size / max(curvature, 0.0)) ** 2,
                        MOST_PRIOR_ODDS) / self.curved
        self.set_wide_prior(slope)
        odds *= (excess.count / (excess.count + 6)) ** 2 * exp(
            min(self.posterior.solve(self.data, 0, 1, 0, sqrt(excess.variance)), 50.0)
        )
        for i in range(d):
            resolved += (1 - 1 / self.posterior.precision_ratio(i) ** 2) / d
        cdef double weight = odds / (1 + odds) * max(resolved, odds / (odds + 100))
        if old > 0.7:  # it rested on evidence, which forgetting may have removed
            weight = max(weight, kept * old)
        self.scales.excess_weight = weight
        if weight > old:
            self.noise.now.sd = sqrt(noise**2 + (weight**2 - old**2) * excess.variance)
            self.noise.now.bulk_share *= (noise / self.noise.now.sd) ** 2

    cdef void write_prior_sds(self, double slope, double bend, const double *ratios) noexcept nogil:
        cdef Py_ssize_t i, group
        cdef double root = sqrt(max(self.curved, 1))
        cdef double[GROUPS] guesses
        guesses[SLOPES], guesses[BOWL], guesses[AXES] = slope, bend, tuned.axes_sd * bend
        guesses[CUBES], guesses[PAIRS] = bend / tuned.reach, tuned.pairs_sd * bend / root
        guesses[ALONG] = max(5 * bend, self.coefficients[self.terms.starts[ALONG]])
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
        mean[self.terms.starts[BOWL]] = tuned.bowl * bend
        self.to_offset(self.offset, self.start)
        for i in range(0 if is_first or self.epoch_start else self.curved):
            mean[i] = -tuned.pull * bend * clamp(self.offset[i], -tuned.reach, tuned.reach)

    cdef double update_prior(self) noexcept nogil:
        """MacKay's update of each group's variance. Returns how many terms the data decided."""
        cdef Py_ssize_t i, group
        cdef double used, squares, sd, fitted = 0
        # Two pseudo-observations hold the slopes' scale at its last value.
        cdef double scale_squares = 2 + tuned.scale_margin, scale_used = 2
        self.posterior.write_variances(self.variances)
        for group in range(GROUPS):
            used = squares = 0
            for i in range(self.terms.starts[group], self.terms.starts[group + 1]):
                sd = self.posterior.prior_sd[i]
                used += max(0.0, 1 - self.variances[i] / (sd * sd))
                squares += ((self.coefficients[i] - self.posterior.prior_mean[i]) / sd) ** 2
            fitted += used
            if group <= BOWL:
                scale_squares, scale_used = scale_squares + squares, scale_used + used
            if group != SLOPES:
                self.prior_ratios[group] = clamp(
                    sqrt((squares * self.prior_ratios[group] ** 2 + 1) / (used + 1)), 1e-3, 1e6
                )
        # Slopes vanish at the optimum. If their scale did, any origin would pass for the optimum.
        self.scales.slope = max(
            self.scales.slope * sqrt(scale_squares / scale_used),
            0.75 * tuned.reach * self.terms.mean_curvature(self.coefficients),
            0.3 * self.noise.now.sd / sqrt(self.memory()),
        )
        return fitted

    cdef void find_leverages(self, double fitted) noexcept nogil:
        """Those of the early rows are exact. The later rows, which lie close, share the rest."""
        cdef Py_ssize_t i, count, first = 0, exact = 2 * self.terms.size + 16
        if self.archive.level_precision or self.rows > 6 * exact:
            exact = 0 if self.archive.level_precision else exact // 2
        while first < min(exact, self.rows):
            count = min(self.stride, self.rows - first)
            self.posterior.write_leverages(self.leverages + first,
                                           self.differenced + first * self.stride, count,
                                           self.noise.now.sd, self.work)
            first += count
        fitted -= vec.sum(self.leverages, first)
        for i in range(first, self.rows):
            self.leverages[i] = clamp(fitted / (self.rows - first), 0, 0.5)

    cdef double curvature_sd(self, Py_ssize_t axis) noexcept nogil:
        """The posterior's, for the curvature along a coordinate axis."""
        cdef Py_ssize_t row, bowl = self.terms.starts[BOWL]
        cdef double total = 0
        for row in range(bowl, self.terms.size):
            total += self.terms.axis_curvature(self.posterior.root + row * self.stride, axis) ** 2
        return sqrt(total)

    cdef void find_curvature(self, double radius) noexcept nogil:
        cdef Py_ssize_t i, n = self.curved, d = self.dim
        cdef double *u = self.offset
        cdef double slope_variance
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
                                   self.curvature_sds[i], self.variances[i], radius)
            return
        self.terms.write_curvature(self.work, self.coefficients)
        self.curvature.decompose(self.work)
        clear(u, d)
        for i in range(n):
            memcpy(u, self.curvature.axes + i * n, n * sizeof(double))
            clear(self.features, self.stride)
            memcpy(self.features, u, n * sizeof(double))
            slope_variance = self.posterior.variance(self.features)
            self.terms.write(self.features, u)
            clear(self.features, d)
            clear(self.features + self.terms.starts[CUBES], self.terms.count(CUBES))
            self.set_curvature(i, max(self.curvature.values[i], least),
                               2 * sqrt(self.posterior.variance(self.features)), slope_variance,
                               radius)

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

    cdef void seed_filter(self) noexcept nogil:
        """Give the filter the posterior of the slopes, and of the level given them."""
        cdef Py_ssize_t i, d = self.dim, p = self.terms.size, n = self.stride
        cdef double *U = self.work
        cdef double *mean_offset = self.filter.mean_offset
        cdef double variance = self.posterior.variance(self.data.means)
        # The slopes' covariance, with a further column for their covariance with the level.
        clear(U, padded(d + 1) * n)
        add_gram(U, 1, self.posterior.root, p, d, n)
        clear(self.features, d)
        vec.add_rows(self.features, 1, self.posterior.work, self.posterior.root, n, NULL, p, d)
        for i in range(d):
            U[i * n + d] = self.features[i]
        factor(U, d, d + 1, n)
        for i in range(d):
            memcpy(self.filter.root + i * self.filter.stride, U + i * n, d * sizeof(double))
            mean_offset[i] = U[i * n + d]
            variance -= mean_offset[i] ** 2
            if not U[i * n + i]:
                U[i * n + i] = 1
        vec.solve_upper(mean_offset, U, n, d)
        memcpy(self.filter.slopes, self.coefficients, d * sizeof(double))
        self.filter.level.mean += vec.dot(self.filter.slopes, mean_offset, d)
        self.filter.level.variance += max(variance, 0.0)
