"""Bayesian linear regression on the terms of a local polynomial, under a wandering level."""

cimport cython
from libc.math cimport fabs, log, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.matrices cimport (
    add_gram,
    clamp,
    clear,
    factor,
    padded,
    scale,
    solve_lower,
)

# The most curved coordinates for which a round can afford every pair, and the cubes.
MOST_PAIRED, MOST_CUBED = 14, 32
# The diagonal grows by this share, so that rounding cannot make the precision indefinite.
cdef double RIDGE = 1e-13
cdef double SETTLED = 1e-3  # the squared z-score of a sweep of coordinate descent

cdef enum:
    POWER_STEPS = 30
    SWEEPS = 200


@cython.final
cdef class Terms(Stateful):
    def __init__(self, Py_ssize_t outputs, Py_ssize_t curved, Py_ssize_t features=0,
                 Py_ssize_t steering=0):
        cdef bint has_pairs = curved <= MOST_PAIRED
        self.dim, self.outputs = outputs + features, outputs
        self.curved, self.steering = curved, steering
        counts = [outputs, outputs * steering, features]
        counts += [min(curved, 1), curved * (curved > 1), curved * (curved <= MOST_CUBED)]
        counts += [curved * (curved - 1) // 2, 0, 0] if has_pairs else [0, 1, curved]
        for group in range(GROUPS):
            self.starts[group + 1] = self.starts[group] + counts[group]
        self.size = self.starts[GROUPS]
        if not has_pairs:
            self.direction = self.keep_doubles("direction", curved)
            self.image = self.scratch(curved)
            for i in range(curved):  # uneven signs, so that it starts across no likely direction
                self.direction[i] = (1 if i * i // 3 % 2 == 0 else -1) / sqrt(curved)

    cdef void write(self, double *features, const double *u) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.curved
        cdef double *out = features + self.starts[AXES]
        cdef double along = 0
        cdef double *products = features + self.starts[POLICY]
        cdef const double *context = u + self.outputs
        for i in range(self.outputs):
            features[i] = u[i]
        for i in range(self.outputs if self.steering else 0):
            for j in range(self.steering):
                products[j] = u[i] * context[j]
            products += self.steering
        for j in range(self.count(LEVELS)):
            products[j] = context[j]
        for i in range(self.count(AXES)):
            out[i] = 0.5 * u[i] * u[i]
        if n:
            features[self.starts[BOWL]] = vec.sum(out, n) if n > 1 else 0.5 * u[0] * u[0]
        out = features + self.starts[CUBES]
        for i in range(self.count(CUBES)):
            out[i] = u[i] * u[i] * u[i] * (1.0 / 6)
        out = features + self.starts[PAIRS]
        if self.direction == NULL:
            for i in range(1, n):
                for j in range(i):
                    out[j] = u[i] * u[j]
                out += i
        else:
            along = vec.dot(self.direction, u, n)
            out[0] = 0.5 * along * along
            vec.combine(out + 1, along, u, -along * along, self.direction, n)

    cdef void move_features(self, double *features, const double *step,
                            const double *ratios) noexcept nogil:
        """From features of u to those of (u - step) / ratios, less those of -step / ratios.

        The map is linear. It leaves out the stiff direction's terms.
        """
        cdef Py_ssize_t i, j
        cdef double *u = features
        cdef double *squares = features + self.starts[AXES if self.curved > 1 else BOWL]
        cdef double *out = features + self.starts[CUBES]
        for i in range(self.count(CUBES)):
            out[i] = (out[i] - step[i] * (squares[i] - 0.5 * step[i] * u[i])) / (
                ratios[i] * ratios[i] * ratios[i]
            )
        for i in range(self.curved):
            squares[i] = (squares[i] - step[i] * u[i]) / (ratios[i] * ratios[i])
        if self.curved:
            features[self.starts[BOWL]] = vec.sum(squares, self.curved)
        out = features + self.starts[PAIRS]
        for i in range(1, self.curved if self.direction == NULL else 0):
            for j in range(i):
                out[j] = (out[j] - step[i] * u[j] - step[j] * u[i]) / (ratios[i] * ratios[j])
            out += i
        cdef Py_ssize_t m = self.outputs
        cdef double *context = features + self.starts[LEVELS]
        out = features + self.starts[POLICY]
        for i in range(m):
            for j in range(self.steering):
                out[j] = (out[j] - step[i] * context[j] - step[m + j] * u[i]) / (
                    ratios[i] * ratios[m + j]
                )
            out += self.steering
            u[i] /= ratios[i]
        for j in range(self.count(LEVELS)):
            context[j] /= ratios[m + j]

    cdef void move(self, double *coefficients, const double *step,
                   const double *ratios) noexcept nogil:
        """The same function, but for a constant, in terms of (u - step) / ratios.

        The stiff direction must have been turned, so that nothing lies across it.
        """
        cdef Py_ssize_t i, j, n = self.curved
        cdef double *slopes = coefficients
        cdef double *axes = coefficients + self.starts[AXES]
        cdef double *cubes = coefficients + self.starts[CUBES]
        cdef double *pairs = coefficients + self.starts[PAIRS]
        cdef double bend, cube, along, total = 0
        for i in range(n):
            bend = self.axis_curvature(coefficients, i)
            cube = cubes[i] if self.count(CUBES) else 0
            slopes[i] += step[i] * (bend + 0.5 * step[i] * cube)
            bend = (bend + step[i] * cube) * ratios[i] * ratios[i]
            total += bend
            if n > 1:
                axes[i] = bend
            if self.count(CUBES):
                cubes[i] *= ratios[i] * ratios[i] * ratios[i]
        if n:
            coefficients[self.starts[BOWL]] = total / n
        for i in range(self.count(AXES)):
            axes[i] -= total / n
        if self.direction == NULL:
            for i in range(1, n):
                for j in range(i):
                    slopes[i] += pairs[j] * step[j]
                    slopes[j] += pairs[j] * step[i]
                    pairs[j] *= ratios[i] * ratios[j]
                pairs += i
        elif coefficients[self.starts[ALONG]]:
            along = coefficients[self.starts[ALONG]] * vec.dot(self.direction, step, n)
            vec.add_scaled(slopes, along, self.direction, n)
            for i in range(n):
                self.direction[i] *= ratios[i]
            total = vec.dot(self.direction, self.direction, n)
            coefficients[self.starts[ALONG]] *= total
            scale(self.direction, 1 / sqrt(total), n)
        cdef Py_ssize_t m = self.outputs
        cdef double *levels = coefficients + self.starts[LEVELS]
        pairs = coefficients + self.starts[POLICY]
        for i in range(m):
            for j in range(self.steering):
                slopes[i] += pairs[j] * step[m + j]
                levels[j] += pairs[j] * step[i]
                pairs[j] *= ratios[i] * ratios[m + j]
            pairs += self.steering
            slopes[i] *= ratios[i]
        for j in range(self.count(LEVELS)):
            levels[j] *= ratios[m + j]

    cdef void write_part(self, double *part, const double *coefficients,
                         const double *is_chosen) noexcept nogil:
        """What the coefficients would lose if the chosen curved axes had no effect."""
        cdef Py_ssize_t i, j, at, n = self.curved
        clear(part, self.size)
        for i in range(n):
            at = self.starts[PAIRS] + i * (i - 1) // 2
            for j in range(i if self.direction == NULL else 0):
                part[at + j] = coefficients[at + j] if is_chosen[i] or is_chosen[j] else 0
            if not is_chosen[i]:
                continue
            part[i], at = coefficients[i], self.starts[POLICY] + i * self.steering
            memcpy(part + at, coefficients + at, self.steering * sizeof(double))
            part[self.starts[AXES] + i if n > 1 else self.starts[BOWL]] = self.axis_curvature(
                coefficients, i
            )
            if self.count(CUBES):
                part[self.starts[CUBES] + i] = coefficients[self.starts[CUBES] + i]

    cdef void turn(self, double *coefficients) noexcept nogil:
        """Make the stiff direction the leading eigenvector of its own terms: equation (2)."""
        cdef Py_ssize_t n = self.curved
        if self.direction == NULL:
            return
        cdef double *along = coefficients + self.starts[ALONG]
        cdef double *across = along + 1
        vec.add_scaled(across, -vec.dot(across, self.direction, n), self.direction, n)
        cdef double squared = vec.dot(across, across, n)
        along[0] = 0.5 * (along[0] + sqrt(along[0] * along[0] + 4 * squared))
        cdef double length = sqrt(along[0] * along[0] + squared)
        if length > 0:
            scale(self.direction, along[0] / length, n)
            vec.add_scaled(self.direction, 1 / length, across, n)
        clear(across, n)

    cdef void write_curvature(self, double *matrix, const double *coefficients) noexcept nogil:
        """The Hessian at the origin among the curved coordinates, for terms that have all pairs."""
        cdef Py_ssize_t i, j, n = self.curved
        cdef const double *pairs = coefficients + self.starts[PAIRS]
        for i in range(n):
            matrix[i * n + i] = self.axis_curvature(coefficients, i)
            for j in range(i):
                matrix[i * n + j] = matrix[j * n + i] = pairs[j]
            pairs += i

    cdef double mean_curvature(self, const double *coefficients) noexcept nogil:
        """The mean of the Hessian's eigenvalues, without the stiff direction."""
        if not self.curved:
            return 0
        return coefficients[self.starts[BOWL]] + (
            vec.sum(coefficients + self.starts[AXES], self.count(AXES)) / self.curved
        )

    cdef void copy(self, double *out, const double *coefficients, int group) noexcept nogil:
        cdef Py_ssize_t first = self.starts[group]
        memcpy(out + first, coefficients + first, self.count(group) * sizeof(double))

    cdef void seek_direction(self, const double *rows, const double *losses, Py_ssize_t count,
                             Py_ssize_t stride, double *centered, double *weights,
                             double *along) noexcept nogil:
        """Power iteration for the direction along which a step raises the loss most.

        Offsets and losses are taken less their running means, so that the centre's path drops out.
        The last three arguments are scratch, for the rows and for a value each.
        """
        cdef Py_ssize_t i, n = self.curved
        cdef double *image = self.image
        cdef double *row
        cdef double length, gain, level = losses[0], spread = 0
        memcpy(image, rows, n * sizeof(double))
        for i in range(count):
            row, gain = centered + i * stride, max(1.0 / (i + 1), 0.1)
            vec.combine(row, 1, rows + i * stride, -1, image, n)
            vec.add_scaled(image, gain, row, n)
            along[i] = vec.dot(row, row, n) + 1e-140
            weights[i] = (losses[i] - level) / along[i] if along[i] > 1e-100 else 0
            level += gain * (losses[i] - level)
            spread += fabs(weights[i]) / count
        for i in range(count):
            weights[i] = clamp(weights[i] / spread, -2, 2) / along[i]
        for _ in range(POWER_STEPS):
            vec.multiply(along, centered, stride, NULL, count, self.direction, n)
            for i in range(count):
                along[i] *= weights[i]
            clear(image, n)
            vec.add_rows(image, 1, along, centered, stride, NULL, count, n)
            length = sqrt(vec.dot(image, image, n))
            if not 0 < length < 1e300:
                return
            # Keeping the old direction makes the largest eigenvalue win over the most negative.
            vec.add_scaled(self.direction, 0.9 / length, image, n)
            scale(self.direction, 1 / sqrt(vec.dot(self.direction, self.direction, n)), n)


@cython.final
cdef class Information(Stateful):
    def __init__(self, Py_ssize_t size):
        self.size, self.stride = size, padded(size + RESPONSES)
        self.gram = self.keep_doubles("gram", self.stride * self.stride)
        self.means = self.keep_doubles("means", self.stride)
        self.keep_double("level_precision", &self.level_precision)

    cdef void reset(self) noexcept nogil:
        clear(self.gram, self.stride * self.stride)
        clear(self.means, self.stride)
        self.level_precision = 0

    cdef void copy(self, Information other) noexcept nogil:
        memcpy(self.gram, other.gram, self.stride * self.stride * sizeof(double))
        memcpy(self.means, other.means, self.stride * sizeof(double))
        self.level_precision = other.level_precision

    cdef void difference(self, double *out, const double *row, double variance,
                         double drift) noexcept nogil:
        """Write the row's scaled difference from the running means, and update them.

        `drift` is the variance of the level's step. The caller adds `out` to the Gram matrix.
        """
        cdef Py_ssize_t i
        cdef double *means = self.means
        cdef double known = self.level_precision / (1 + drift * self.level_precision), gap
        cdef double gain = 1 / (1 + known * variance), weight = sqrt(known * gain)
        for i in range(self.stride):
            gap = row[i] - means[i]
            out[i] = weight * gap
            means[i] += gain * gap
        self.level_precision = known + 1 / variance

    cdef void forget(self, Py_ssize_t first_terms, double share, double *work) noexcept nogil:
        """Lose a share of what is known of the first terms, given the others: equation (8)."""
        memcpy(work, self.gram, padded(first_terms) * self.stride * sizeof(double))
        factor(work, first_terms, self.stride, self.stride)
        add_gram(self.gram, -share, work, first_terms, self.stride, self.stride)
        self.level_precision *= 1 - share

    cdef void fix(self, Py_ssize_t first, const double *coefficients) noexcept nogil:
        """Take the terms from `first` on as known, and subtract them from the responses."""
        cdef Py_ssize_t i, n = self.size - first
        cdef double *row
        for i in range(first):
            row = self.gram + i * self.stride
            row[self.size + BULK] -= vec.dot(row + first, coefficients + first, n)
            row[self.size + CLEAN] -= vec.dot(row + first, coefficients + first, n)
            clear(row + first, n)
        clear(self.gram + first * self.stride, n * self.stride)
        self.means[self.size + BULK] -= vec.dot(self.means + first, coefficients + first, n)
        self.means[self.size + CLEAN] -= vec.dot(self.means + first, coefficients + first, n)
        clear(self.means + first, n)

    cdef void drop(self, Py_ssize_t term) noexcept nogil:
        """Make this term zero in every row."""
        cdef Py_ssize_t i
        for i in range(self.stride):
            self.gram[i * self.stride + term] = self.gram[term * self.stride + i] = 0
        self.means[term] = 0

    cdef void shift(self, const double *changes) noexcept nogil:
        """Change the losses, so that the coefficients that fit them change by this much."""
        cdef Py_ssize_t i, j, p = self.size, n = self.stride
        cdef double total
        for i in range(p if self.level_precision else 0):
            total = vec.dot(self.gram + i * n + i, changes + i, p - i)
            for j in range(i):
                total += self.gram[j * n + i] * changes[j]
            self.gram[i * n + p + BULK] += total
            self.gram[i * n + p + CLEAN] += total
        total = vec.dot(self.means, changes, p)
        self.means[p + BULK] += total
        self.means[p + CLEAN] += total

    cdef void move(self, Terms terms, const double *step, const double *ratios,
                   double *work) noexcept nogil:
        """Rewrite everything in terms of (u - step) / ratios. `work` has room for two rows."""
        cdef Py_ssize_t i, j, n = self.stride
        cdef double *gram = self.gram
        if not self.level_precision:
            return
        for i in range(n):
            for j in range(i):
                gram[i * n + j] = gram[j * n + i]
        for i in range(self.size + RESPONSES):
            terms.move_features(gram + i * n, step, ratios)
        for i in range(n):
            for j in range(i):
                gram[i * n + j], gram[j * n + i] = gram[j * n + i], gram[i * n + j]
        for i in range(self.size + RESPONSES):
            terms.move_features(gram + i * n, step, ratios)
        terms.move_features(self.means, step, ratios)
        for i in range(terms.dim):
            work[i] = -step[i] / ratios[i]
        terms.write(work + n, work)
        vec.add_scaled(self.means, 1, work + n, terms.starts[ALONG])


@cython.final
cdef class Posterior(Stateful):
    def __init__(self, Py_ssize_t size):
        self.size, self.stride = size, padded(size + RESPONSES)
        self.prior_mean, self.prior_sd = self.scratch(self.stride), self.scratch(self.stride)
        self.mean, self.work = self.scratch(self.stride), self.scratch(self.stride)
        self.spare = self.scratch(self.stride)
        self.root = self.scratch(self.stride * self.stride)
        self.triangle = self.scratch(self.stride * self.stride)

    cdef double solve(self, Information data, double bulk, double excess, double clean,
                      double noise) noexcept nogil:
        """Find the mean, for this blend of the responses.

        Returns the log of the Bayes factor against coefficients that equal the prior's mean.
        """
        cdef Py_ssize_t i, j, p = self.size, n = self.stride
        cdef double *U = self.triangle
        cdef double *sizes = self.work
        cdef const double *row
        cdef double evidence = 0, product = 1
        # The system is solved in units of the prior's standard deviations.
        for i in range(p):
            sizes[i] = self.prior_sd[i] / noise
            row = data.gram + i * n
            self.mean[i] = bulk * row[p + BULK] + excess * row[p + EXCESS] + clean * row[p + CLEAN]
        for i in range(p):
            row = data.gram + i * n
            self.mean[i] -= vec.dot(row + i, self.prior_mean + i, p - i)
            if self.prior_mean[i]:
                vec.add_scaled(self.mean + i + 1, -self.prior_mean[i], row + i + 1, p - i - 1)
            clear(U + i * n, n)
            for j in range(i, p):
                U[i * n + j] = sizes[i] * row[j] * sizes[j]
            U[i * n + i] += 1 + RIDGE * U[i * n + i]
            U[i * n + p] = sizes[i] * self.mean[i] / noise
        clear(U + p * n, (n - p) * n)
        factor(U, p, p + 1, n)
        for i in range(p):
            if not U[i * n + i]:  # lost to rounding, so the prior stands
                U[i * n + i] = 1
            self.mean[i] = U[i * n + p]
            evidence += 0.5 * self.mean[i] * self.mean[i]
            product *= U[i * n + i]
            if product > 1e100 or i == p - 1:
                evidence, product = evidence - log(product), 1
        vec.solve_upper(self.mean, U, n, p)
        for i in range(p):
            self.mean[i] = self.prior_mean[i] + self.prior_sd[i] * self.mean[i]
        return evidence

    cdef void keep_positive(self, Py_ssize_t first, Py_ssize_t count,
                            const double *prices) noexcept nogil:
        """Move the mean to the mode at which these coefficients are not negative.

        The factor's last block is the precision of the terms from `first` on, so coordinate descent
        works on those alone. The earlier terms then follow.
        """
        cdef Py_ssize_t i, j, p = self.size, n = self.stride
        cdef const double *U = self.triangle
        cdef double *steps = self.work
        cdef double *residuals = self.spare
        cdef double product, square, step, moved = 1
        clear(steps, p)
        clear(residuals, p)
        for _ in range(SWEEPS):
            if moved < SETTLED:
                break
            moved = 0
            for j in range(first, p):
                product, square = prices[j] * self.prior_sd[j], 0
                for i in range(first, j + 1):
                    product += U[i * n + j] * residuals[i]
                    square += U[i * n + j] * U[i * n + j]
                step = -product / square
                if j < first + count:
                    step = max(step, -self.mean[j] / self.prior_sd[j] - steps[j])
                for i in range(first, j + 1):
                    residuals[i] += step * U[i * n + j]
                steps[j], moved = steps[j] + step, moved + step * step * square
        vec.solve_upper(residuals, U, n, p)
        for j in range(p):
            self.mean[j] += self.prior_sd[j] * residuals[j]
        for j in range(first, first + count):
            self.mean[j] = max(self.mean[j], 0.0)

    cdef void find_root(self) noexcept nogil:
        """It is lower triangular."""
        cdef Py_ssize_t i, n = self.stride
        clear(self.root, n * n)
        for i in range(self.size):
            self.root[i * n + i] = self.prior_sd[i]
        solve_lower(self.root, self.triangle, self.size, self.size, n, True)

    cdef double variance(self, const double *features) noexcept nogil:
        """Of the prediction for these features. Leaves root @ features in `work`."""
        vec.multiply(self.work, self.root, self.stride, NULL, self.size, features, self.size)
        return vec.dot(self.work, self.work, self.size)

    cdef void write_variances(self, double *variances) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef const double *row
        clear(variances, self.size)
        for i in range(self.size):
            row = self.root + i * self.stride
            for j in range(i + 1):
                variances[j] += row[j] * row[j]

    cdef void write_leverages(self, double *leverages, const double *rows, Py_ssize_t count,
                              double noise, double *work) noexcept nogil:
        """Of at most `stride` differenced rows. `work` has room for a square matrix."""
        cdef Py_ssize_t i, j, n = self.stride
        cdef double size
        cdef double *column
        clear(work, n * n)
        for i in range(self.size):
            size = self.prior_sd[i] / noise
            for j in range(count):
                work[i * n + j] = size * rows[j * n + i]
        solve_lower(work, self.triangle, self.size, count, n, False)
        clear(leverages, count)
        for i in range(self.size):
            column = work + i * n
            for j in range(count):
                leverages[j] += column[j] * column[j]
