"""What every model of the mean loss does in each round, and the one for very many coordinates."""

cimport cython
from libc.math cimport INFINITY, NAN, exp, fabs, isfinite, log, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp, padded, scale, sort
from bcofast.estimation.noise cimport cap_wildest
from bcofast.estimation.tracking cimport Innovation, Level, calm_since

# The noise is at least this share of the slopes' scale, so that rounding is not taken for a signal.
cdef double LEAST_NOISE = 1e-7
cdef double LEAST_DRAW = 0.2  # the share of a draw that is played, however much it may cost
cdef double UNKNOWN = 1e9  # the level's variance, over a round's
cdef double TINY = 1e-140  # its square is still a normal number

cdef enum:
    RECENT = 16  # rounds that show the typical noise
    DIAGONAL_CAPACITY = 32  # observations
    DIAGONAL_SPACING = 4  # rounds between the diagonal model's moves


cdef class LossModel(Stateful):
    def __init__(self, Observations store not None, SlopeFilter filter not None,
                 Curvature curvature not None, Py_ssize_t outputs, Py_ssize_t terms):
        self.dim, self.outputs, self.curved = store.dim, outputs, curvature.dim
        self.store, self.filter, self.curvature = store, filter, curvature
        self.responses = store.losses
        self.noise, self.drift = Noise(store.capacity), Drift(filter.size)
        self.changes = ChangePoints()
        self.keep_part("filter", filter)
        self.keep_part("curvature", curvature)
        self.keep_part("noise", self.noise)
        self.keep_part("drift", self.drift)
        self.keep_part("changes", self.changes)
        self.keep_struct("scales", &self.scales, sizeof(Scales))
        self.origin = self.keep_doubles("origin", self.dim)
        self.widths = self.keep_doubles("widths", self.dim)
        self.slope_sds = self.keep_doubles("slope_sds", self.dim)
        self.curvature_sds = self.keep_doubles("curvature_sds", self.dim)
        self.keep_int("epoch_start", &self.epoch_start, 0)
        self.keep_int("due", &self.due, 0)
        self.keep_int("follows_jump", &self.follows_jump)
        self.keep_int("fresh", &self.fresh, 0)
        self.start, self.offset = self.scratch(self.dim), self.scratch(padded(self.dim + 1))
        self.described, self.earlier = self.scratch(padded(terms)), self.scratch(padded(terms))

    cdef bint refit(self, const double *center, const double *widths, double radius) noexcept nogil:
        return False

    cdef Description describe(self, double *terms, const double *point) noexcept nogil:
        return Description(0, 0, 0, 1, 1)

    cdef void slopes_for(self, double *slopes, const double *coefficients,
                         const double *point) noexcept nogil:
        memcpy(slopes, coefficients, self.outputs * sizeof(double))

    cdef Py_ssize_t steering_features(self) noexcept nogil:
        return 0

    cdef double log_mean_gap(self) noexcept nogil:
        return self.noise.now.sd ** 2 / 2

    cdef Score test_axes(self, const double *is_chosen) noexcept nogil:
        return Score(NAN, NAN)

    cdef void seal(self) noexcept nogil:
        pass

    cdef bint is_unarchived(self) noexcept nogil:
        return False

    cdef LossModel new_follower(self):
        raise NotImplementedError

    cdef void note_error(self, double squared, double noise_share,
                         double slope_share) noexcept nogil:
        pass

    cdef void restart(self, int64_t first, bint is_jump) noexcept nogil:
        self.epoch_start, self.follows_jump, self.due, self.scales.slope = first, is_jump, 0, 0
        self.drift.reset()
        self.changes.reset()

    cdef int use_seeds(self) except -1:
        """Fit the differences among losses that share a seed, in place of the losses."""
        self.contrasts, self.is_steady = Contrasts(self.store), True
        self.responses, self.noise.now.nugget = self.contrasts.values, tuned.first_nugget

    cdef Description describe_contrast(self, double *terms, Py_ssize_t row,
                                       Py_ssize_t count) noexcept nogil:
        """The row's first `count` terms, less what its partners predict of them: equation (26)."""
        cdef Description now = self.describe(terms, self.store.point(row)), before
        cdef Py_ssize_t k
        cdef double weight, nugget = self.noise.now.nugget
        now.base = self.contrasts.krige(row, self.widths, self.outputs, nugget)
        now.nugget = nugget
        for k in range(self.contrasts.count):
            weight = self.contrasts.weights[k]
            before = self.describe(self.earlier, self.store.point(self.contrasts.partners[k]))
            vec.add_scaled(terms, -weight, self.earlier, count)
            now.untracked -= weight * before.untracked
            now.linear_rise -= weight * before.linear_rise
            now.curved_rise -= weight * before.curved_rise
            now.nugget += nugget * weight * weight
        return now

    cdef bint observe(self) noexcept nogil:
        """Filter the latest observation, which is finite. Returns whether it confirms a jump."""
        cdef Py_ssize_t last = self.store.count - 1, size = self.filter.size
        if not self.has_fit() or (self.store.total() >= self.due and self.review_epoch()):
            return False
        cdef Description now, before
        cdef double loss = self.responses[last]
        if self.contrasts is None:
            now = self.describe(self.described, self.store.point(last))
        else:
            now = self.describe_contrast(self.described, last, size)
            loss = self.contrasts.value
        cdef double carried = self.noise.now.carry_over
        if carried and last:
            before = self.describe(self.earlier, self.store.point(last - 1))
            now.untracked += carried * (before.untracked - now.untracked)
            now.linear_rise += carried * (before.linear_rise - now.linear_rise)
            now.curved_rise += carried * (before.curved_rise - now.curved_rise)
            scale(self.described, 1 - carried, size)
            vec.add_scaled(self.described, carried, self.earlier, size)
        cdef double noise = self.noise.now.sd ** 2
        cdef double own = noise * now.base + self.noise.now.misfit**2 * (
            now.linear_rise**2 + now.curved_rise**2
        )
        self.filter.level.variance += noise * self.noise.now.level_drift
        self.filter.level.variance *= 1 + self.drift.now.rate
        cdef Innovation innovation = self.filter.compare(self.described, loss - now.untracked)
        cdef double variance = own + self.filter.level.variance + innovation.slope_variance
        # The filter leaves out the curvature's error, so its past errors have a say too.
        cdef double sd = sqrt(max(variance, self.noise.now.inflation * own))
        cdef double error = innovation.error, limit = tuned.clip * sd
        cdef bint was_suspicious = self.changes.is_suspicious()
        cdef bint may_change = not self.is_steady  # the errors within a seed would look like change
        cdef int64_t jump = -1
        if may_change:
            jump = self.changes.watch(error, sd, self.store.total() - 1)
        self.fresh += 1
        if jump >= 0:
            self.restart(jump, True)
            return True
        limit += self.scales.excess_weight * self.noise.now.largest_excess
        innovation.error = clamp(error, -limit, limit)
        # A jump must not raise its own threshold, and an unknown level shows nothing of the errors.
        if not was_suspicious and self.filter.level.variance < UNKNOWN * own:
            self.noise.now.inflation += max(0.02, 2 / (self.age() + 2)) * (
                innovation.error**2 / own - self.noise.now.inflation
            )
        self.filter.update(innovation, own, self.drift.now.rate)
        self.note_error(innovation.error**2 / variance, own / variance,
                        innovation.slope_variance / variance)
        innovation.error = clamp(error, -tuned.clip * sd, tuned.clip * sd)
        if may_change and self.drift.watch(self.filter, innovation, variance, sd * sd,
                                           self.memory(), self.noise.now.level_drift > 0):
            self.due = 0
        return False

    cdef double draw_share(self) noexcept nogil:
        """c in equation (11). A signal far above the noise teaches no more, and costs more."""
        cdef double stake = tuned.stake * self.noise.now.sd * sqrt(self.outputs)
        # A policy that is fitted to noise overstates the curvature, and so explores too little.
        cdef double flatness = max(1 - tuned.optimism * self.scales.curvature_error, tuned.flattest)
        if self.has_useful_seeds():
            return tuned.seeded_draw / flatness
        return clamp(sqrt(stake / self.scales.draw_cost), LEAST_DRAW, 1) / flatness

    cdef bint review_epoch(self) noexcept nogil:
        """Look for the changes that no single round shows. Returns whether it has restarted."""
        cdef Py_ssize_t first = -1, last = self.store.count - 1
        if self.is_steady:
            return False
        cdef double error = fabs(self.responses[last] - self.predict(self.store.point(last)))
        cdef double wildness = min(self.whole_noise(), 10 * error)
        if self.changes.has_crept_up(
            self.predict(self.origin), self.age() < 20 + 2 * self.dim,
            self.noise.now.sd if self.noise.now.level_drift else INFINITY,
        ):
            first = last
        elif wildness > self.changes.least_change():
            first = calm_since(self.responses, self.store.row_of(self.epoch_start), last + 1,
                               wildness)
        if first >= 0:
            self.restart(self.store.dropped + first, False)
        return first >= 0

    cdef bint guess_scales(self, double radius, double *level) noexcept nogil:
        """From the spread of the epoch's losses. Returns whether there was enough to go by."""
        cdef double *losses = self.noise.squares
        cdef Py_ssize_t i, n = 0
        cdef double distance = 0
        for i in range(self.store.row_of(self.epoch_start), self.store.count):
            if isfinite(self.responses[i]):
                distance += self.squared_length(self.store.point(i))
                losses[n] = self.responses[i]
                n += 1
        if n < FIRST_FIT:
            return False
        distance = sqrt(distance / n)
        cap_wildest(losses, n)
        sort(losses, n)
        level[0] = losses[n // 2] if self.contrasts is None else 0
        for i in range(n):
            losses[i] -= level[0]
        cdef double spread = sqrt(vec.dot(losses, losses, n) / n), sd = tuned.first_noise * spread
        # After a jump the curvature is known, so points that lie close together will do.
        if spread < TINY or (distance < 0.02 * radius and not self.follows_jump):
            return False
        distance = clamp(1.5 * distance, 1e-6, radius) if distance else radius
        self.scales = Scales(tuned.first_slope * spread / distance, 0, 0, 0)
        self.noise.reset(clamp(self.noise.now.sd, sd, 10 * sd) if self.follows_jump else sd)
        return True

    cdef double squared_length(self, const double *point) noexcept nogil:
        """Of the action's offset."""
        self.to_offset(self.offset, point)
        return vec.dot(self.offset, self.offset, self.outputs)

    cdef void set_curvature(self, Py_ssize_t axis, double value, double sd, double slope_variance,
                            double radius) noexcept nogil:
        """Raise an eigenvalue to the floor of equation (10). The axes must come in order."""
        self.curvature.values[axis] = value = max(
            value,
            tuned.curvature_floor * sd,
            tuned.trust_floor * sqrt(self.curved * slope_variance) / radius,
            self.least_noise(),
        )
        self.scales.draw_cost = (self.scales.draw_cost if axis else 0) + slope_variance / value

    cdef double predict(self, const double *point) noexcept nogil:
        cdef double untracked = self.describe(self.described, point).untracked
        return untracked + self.filter.predict(self.described)

    cdef double rise_along(self, Py_ssize_t axis, double length) noexcept nogil:
        """The most that the loss changes over this step from the origin."""
        return length * (
            fabs(self.filter.slopes[axis]) + 0.5 * length * self.curvature.diagonal(axis)
        )

    cdef double proven_rise(self, Py_ssize_t axis, double length, double doubt) noexcept nogil:
        """The same, less `doubt` standard errors, so that the prior alone shows no rise."""
        cdef double slope = fabs(self.filter.slopes[axis]) - doubt * self.slope_sds[axis]
        cdef double curvature = self.curvature.diagonal(axis) - doubt * self.curvature_sds[axis]
        return length * (max(slope, 0.0) + 0.5 * length * max(curvature, 0.0)) + TINY

    cdef double whole_noise(self) noexcept nogil:
        """The noise with its outliers."""
        return sqrt(self.noise.now.sd ** 2 + self.noise.now.excess_variance)

    cdef double typical_noise(self) noexcept nogil:
        """The noise, but no more than the usual step between the latest losses suggests."""
        cdef Py_ssize_t row, n = 0
        cdef double step, logs = 0
        for row in range(max(1, self.store.count - RECENT), self.store.count):
            step = fabs(self.responses[row] - self.responses[row - 1])
            if 0 < step < INFINITY:
                logs, n = logs + log(step), n + 1
        return min(self.noise.now.sd, 2 * exp(logs / n)) if n else self.noise.now.sd

    cdef double least_noise(self) noexcept nogil:
        return max(LEAST_NOISE * self.scales.slope, TINY)


@cython.final
cdef class DiagonalModel(LossModel):
    """The filter alone, with independent slopes and one more term for a shared curvature."""

    def __init__(self, Py_ssize_t dim, Py_ssize_t curved, Py_ssize_t action_size,
                 Observations store=None):
        LossModel.__init__(self, store or Observations(dim, action_size, DIAGONAL_CAPACITY),
                           SlopeFilter(dim + 1, True), Curvature(curved, False), dim, dim + 1)

    cdef LossModel new_follower(self):
        return DiagonalModel(self.dim, self.curved, self.store.action_size, self.store)

    cdef Description describe(self, double *terms, const double *point) noexcept nogil:
        self.to_offset(terms, point)
        terms[self.dim] = 0.5 * vec.dot(terms, terms, self.curved)
        return Description(0, vec.dot(self.filter.slopes, terms, self.dim), 0, 1, 1)

    cdef void note_error(self, double squared, double noise_share,
                         double slope_share) noexcept nogil:
        """Stochastic gradient ascent on the likelihood, in the noise and the slopes' variance."""
        cdef double step = self.error_step(squared)
        self.noise.rescale(max(self.noise.now.sd * (1 + step * noise_share), self.least_noise()))
        scale(self.filter.root, 1 + step * slope_share, self.dim)

    cdef bint refit(self, const double *center, const double *widths, double radius) noexcept nogil:
        cdef Py_ssize_t i, d = self.dim
        cdef double *slopes = self.filter.slopes
        cdef double *sds = self.filter.root
        cdef double level
        self.due = self.store.total() + DIAGONAL_SPACING
        if self.has_fit():
            self.move(center, widths)
        elif self.age() >= 2 * DIAGONAL_SPACING and self.guess_scales(radius, &level):
            for i in range(d + 1):
                slopes[i], sds[i], self.filter.mean_offset[i] = 0, self.scales.slope, 0
            slopes[d] = sds[d] = self.scales.slope / tuned.reach
            self.filter.level = Level(level, (self.scales.slope * radius) ** 2)
            self.noise.now.level_drift = 0.003  # it takes up the error of each move
        memcpy(self.origin, center, d * sizeof(double))
        memcpy(self.widths, widths, d * sizeof(double))
        for i in range(self.curved if self.has_fit() else 0):
            self.set_curvature(i, slopes[d], sds[d], sds[i] * sds[i], radius)
        return self.has_fit()

    cdef void move(self, const double *center, const double *widths) noexcept nogil:
        """Change the origin and the widths. A step blurs the slopes, as one curvature is crude."""
        cdef Py_ssize_t i, d = self.dim, n = self.curved
        cdef double *step = self.offset
        cdef double *slopes = self.filter.slopes
        cdef double *sds = self.filter.root
        cdef double *means = self.filter.mean_offset
        cdef double ratio, blur = sds[d] ** 2 + (0.3 * slopes[d]) ** 2
        self.to_offset(step, center)
        means[d] += 0.5 * vec.dot(step, step, n) - vec.dot(step, means, n)
        for i in range(d):
            ratio = widths[i] / self.widths[i]
            if i < n:
                slopes[i] += slopes[d] * step[i]
                sds[i] = sqrt(sds[i] ** 2 + blur * step[i] ** 2)
            slopes[i], sds[i] = slopes[i] * ratio, sds[i] * ratio
            means[i] = (means[i] - step[i]) / ratio
