"""What the models share that keep their observations, and refit one Bayesian regression to them."""

from libc.math cimport exp, fabs, isfinite, log, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.curvature cimport Curvature
from bcofast.estimation.matrices cimport add_gram, clamp, clear, factor, padded, scale
from bcofast.estimation.model cimport FIRST_FIT, Description
from bcofast.estimation.noise cimport cap_wildest, measuring_step
from bcofast.estimation.observations cimport Observations
from bcofast.estimation.regression cimport BULK, CLEAN, EXCESS
from bcofast.estimation.tracking cimport Level, SlopeFilter

# Between refits the rounds grow by the share of the budget that a refit costs, within these limits.
cdef double LEAST_GROWTH = 0.03, MOST_GROWTH = 0.5
cdef double KNOWN = 1e15  # the precision of the level of contrasts, which is zero

cdef enum:
    CAPACITY = 1024  # observations, or four for each term if that is more
    WARM_UP = 5  # losses, up to which each fit guesses its scales afresh
    CHUNK = 64  # rows that are multiplied at once, so that they stay in the cache


cdef class RefittedModel(LossModel):
    def __init__(self, Py_ssize_t dim, Py_ssize_t action_size, Py_ssize_t outputs,
                 SlopeFilter filter, Curvature curvature, Observations store=None):
        """A subclass first sets the counts of the terms, and the budget."""
        cdef Py_ssize_t capacity = max(CAPACITY, 4 * self.size)
        LossModel.__init__(self, store or Observations(dim, action_size, capacity), filter,
                           curvature, outputs, max(self.size, filter.size))
        self.data, self.archive = Information(self.size), Information(self.size)
        self.posterior, self.stride = Posterior(self.size), self.data.stride
        self.keep_part("archive", self.archive)
        self.keep_int("archived", &self.archived, 0)
        self.keep_double("past_noise", &self.past_noise)
        self.keep_double("faded", &self.faded)
        self.coefficients = self.keep_doubles("coefficients", self.stride)
        self.design = self.scratch(capacity * self.stride)
        self.differenced = self.scratch(capacity * self.stride)
        self.losses, self.predictions = self.scratch(capacity), self.scratch(capacity)
        self.residuals, self.squared_rises = self.scratch(capacity), self.scratch(capacity)
        self.doubts, self.leverages = self.scratch(capacity), self.scratch(capacity)
        self.work = self.scratch(self.stride**2)
        self.features, self.variances = self.scratch(self.stride), self.scratch(self.stride)

    cdef double move(self, const double *center, const double *widths) noexcept nogil:
        return 0

    cdef double write_terms(self, double *terms, const double *point) noexcept nogil:
        return 0

    cdef bint begin_prior(self) noexcept nogil:
        return True

    cdef void set_prior(self, bint is_first) noexcept nogil:
        pass

    cdef void set_wide_prior(self, double slope) noexcept nogil:
        pass

    cdef void correct_curvature(self) noexcept nogil:
        pass

    cdef void update_prior(self) noexcept nogil:
        pass

    cdef double excess_odds(self, double size) noexcept nogil:
        return 0

    cdef bint is_due_a_review(self) noexcept nogil:
        return False

    cdef void review(self) noexcept nogil:
        pass

    cdef void finish(self, double radius) noexcept nogil:
        pass

    cdef void restart(self, int64_t first, bint is_jump) noexcept nogil:
        LossModel.restart(self, first, is_jump)
        self.archive.reset()
        self.archived, self.faded = first, 0

    cdef bint is_unarchived(self) noexcept nogil:
        return self.archived == self.epoch_start and not self.store.dropped

    cdef void seal(self) noexcept nogil:
        """The rounds to come may have any level."""
        if self.is_refitted and self.has_fit():
            self.archive.copy(self.data)
            self.archive.level_precision, self.faded = 1 / KNOWN, 1
            self.filter.level.variance = KNOWN * self.noise.now.sd**2
            self.noise.now.level_drift, self.past_noise = 0, self.noise.now.sd
            self.drift.now.rate = 0

    cdef void fade(self) noexcept nogil:
        """Past rows may be from an older state of the system: equation (30)."""
        cdef double inflation = (1 + self.age() / (tuned.fading * (4 + self.outputs))) ** 3
        cdef double misleading = max(self.noise.now.sd / (tuned.tolerated * self.past_noise), 1.0)
        if self.archived > self.epoch_start:
            self.faded = 0
        elif self.faded:
            scale(self.archive.gram, self.faded / inflation / misleading**2,
                  self.stride * self.stride)
            self.faded = inflation

    cdef bint refit(self, const double *center, const double *widths, double radius) noexcept nogil:
        cdef double level = self.move(center, widths)
        self.is_refitted = False
        self.fade()
        if self.contrasts is not None:
            level = 0
        cdef int64_t first_kept = self.gather()
        cdef bint has_archive = self.archive.level_precision > 0
        cdef bint is_first = not self.has_fit() or (self.rows <= WARM_UP and not has_archive)
        if is_first:
            if not self.guess_scales(radius, &level):
                self.archived = max(self.archived, first_kept)
                return self.has_fit()
            clear(self.coefficients, self.stride)
            is_first = self.begin_prior()
        if self.rows >= FIRST_FIT or has_archive:
            if self.is_due_a_review():
                level, is_first = self.fit(level, is_first, False), False
                self.review()
                self.gather()
            elif self.rows < 8 + 2 * self.outputs < 70:  # each row still changes the scales much
                level, is_first = self.fit(level, is_first, False), False
            self.fit(level, is_first, True)
            self.finish(radius)
            self.is_refitted = True
        self.archived = max(self.archived, first_kept)
        # Losses of wildly different sizes can overflow.
        level = self.filter.level.mean + self.filter.level.variance
        if not (isfinite(level + self.scales.draw_cost) and self.noise.now.sd < 1e120):
            self.restart(self.store.total(), False)
            return False
        cdef double p = self.size
        cdef double cost = self.rows * (p * p / 2 + 60 * p + 1500) + p * p * p
        cost += 20_000 * self.outputs
        self.due = self.store.total() + <int64_t>clamp(
            self.memory() * clamp(cost / self.budget, LEAST_GROWTH, MOST_GROWTH), 1, 1e9
        )
        return True

    cdef int64_t gather(self) noexcept nogil:
        """Write the rows' terms. Returns the first round that will stay out of the archive."""
        cdef Py_ssize_t i, count = self.store.count, p = self.size
        cdef Py_ssize_t first_kept = count // 2 if count == self.store.capacity else 0
        cdef double carried = self.noise.now.carry_over, rate = self.drift.now.rate
        cdef double *row
        cdef Description contrast
        if rate > 0:  # a row keeps the weight that it had while the optimum was near it
            first_kept = max(first_kept, count - <Py_ssize_t>clamp(3 / rate, CHUNK + p, count))
        self.rows = self.retiring = 0
        for i in range(self.store.row_of(self.archived), count):
            if not isfinite(self.responses[i]):
                continue
            row = self.design + self.rows * self.stride
            if self.contrasts is None:
                self.losses[self.rows] = self.responses[i]
                self.doubts[self.rows] = self.write_terms(row, self.store.point(i))
            else:
                contrast = self.describe_contrast(row, i, p)
                self.losses[self.rows] = self.contrasts.value
                self.noise.bases[self.rows] = contrast.base
                self.noise.nuggets[self.rows] = contrast.nugget
            if carried and i:
                self.doubts[self.rows] += carried * (
                    self.write_terms(self.features, self.store.point(i - 1))
                    - self.doubts[self.rows]
                )
                scale(row, 1 - carried, p)
                vec.add_scaled(row, carried, self.features, p)
            self.rows += 1
            self.retiring += i < first_kept
        self.caps = cap_wildest(self.losses, self.rows)
        return self.store.dropped + first_kept

    cdef double fit(self, double level, bint is_first, bint is_last) noexcept nogil:
        """One pass, with the weights and outliers that the last fit implies. Returns the level."""
        cdef Py_ssize_t i, n = self.rows, d = self.sloped, p = self.size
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
        self.posterior.write_variances(self.variances)
        self.correct_curvature()
        memcpy(self.coefficients, self.posterior.mean, p * sizeof(double))
        self.find_leverages()
        self.update_prior()

        vec.multiply(self.predictions, self.design, self.stride, NULL, n, self.coefficients, p)
        for i in range(n):
            row = self.design + i * self.stride
            self.residuals[i] = row[p + BULK] + weight * row[p + EXCESS] - self.predictions[i]
        level = means[p + BULK] + weight * means[p + EXCESS] - vec.dot(means, self.coefficients, p)
        self.filter.level = Level(level, self.noise.now.sd**2 / self.data.level_precision)
        if self.contrasts is not None:
            self.noise.fit_nugget(self.residuals, self.leverages, n)
        elif n > 20 + 2 * d and not self.is_steady:
            # The level's own terms may follow the rounds before, whether or not the loss lags.
            memcpy(self.features, self.coefficients, p * sizeof(double))
            clear(self.features + d, self.tracked - d)
            clear(self.features + p - self.nuisance, self.nuisance)
            if self.tracked > d:
                vec.multiply(self.predictions, self.design, self.stride, NULL, n, self.features, p)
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

    cdef double innovation(self, Py_ssize_t row) noexcept nogil:
        """The row's residual from the running level, scaled to the size of the noise."""
        cdef const double *terms = self.differenced + row * self.stride
        cdef Py_ssize_t p = self.size
        return terms[p + BULK] + self.scales.excess_weight * terms[p + EXCESS] - vec.dot(
            terms, self.coefficients, p
        )

    cdef double log_mean_gap(self) noexcept nogil:
        """Duan's smearing estimate."""
        cdef Py_ssize_t row
        cdef double error, total = 0, exponentials = 0
        for row in range(self.rows):
            error = clamp(self.innovation(row), -50, 50)
            total, exponentials = total + error, exponentials + exp(error)
        return log(exponentials / self.rows) - total / self.rows if self.rows else 0

    cdef Score test(self, const double *part) noexcept nogil:
        """The score test of a sparse part of the coefficients: equation (29).

        A row's misfit is only that of the other parts, as this one is taken to be absent.
        """
        cdef Py_ssize_t i, j, n = self.rows
        cdef double *effects = self.leverages
        cdef double sd = self.noise.now.sd, drift = self.noise.now.level_drift
        cdef double variance, gain, effect, error, precision = 0, effect_mean = 0, error_mean = 0
        cdef Score score = Score(0, 0)
        clear(effects, n)
        for j in range(self.size):
            for i in range(n if part[j] else 0):
                effects[i] += part[j] * self.design[i * self.stride + j]
        for i in range(n):
            variance = max(sqrt(self.squared_rises[i]) - fabs(effects[i]), 0.0)
            variance = self.noise.bases[i] + (self.noise.now.misfit * variance / sd) ** 2
            precision /= 1 + drift * precision
            gain = 1 / (1 + precision * variance)
            effect = effects[i] / sd - effect_mean
            error = (self.residuals[i] + effects[i]) / sd - error_mean
            score.value += precision * gain * effect * error
            score.variance += precision * gain * effect * effect
            effect_mean, error_mean = effect_mean + gain * effect, error_mean + gain * error
            precision += 1 / variance
        return score

    cdef void weigh(self, bint is_first) noexcept nogil:
        """Predict each row, and find how far the model rises on the way to it: equation (5)."""
        cdef Py_ssize_t i, n = self.rows, d = self.outputs, first = self.tracked
        cdef double *rises = self.squared_rises
        cdef double *row
        cdef double linear, curved, slope = self.scales.slope
        vec.multiply(rises, self.design, self.stride, NULL, n, self.coefficients, self.sloped)
        vec.multiply(self.predictions, self.design + first, self.stride, NULL, n,
                     self.coefficients + first, self.size - first)
        for i in range(n):
            row, linear, curved = self.design + i * self.stride, rises[i], self.predictions[i]
            self.predictions[i] = linear + curved
            rises[i] = linear * linear + curved * curved + self.doubts[i] ** 2
            if first > self.sloped:
                self.predictions[i] += vec.dot(row + self.sloped, self.coefficients + self.sloped,
                                               first - self.sloped)
            if is_first:
                rises[i] = slope * slope * vec.dot(row, row, d) / d
            if self.losses[i] == self.caps.high or self.losses[i] == self.caps.low:
                rises[i] += (self.caps.gap / self.noise.now.misfit) ** 2
        self.noise.weigh(rises, n)

    cdef Excess split(self, double level) noexcept nogil:
        """Write each row's responses: equation (6)."""
        cdef Py_ssize_t i, n = self.rows, p = self.size
        cdef double *excesses = self.residuals
        cdef double *responses
        vec.combine(excesses, 1, self.losses, -1, self.predictions, n)
        cdef Excess excess = self.noise.clip(excesses, n, level, min(n, 0.5 * p + self.outputs),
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
        cdef Py_ssize_t block = <Py_ssize_t>clamp(0.25 / rate, max(self.sloped, 1), n + 1)
        # The model's error is much the same in nearby rows, so it does not average out.
        cdef const double *bases = self.noise.bases
        cdef double shared = 1 + self.sharing * n / self.size
        self.data.copy(self.archive)
        while first < n:
            end = self.retiring if first < self.retiring else n
            end = min(end, first + CHUNK, forgotten + block)
            if self.contrasts is not None:
                clear(self.data.means, stride)
                self.data.level_precision = KNOWN
            for i in range(first, end):
                self.data.difference(self.differenced + i * stride, self.design + i * stride,
                                     bases[i] + shared * (self.noise.variances[i] - bases[i]),
                                     self.noise.now.level_drift)
            add_gram(self.data.gram, 1, self.differenced + first * stride, end - first, stride,
                     stride)
            if rate > 0 and end < n and (end == forgotten + block or end == self.retiring):
                lapse, forgotten = rate * (end - forgotten), end
                self.data.forget(self.sloped, min(lapse / (1 + lapse / 2), 0.98), self.work)
            if end == self.retiring and retires:
                self.archive.copy(self.data)
                # The curvature may drift too, if more slowly.
                scale(self.archive.gram, 1 / (1 + 0.05 * rate * end), stride * stride)
            first = end

    cdef void weigh_excess(self, Excess excess, double kept) noexcept nogil:
        """How far the outliers count towards the loss that is fitted: equation (7)."""
        cdef double noise = self.noise.now.sd, old = self.scales.excess_weight
        if not excess.size or excess.variance < 0.01 * noise * noise:
            return
        # Where seeds work, only the point can make two losses with one seed differ so much.
        cdef bint all_count = self.is_limit or self.has_useful_seeds()
        cdef double weight = 1 if all_count else self.excess_chance(excess)
        if old > 0.7:  # it rested on evidence, which forgetting may have removed
            weight = max(weight, kept * old)
        self.scales.excess_weight = weight
        if weight > old:
            self.noise.now.sd = sqrt(noise**2 + (weight**2 - old**2) * excess.variance)
            self.noise.now.bulk_share *= (noise / self.noise.now.sd) ** 2

    cdef double excess_chance(self, Excess excess) noexcept nogil:
        """That the outliers depend on the point."""
        cdef Py_ssize_t i, d = self.outputs
        cdef double odds = self.excess_odds(excess.size), resolved = 0
        self.set_wide_prior(excess.size / tuned.reach)
        odds *= (excess.count / (excess.count + 6)) ** 2 * exp(
            min(self.posterior.solve(self.data, 0, 1, 0, sqrt(excess.variance)), 50.0)
        )
        for i in range(d):
            resolved += (1 - 1 / self.posterior.precision_ratio(i) ** 2) / d
        return odds / (1 + odds) * max(resolved, odds / (odds + 100))

    cdef void find_leverages(self) noexcept nogil:
        """Those of the early rows are exact. The later rows, which lie close, share the rest."""
        cdef Py_ssize_t i, count, first = 0, exact = 2 * self.size + 16
        cdef double fitted = 0
        for i in range(self.size):
            fitted += max(0.0, 1 - self.variances[i] / self.posterior.prior_sd[i] ** 2)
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

    cdef void seed_filter(self) noexcept nogil:
        """Give the filter the posterior of the slopes, and of the level given them."""
        cdef Py_ssize_t i, d = self.tracked, p = self.size, n = self.stride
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
