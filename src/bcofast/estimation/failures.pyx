"""Where measurements fail or points are refused: a few logistic borders, and a background rate."""

cimport cython
from libc.math cimport exp, fabs, isfinite, isnan, log, log1p, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport add_gram, clear, factor, padded

# A border may move, so only about this many failures count, or six for each coordinate.
cdef double MEMORY = 50
# The prior deviation of the log-odds over one radius, for each square root of the rounds.
cdef double SHARPNESS = 5
cdef double CERTAIN = 30  # log-odds
cdef double SETTLED = 0.05  # Newton's decrement

cdef enum:
    WINDOW = 512  # rounds
    MOST_COORDINATES = 256
    NEWTON_STEPS = 12


@cython.final
cdef class Failures(Stateful):
    def __init__(self, Observations observations not None, Py_ssize_t dim):
        """A border depends on the first `dim` coordinates of a point."""
        self.store, self.dim = observations, dim
        self.stride = padded(self.dim + 2)
        self.keep_int("run", &self.run, 0)
        self.keep_int("untried", &self.untried, 0)
        self.keep_int("last_failure", &self.last_failure, 0)
        self.keep_double("seen", &self.seen)
        if self.dim > MOST_COORDINATES:
            return
        self.keep_int("count", &self.count, 0, MOST_BORDERS)
        self.borders = self.keep_doubles("borders", MOST_BORDERS * self.stride)
        self.design = self.scratch(WINDOW * self.stride)
        self.scaled = self.scratch(WINDOW * self.stride)
        self.weights, self.has_failed = self.scratch(WINDOW), self.scratch(WINDOW)
        self.chances, self.targets = self.scratch(MOST_BORDERS * WINDOW), self.scratch(WINDOW)
        self.logits, self.moves = self.scratch(WINDOW), self.scratch(WINDOW)
        self.hessian, self.step = self.scratch(self.stride**2), self.scratch(self.stride)

    cdef void note(self, bint has_failed) noexcept nogil:
        self.run = self.run + 1 if has_failed else 0
        if has_failed:
            self.last_failure = self.store.total()
            self.untried += 1

    cdef bint is_due(self) noexcept nogil:
        """Failures that have struck at random are fitted only when their number has grown."""
        return self.count or self.untried > 0.2 * self.seen

    cdef bint is_recent(self) noexcept nogil:
        return self.last_failure > max(self.store.total() - WINDOW, 0)

    cdef double log_odds(self, const double *point) noexcept nogil:
        """Of failing, at the border that is most likely to cause that."""
        cdef Py_ssize_t k
        cdef double most = -CERTAIN
        for k in range(self.count):
            most = max(most, vec.dot(self.border(k), point, self.dim) + self.border(k)[self.dim])
        return most

    cdef double keep_within(self, const double *point, double first, double margin) noexcept nogil:
        """The nearest to `first` that the point's first coordinate can be, by this margin."""
        cdef Py_ssize_t k
        cdef double *border
        cdef double excess
        for k in range(self.count):
            border = self.border(k)
            excess = border[0] * first + vec.dot(border + 1, point + 1, self.dim - 1)
            excess += border[self.dim] + margin
            if excess > 0 and border[0]:
                first -= excess / border[0]
        return first

    cdef double margin(self) noexcept nogil:
        """The log-odds to keep from a border. Each failure makes the next one rarer."""
        return tuned.margin + tuned.caution * log(1 + self.seen)

    cdef bint is_due_a_test(self) noexcept nogil:
        """Whether nothing has failed for so long that a border may be too cautious."""
        return self.count and self.store.total() - self.last_failure > 6 * (1 + sqrt(self.seen))

    cdef void refit(self, const double *center, const double *widths, double radius) noexcept nogil:
        """Expectation-maximisation. A border stays only while the likelihood needs it."""
        cdef Py_ssize_t i, j, k, d = self.dim, first = max(0, self.store.count - WINDOW)
        cdef double weight = 1, failures = 0, missing = 0, whole, loss
        cdef double *row
        if self.borders == NULL or not self.is_recent():
            self.count = 0
            return
        self.rows = self.store.count - first
        for i in range(self.rows - 1, -1, -1):
            row, loss = self.design + i * self.stride, self.store.losses[first + i]
            for j in range(d):
                row[j] = (self.store.point(first + i)[j] - center[j]) / (radius * widths[j])
            row[d], self.weights[i], self.has_failed[i] = 1, weight, not isfinite(loss)
            if not isfinite(loss):
                failures, missing = failures + weight, missing + weight * isnan(loss)
                weight *= 1 - 1 / max(MEMORY, 6.0 * d)
        if not failures:
            return
        self.ridge = 1 / (SHARPNESS**2 * self.rows)
        for k in range(self.count):
            row = self.border(k)
            row[d] += vec.dot(row, center, d)
            for j in range(d):
                row[j] *= radius * widths[j]
            self.find_chances(k)
        self.likelihood(-1)
        for k in range(self.count):
            self.improve(k, False)
        if self.count < MOST_BORDERS and self.is_due() and (
            self.has_failed[self.rows - 1] and self.survival(self.rows - 1, -1) > 0.25
        ):
            self.untried, self.count = 0, self.count + 1
            clear(self.border(self.count - 1), self.stride)
            self.improve(self.count - 1, True)
            self.likelihood(-1)
            self.improve(self.count - 1, False)
        # NaN often strikes at random, so it needs more evidence than a refusal does.
        cdef double needed = tuned.border_evidence * min(d + 1.0, 0.5 * d + 3.5)
        needed = 0.5 + needed * missing / failures
        whole = self.likelihood(-1)
        for k in range(self.count - 1, -1, -1):
            loss = self.likelihood(k)
            if whole - loss < needed:
                self.count, whole = self.count - 1, loss
                if k < self.count:
                    memcpy(self.border(k), self.border(self.count), self.stride * sizeof(double))
                    self.find_chances(k)
        self.seen = failures
        for k in range(self.count):
            row = self.border(k)
            for j in range(d):
                row[j] /= radius * widths[j]
            row[d] -= vec.dot(row, center, d)

    cdef void find_chances(self, Py_ssize_t border) noexcept nogil:
        """Leaves the border's log-odds in `logits`."""
        cdef Py_ssize_t i
        vec.multiply(self.logits, self.design, self.stride, NULL, self.rows, self.border(border),
                     self.dim + 1)
        for i in range(self.rows):
            self.chances[border * WINDOW + i] = (
                1 / (1 + exp(-min(self.logits[i], CERTAIN))) if self.logits[i] > -CERTAIN else 0
            )

    cdef double survival(self, Py_ssize_t row, Py_ssize_t without) noexcept nogil:
        """The chance that no border, other than `without`, makes this row fail."""
        cdef Py_ssize_t k
        cdef double chance = 1
        for k in range(self.count):
            if k != without:
                chance *= 1 - self.chances[k * WINDOW + row]
        return chance

    cdef double likelihood(self, Py_ssize_t without) noexcept nogil:
        """Its logarithm, after the background rates are fitted."""
        cdef Py_ssize_t i, after
        cdef double[2] rounds = [0, 0], caused
        cdef double *safe = self.moves
        cdef double total = 0, rate
        for i in range(self.rows):
            safe[i] = self.survival(i, without)
            rounds[i and self.has_failed[i - 1] > 0] += self.weights[i]
        self.background[0] = self.background[1] = 0.1
        for _ in range(4):
            caused[0] = caused[1] = 0
            for i in range(self.rows):
                if self.has_failed[i]:
                    after = i and self.has_failed[i - 1] > 0
                    rate = self.background[after]
                    caused[after] += self.weights[i] * rate / (1 - (1 - rate) * safe[i])
            # The rate after a failure differs only as far as long runs show, as in an outage.
            rate = (caused[0] + caused[1] + 0.01) / (rounds[0] + rounds[1] + 1)
            self.background[0] = (caused[0] + 10 * rate) / (rounds[0] + 10)
            self.background[1] = (caused[1] + 10 * rate) / (rounds[1] + 10)
        for after in range(2):
            caused[after] = log1p(-self.background[after])
        for i in range(self.rows):
            after = i and self.has_failed[i - 1] > 0
            if self.has_failed[i]:
                total += self.weights[i] * log(1 - (1 - self.background[after]) * safe[i])
            else:
                total += self.weights[i] * (
                    caused[after] + (safe[i] - 1 if safe[i] > 0.99 else log(safe[i] + 1e-300)))
        return total

    cdef void improve(self, Py_ssize_t border, bint is_new) noexcept nogil:
        """Logistic regression on this border's share of each failure, by Newton's method."""
        cdef Py_ssize_t i, used, n = self.dim + 1, stride = self.stride
        cdef double *w = self.border(border)
        cdef double *chances = self.chances + border * WINDOW
        cdef double *H = self.hessian
        cdef double rate, spread = 0, decrement, share, cost
        for i in range(self.rows):
            self.targets[i] = 0
            if self.has_failed[i] and is_new:
                self.targets[i] = self.survival(i, border)
            elif self.has_failed[i]:
                rate = self.background[i and self.has_failed[i - 1] > 0]
                self.targets[i] = chances[i] / (1 - (1 - rate) * self.survival(i, -1))
        self.find_chances(border)
        cost = self.cost(w, 0)
        for _ in range(NEWTON_STEPS):
            used = 0
            for i in range(self.rows):
                self.moves[i] = self.weights[i] * (self.targets[i] - chances[i])
                spread = self.weights[i] * chances[i] * (1 - chances[i])
                if spread > 1e-6:
                    vec.affine(self.scaled + used * stride, 0, sqrt(spread),
                               self.design + i * stride, n)
                    used += 1
            vec.affine(self.step, 0, -self.ridge, w, n)
            vec.add_rows(self.step, 1, self.moves, self.design, stride, NULL, self.rows, n)
            clear(H, stride * stride)
            add_gram(H, 1, self.scaled, used, n, stride)
            for i in range(n):
                H[i * stride + i] += self.ridge + 1e-12 * H[i * stride + i]
                H[i * stride + n] = self.step[i]
            factor(H, n, n + 1, stride)
            for i in range(n):
                self.step[i] = H[i * stride + n]
            decrement = vec.dot(self.step, self.step, n)
            vec.solve_upper(self.step, H, stride, n)
            vec.multiply(self.moves, self.design, stride, NULL, self.rows, self.step, n)
            share = 1
            while share > 1e-6 and not (spread := self.cost(w, share)) <= cost:
                share /= 4
            if share <= 1e-6:
                break
            vec.add_scaled(w, share, self.step, n)
            self.find_chances(border)
            cost = spread
            if decrement < SETTLED:
                break

    cdef double cost(self, const double *border, double share) noexcept nogil:
        """The penalised cross-entropy after this share of the step."""
        cdef Py_ssize_t i
        cdef double total = 0, logit
        for i in range(self.dim + 1):
            logit = border[i] + share * self.step[i] if share else border[i]
            total += 0.5 * self.ridge * logit * logit
        for i in range(self.rows):
            logit = self.logits[i] + share * self.moves[i] if share else self.logits[i]
            total += self.weights[i] * (max(logit, 0.0) - self.targets[i] * logit)
            if fabs(logit) < 12:
                total += self.weights[i] * log1p(exp(-fabs(logit)))
        return total
