"""The polynomial model with a context, which moves both its level and its least point."""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.features cimport PRODUCT, UNUSED, Feature
from bcofast.estimation.matrices cimport clamp, clear
from bcofast.estimation.model cimport LossModel
from bcofast.estimation.relevance cimport Slab
from bcofast.estimation.regression cimport AXES, BOWL, CUBES, LEVELS, POLICY, Terms

# The most terms in the policy, and the most columns that always have a term in the level.
MOST_POLICY_TERMS, MOST_FIXED = 512, 400
# The rounds grow by this share between two searches for better features.
cdef double REVIEW_SPACING = 0.15
cdef double LEAST_MISFIT = 0.1  # as a change of policy leaves terms that the model lacks

cdef enum:
    MOST_PAIRED = 11  # columns, all of whose products are in the level from the start
    FIRST_REVIEW = 16  # rows
    RECENT = 256  # rows
    TYPICAL = 8  # contexts, over which the slopes' variance is averaged


@cython.final
cdef class PolicyModel(PolynomialModel):
    def __init__(self, Py_ssize_t outputs, Py_ssize_t curved, Py_ssize_t action_size,
                 Py_ssize_t context_size, PolicyModel leader=None):
        cdef Py_ssize_t k = context_size, fixed = min(k, MOST_FIXED)
        self.steering = min(max(k + 4 + k // 5, 8), MOST_POLICY_TERMS // max(outputs, 1))
        # Without room for every column to steer, the evidence chooses those that do.
        cdef Py_ssize_t first_fixed = 0 if k + 4 <= self.steering else self.steering
        cdef Py_ssize_t count = max(self.steering, first_fixed + fixed)
        count += 2 + min(k * (k + 1), MOST_PAIRED * (MOST_PAIRED + 1)) // 2
        PolynomialModel.__init__(self, Terms(outputs, curved, count, self.steering),
                                 action_size + k, leader and leader.store)
        if leader is not None:
            self.context, self.follower, leader.follower = leader.context, leader.follower, self
        else:
            self.context = Features(self.store, k, count)
            self.keep_part("context", self.context)
            self.selection = Selection(self.context, outputs, self.steering, first_fixed,
                                       first_fixed + fixed)
            # Without these products, the policy would bend to explain a level that is not linear.
            pairs = [(i, j) for i in range(k if k <= MOST_PAIRED else 0) for j in range(i + 1)]
            for slot, (i, j) in enumerate(pairs, count - len(pairs)):
                self.context.features[slot] = Feature(PRODUCT, i, j, 0, 0, 0)
        self.slope_prior = Relevance(self.terms.starts[POLICY], self.steering, outputs)
        self.level_prior = Relevance(self.terms.starts[LEVELS], count, 1)
        self.keep_part("slope_prior", self.slope_prior)
        self.keep_part("level_prior", self.level_prior)
        self.policy = self.keep_doubles("policy", curved * self.steering)
        self.next_policy = self.keep_doubles("next_policy", curved * self.steering)
        self.anchor = self.keep_doubles("anchor", curved * self.steering)
        self.strays = self.keep_doubles("strays", curved)
        self.spans = self.keep_doubles("spans", count)
        self.keep_int("review_due", &self.review_due)
        self.kept["widths"][:] = 1
        self.new_origin, self.new_widths = self.scratch(self.dim), self.scratch(self.dim)
        self.slope_covariance = self.scratch(curved * curved)

    cdef LossModel new_follower(self):
        return PolicyModel(self.outputs, self.curved, self.store.action_size - self.context.size,
                           self.context.size, self)

    cdef void locate(self, double *point, const double *context) noexcept nogil:
        """Write the point's features. Without a context they are the typical ones."""
        cdef Py_ssize_t m = self.outputs
        if context != NULL:
            self.context.write(point + m, context)
        else:
            memcpy(point + m, self.origin + m, self.context.count * sizeof(double))

    cdef void write_slopes(self, double *slopes, const double *coefficients,
                           const double *offset) noexcept nogil:
        """The slopes that the filter's coefficients give, for this offset of the features."""
        vec.multiply(slopes, coefficients + self.outputs, self.steering, NULL, self.outputs, offset,
                     self.steering)
        vec.add_scaled(slopes, 1, coefficients, self.outputs)

    cdef Py_ssize_t steering_features(self) noexcept nogil:
        return self.steering

    cdef void slopes_for(self, double *slopes, const double *coefficients,
                         const double *point) noexcept nogil:
        self.to_offset(self.offset, point)
        self.write_slopes(slopes, coefficients, self.offset + self.outputs)

    cdef double write_terms(self, double *terms, const double *point) noexcept nogil:
        cdef Py_ssize_t i
        cdef double *u = self.offset
        self.to_offset(u, point)
        vec.multiply(terms, self.policy, self.steering, NULL, self.curved, u + self.outputs,
                     self.steering)
        for i in range(self.curved):
            u[i] -= terms[i] / self.widths[i]
        self.terms.write(terms, u)
        return 0

    cdef double squared_length(self, const double *point) noexcept nogil:
        self.write_terms(self.features, point)
        return vec.dot(self.features, self.features, self.outputs)

    cdef bint observe(self) noexcept nogil:
        # The features cannot describe such a context until they have been measured again.
        if self.has_fit() and self.context.is_novel(self.context.context(self.store.count - 1)):
            self.due = self.review_due = 0
            return False
        return PolynomialModel.observe(self)

    cdef void restart(self, int64_t first, bint is_jump) noexcept nogil:
        PolynomialModel.restart(self, first, is_jump)
        memcpy(self.anchor, self.policy, self.curved * self.steering * sizeof(double))

    # Moving.

    cdef double move(self, const double *center, const double *widths) noexcept nogil:
        cdef Py_ssize_t i, j, m = self.outputs, n = self.steering
        cdef bint only_widens = self.archive.level_precision > 0 or self.store.dropped > 0
        self.adopt_policy()
        if self.selection is not None:
            self.context.measure(only_widens)
            self.encode_rows()
        for j in range(self.context.count):
            self.measure(j, only_widens)
        # The polynomial's own move is from the policy's action for the new typical context.
        memcpy(self.new_origin, center, m * sizeof(double))
        memcpy(self.new_widths, widths, m * sizeof(double))
        self.to_offset(self.offset, self.new_origin)
        for i in range(self.curved):
            self.origin[i] += vec.dot(self.policy + i * n, self.offset + m, n)
            for j in range(n):
                self.next_policy[i * n + j] *= self.new_widths[m + j] / self.widths[m + j]
                self.anchor[i * n + j] *= self.new_widths[m + j] / self.widths[m + j]
        clear(self.policy, self.curved * n)
        cdef double level = PolynomialModel.move(self, self.new_origin, self.new_widths)
        memcpy(self.policy, self.next_policy, self.curved * n * sizeof(double))
        if self.follower is not None:
            self.lead()
        return level

    cdef void lead(self) noexcept nogil:
        """Hand the policy to the follower, which is refitted next."""
        cdef Py_ssize_t i, j, m = self.outputs, n = self.steering
        for i in range(self.curved):
            for j in range(n):
                self.follower.next_policy[i * n + j] = self.policy[i * n + j] * (
                    self.follower.widths[m + j] / self.widths[m + j] * (self.follower.spans[j] > 0)
                )

    cdef void adopt_policy(self) noexcept nogil:
        """Rewrite the model about `next_policy`, but for terms in the square of the change."""
        cdef Py_ssize_t i, j, n = self.steering
        cdef double *changes = self.variances
        cdef double *step = self.offset
        cdef double *moved = self.features
        clear(changes, self.size)
        clear(step, self.dim)
        for i in range(self.dim):
            self.ratios[i] = 1
        for j in range(n if self.has_fit() else 0):
            for i in range(self.curved):
                step[i] = (self.next_policy[i * n + j] - self.policy[i * n + j]) / self.widths[i]
            if vec.dot(step, step, self.curved):
                clear(moved, self.tracked)
                memcpy(moved + self.tracked, self.coefficients + self.tracked,
                       (self.size - self.tracked) * sizeof(double))
                clear(moved + self.terms.starts[CUBES], self.terms.count(CUBES))
                self.terms.move(moved, step, self.ratios)
                for i in range(self.curved):
                    changes[self.outputs + i * n + j] = moved[i]
                changes[self.sloped + j] = vec.dot(self.filter.slopes, step, self.curved)
        self.archive.shift(changes)
        self.filter.level.mean += vec.dot(changes, self.filter.mean_offset, self.tracked)
        vec.add_scaled(self.filter.slopes, 1, changes, self.tracked)
        memcpy(self.policy, self.next_policy, self.curved * n * sizeof(double))

    cdef void encode_rows(self) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(self.store.count):
            self.context.write(self.store.point(row) + self.outputs, self.context.context(row))

    cdef void measure(self, Py_ssize_t feature, bint only_widens) noexcept nogil:
        """Write a feature's new origin and width. No value is far out, however rare it is."""
        cdef Py_ssize_t row, j = self.outputs + feature, n = self.store.count
        cdef double x, first = self.store.point(0)[j], least = 0, most = 0, total = 0, squares = 0
        for row in range(n):
            x = self.store.point(row)[j] - first
            least, most, total, squares = min(least, x), max(most, x), total + x, squares + x * x
        cdef double span = max(sqrt(max(squares - total * total / n, 0.0) / n), (most - least) / 5)
        self.new_origin[j] = first + total / n
        if not self.spans[feature]:  # it has had no effect, so there is nothing to move
            self.origin[j], self.widths[j] = self.new_origin[j], span or 1
        self.spans[feature] = max(span, self.spans[feature] if only_widens or not span else 0)
        self.new_widths[j] = self.spans[feature] or 1

    # The prior.

    cdef double policy_guess(self) noexcept nogil:
        return tuned.policy_sd**2 / self.context.size

    cdef double level_guess(self) noexcept nogil:
        return (tuned.level_sd * self.scales.slope) ** 2 / self.context.size

    cdef bint begin_prior(self) noexcept nogil:
        self.slope_prior.begin(self.policy_guess(), 0.5)
        self.level_prior.begin(self.level_guess(), 0.5)
        return PolynomialModel.begin_prior(self)

    cdef void write_prior_sds(self, double slope, double bend, const double *ratios) noexcept nogil:
        cdef Py_ssize_t j
        PolynomialModel.write_prior_sds(self, slope, bend, ratios)
        for j in range(self.context.count):
            self.level_prior.units[j] = self.spans[j] > 0
        vec.affine(self.slope_prior.units, 0, self.scales.slope, self.level_prior.units,
                   self.steering)
        self.slope_prior.write(self.posterior.prior_sd, slope / self.scales.slope)
        self.level_prior.write(self.posterior.prior_sd, slope / self.scales.slope)

    cdef void set_prior(self, bint is_first) noexcept nogil:
        """It expects the best action not to depend on a feature, unless that has just jumped."""
        cdef Py_ssize_t i, j, n = self.steering
        cdef double *step = self.offset
        cdef double *mean = self.posterior.prior_mean
        PolynomialModel.set_prior(self, is_first)
        for j in range(0 if is_first else n):
            if self.spans[j]:
                for i in range(self.curved):
                    step[i] = (self.policy[i * n + j] - self.anchor[i * n + j]) / self.widths[i]
                self.curvature.apply(self.features, step)
                for i in range(self.curved):
                    mean[self.outputs + i * n + j] = self.features[i]

    cdef void update_prior(self) noexcept nogil:
        self.slope_prior.update(self.posterior, self.variances, Slab(self.policy_guess(), 0.5), 1)
        self.level_prior.update(self.posterior, self.variances, Slab(self.level_guess(), 0.5), 1)
        if self.drift.now.wins > 1:  # an effect that drifts through zero must not be switched off
            self.slope_prior.begin(self.slope_prior.slab.variance, self.slope_prior.slab.share)
        PolynomialModel.update_prior(self)

    # Choosing features.

    cdef bint is_due_a_review(self) noexcept nogil:
        return self.selection is not None and (
            self.rows >= FIRST_REVIEW and self.store.total() >= self.review_due
        )

    cdef void review(self) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.steering
        cdef double *importances = self.selection.importances
        self.review_due = self.store.total() + <int64_t>clamp(
            REVIEW_SPACING * self.memory(), 0, 1e9
        )
        self.write_scores()
        clear(importances, self.context.size)
        for j in range(self.context.count):
            self.selection.strengths[j] = -INFINITY
            if self.context.features[j].kind != UNUSED:
                self.selection.strengths[j] = max(self.level_prior.strengths[j],
                                                  self.slope_prior.strengths[j] if j < n else 0)
                i = <Py_ssize_t>self.context.features[j].column
                importances[i] += self.selection.strengths[j]
        self.selection.review()
        self.encode_rows()
        for j in range(self.context.count):
            if self.selection.is_new[j]:
                self.renew(j)

    cdef void write_scores(self) noexcept nogil:
        cdef Py_ssize_t i, row = 0, capacity = self.selection.capacity
        cdef double *scores = self.selection.scores
        cdef const double *terms
        cdef double error
        for i in range(self.store.row_of(self.archived), self.store.count):
            if isfinite(self.responses[i]):
                self.selection.places[row], row = i, row + 1
        self.selection.rows = self.rows
        for row in range(self.rows):
            terms = self.differenced + row * self.stride
            error = self.innovation(row) / self.noise.now.sd
            scores[row] = error / sqrt(self.noise.variances[row])
            for i in range(self.outputs):
                scores[(i + 1) * capacity + row] = error * terms[i]

    cdef void renew(self, Py_ssize_t feature) noexcept nogil:
        """Forget the feature that stood here."""
        cdef Py_ssize_t i, n = self.steering
        self.spans[feature] = self.coefficients[self.sloped + feature] = 0
        self.measure(feature, False)
        self.archive.drop(self.sloped + feature)
        self.level_prior.renew(feature)
        for i in range(self.outputs if feature < n else 0):
            self.coefficients[self.outputs + i * n + feature] = 0
            self.archive.drop(self.outputs + i * n + feature)
            self.slope_prior.renew(feature)
            if i < self.curved:
                self.policy[i * n + feature] = self.next_policy[i * n + feature] = 0
                self.anchor[i * n + feature] = 0
        if self.follower is not None:
            self.follower.renew(feature)

    # The curvature's floor.

    cdef void finish(self, double radius) noexcept nogil:
        cdef Py_ssize_t i, k, row, n = self.curved, p = self.size
        cdef Py_ssize_t count = min(TYPICAL, self.store.count)
        cdef double *slopes = self.features
        clear(self.slope_covariance, n * n)
        for k in range(count):
            self.to_offset(self.offset, self.store.point(self.store.count - 1 - k))
            for i in range(p):
                self.write_slopes(slopes, self.posterior.root + i * self.stride,
                                  self.offset + self.outputs)
                memcpy(self.work + i * n, slopes, n * sizeof(double))
            for i in range(n):
                for row in range(p):
                    slopes[row] = self.work[row * n + i]
                vec.add_rows(self.slope_covariance + i * n, 1.0 / count, slopes, self.work, n, NULL,
                             p, n)
        self.noise.now.misfit = max(self.noise.now.misfit, LEAST_MISFIT)
        clear(self.features, self.stride)
        self.features[self.terms.starts[BOWL]] = 1
        for i in range(self.terms.count(AXES)):
            self.features[self.terms.starts[AXES] + i] = 1.0 / n
        cdef double error = sqrt(self.posterior.variance(self.features))
        cdef double mean = self.terms.mean_curvature(self.coefficients)
        self.scales.curvature_error = error / max(mean, error) if n else 0
        clear(self.strays, n)
        for row in range(max(self.rows // 2, self.rows - RECENT), self.rows):
            for i in range(n):
                self.strays[i] = max(self.strays[i], fabs(self.design[row * self.stride + i]))
        PolynomialModel.finish(self, radius)

    cdef double slope_variance(self, const double *direction, Py_ssize_t axis) noexcept nogil:
        cdef Py_ssize_t n = self.curved
        if direction == NULL:
            return self.slope_covariance[axis * (n + 1)]
        vec.multiply(self.features, self.slope_covariance, n, NULL, n, direction, n)
        return max(vec.dot(self.features, direction, n), 0.0)
