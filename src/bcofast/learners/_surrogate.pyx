"""A quadratic model of the loss about a movable origin, learnt by a Kalman filter."""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from bcofast.core.kernels cimport vec

# The prior. Its bowl has its floor this many of the set's standard deviations away, on each axis.
cdef double FLOOR_DISTANCE = 1.2

# The doubts about the curvatures, as shares of the bowl's.
cdef double SHARED_DOUBT = 0.8
cdef double AXIS_DOUBT = 0.67
cdef double PAIR_DOUBT = 1.2  # spread over the d pairs of an axis

# The loss is not quite quadratic, so a move that changes the slope also blurs the model. These are
# shares of the squared change.
cdef double SLOPE_BLUR = 0.7, CURVATURE_BLUR = 0.3  # times the squared misfit
cdef double PAIRS_BLUR = 0.09  # for the forms that lack H's pairs

# The largest dimensions for the FULL and AXES forms.
cdef enum:
    FULL_DIMENSIONS = 16
    AXES_DIMENSIONS = 128


@cython.final
cdef class Surrogate(Stateful):
    def __init__(self, Py_ssize_t dim, Py_ssize_t curved, double spread):
        self.dim, self.curved, self.spread, self.size = dim, curved, spread, SLOPES + dim
        self.form = FULL if dim <= FULL_DIMENSIONS else AXES if dim <= AXES_DIMENSIONS else ROUND
        if self.form != ROUND:
            self.size += dim * (dim + 1) // 2 if self.form == FULL else dim
        self.dense = SLOPES if self.form == ROUND else self.size
        self.stride = (self.dense + 3) // 4 * 4
        self.keep_double("coarseness", &self.coarseness)
        self.terms = self.keep_doubles("terms", self.size)
        self.covariance = self.keep_doubles("covariance", self.dense * self.stride)
        self.variances = self.keep_doubles("variances", self.size)
        self.ceilings = self.keep_doubles("ceilings", self.size)
        self.features, self.gain = self.scratch(self.size + 4), self.scratch(self.size + 4)
        self.work = self.scratch(self.size + 4)

    cdef void reset(self, double scale, double bend) noexcept nogil:
        """The prior: a bowl whose slope is about `scale` long, with its floor within the set.

        `bend` multiplies the doubts about its curvatures.
        """
        cdef Py_ssize_t i, d = self.dim
        cdef double size, slope = scale / sqrt(d)
        cdef double curvature = slope / (FLOOR_DISTANCE * self.spread)
        memset(self.terms, 0, self.size * sizeof(double))
        memset(self.covariance, 0, self.dense * self.stride * sizeof(double))
        self.terms[ROUNDNESS] = curvature
        for i in range(self.size):
            if i == LEVEL:
                size = scale * self.spread * sqrt(d) * 2
            elif i == ROUNDNESS:
                size = SHARED_DOUBT * bend * curvature
            elif i < SLOPES + d:
                size = slope
            elif i < SLOPES + 2 * d:
                size = AXIS_DOUBT * bend * curvature
            else:
                size = PAIR_DOUBT * bend * curvature / sqrt(d)
            self.variance(i)[0] = self.ceilings[i] = size * size

    cdef void find_features(self, const double *u) noexcept nogil:
        cdef Py_ssize_t i, j, d = self.dim
        cdef double *out = self.features + SLOPES
        self.features[LEVEL], self.features[ROUNDNESS] = 1, 0.5 * vec.dot(u, u, self.curved)
        for i in range(d):
            out[i] = u[i]
        if self.form != ROUND:
            for i in range(self.curved):
                out[d + i] = 0.5 * u[i] * u[i]
        if self.form == FULL:
            out += 2 * d
            for i in range(1, d):
                for j in range(min(i, self.curved)):
                    out[j] = u[i] * u[j]
                out += i

    cdef double rise(self, const double *u) noexcept nogil:
        """How far the model strays from its level on the way to u. `weigh` may follow."""
        self.find_features(u)
        cdef double linear = vec.dot(self.terms + SLOPES, u, self.dim)
        cdef double curved = vec.dot(self.terms + 1, self.features + 1, self.size - 1) - linear
        return sqrt(linear * linear + curved * curved)

    cdef Forecast forecast(self, const double *u) noexcept nogil:
        self.find_features(u)
        return self.weigh()

    cdef Forecast compare(self, const double *u, const double *v) noexcept nogil:
        """The loss at u less that at v."""
        self.find_features(v)
        memcpy(self.work, self.features, self.size * sizeof(double))
        self.find_features(u)
        vec.add_scaled(self.features, -1, self.work, self.size)
        return self.weigh()

    cdef Forecast weigh(self) noexcept nogil:
        cdef Py_ssize_t i
        vec.multiply(self.gain, self.covariance, self.stride, NULL, self.dense, self.features,
                     self.stride)
        for i in range(self.dense, self.size):
            self.gain[i] = self.variances[i] * self.features[i]
        return Forecast(
            vec.dot(self.terms, self.features, self.size),
            max(vec.dot(self.gain, self.features, self.size), 0.0),
        )

    cdef Forecast curvature_along(self, Py_ssize_t axis, const double *direction) noexcept nogil:
        """Along a unit `direction` in the FULL form, and otherwise along a coordinate `axis`."""
        cdef Py_ssize_t own = SLOPES + self.dim + axis
        cdef Forecast along = Forecast(self.terms[ROUNDNESS], self.variance(ROUNDNESS)[0])
        if self.form != FULL and axis >= self.curved:
            return Forecast(0, 0)
        if self.form == AXES:
            along.mean += self.terms[own]
            along.doubt += self.variance(own)[0]
            along.doubt += 2 * self.covariance[own * self.stride + ROUNDNESS]
        if self.form != FULL:
            return along
        self.find_features(direction)
        self.features[LEVEL] = 0
        memset(self.features + SLOPES, 0, self.dim * sizeof(double))
        cdef Forecast half = self.weigh()
        return Forecast(2 * half.mean, 4 * half.doubt)

    cdef void correct(self, double residual, double variance) noexcept nogil:
        """Learn from the latest forecast's residual, whose variance includes the doubt."""
        cdef Py_ssize_t i
        cdef double *root = self.work
        vec.add_scaled(self.terms, residual / variance, self.gain, self.size)
        # Scaling both factors alike keeps the covariance exactly symmetric.
        vec.combine(root, 1 / sqrt(variance), self.gain, 0, self.gain, self.size)
        for i in range(self.dense):
            vec.add_scaled(self.covariance + i * self.stride, -root[i], root, self.dense)
        for i in range(self.dense, self.size):
            self.variances[i] -= root[i] * root[i]

    cdef void carry(self, double *terms, const double *step) noexcept nogil:
        """Rewrite terms about a new origin. `features` are those of the step to it."""
        cdef Py_ssize_t i, j, d = self.dim
        cdef double *slopes = terms + SLOPES
        cdef double *pairs = slopes + 2 * d
        cdef double total
        terms[LEVEL] = vec.dot(terms, self.features, self.size)
        vec.add_scaled(slopes, terms[ROUNDNESS], step, self.curved)
        if self.form != ROUND:
            for i in range(self.curved):
                slopes[i] += slopes[d + i] * step[i]
        if self.form == FULL:
            for i in range(1, d):
                total = 0
                for j in range(min(i, self.curved)):
                    total += pairs[j] * step[j]
                    slopes[j] += pairs[j] * step[i]
                slopes[i] += total
                pairs += i

    cdef void shift(self, const double *step) noexcept nogil:
        """Move the origin, without changing what is believed."""
        cdef Py_ssize_t i, j, changed = SLOPES + self.dim, n = self.stride
        cdef double *P = self.covariance
        cdef Forecast there = self.forecast(step)
        self.carry(self.terms, step)
        if self.form == ROUND:
            P[0], P[1], P[n] = there.doubt, self.gain[ROUNDNESS], self.gain[ROUNDNESS]
            for i in range(self.curved):
                self.variances[SLOPES + i] += P[n + 1] * step[i] * step[i]
            return
        # Carry the rows, turn the changed columns into rows, carry those, and mirror them.
        for i in range(self.size):
            self.carry(P + i * n, step)
        for i in range(changed):
            for j in range(i + 1, self.size):
                P[i * n + j], P[j * n + i] = P[j * n + i], P[i * n + j]
            self.carry(P + i * n, step)
        for i in range(changed):
            for j in range(i + 1, self.size):
                P[j * n + i] = P[i * n + j]

    cdef void forget(self, Py_ssize_t first, Py_ssize_t end, double share) noexcept nogil:
        """Grow these terms' covariance by a share of itself, which keeps its shape."""
        cdef Py_ssize_t i, j
        cdef double *growing = self.work
        cdef double *row
        for i in range(first, end):
            growing[i] = self.variance(i)[0] < self.ceilings[i]
        for i in range(first, end):
            if i >= self.dense:
                self.variances[i] *= 1 + share * growing[i]
            elif growing[i]:
                row = self.covariance + i * self.stride
                for j in range(first, min(end, self.dense)):
                    row[j] *= 1 + share * growing[j]

    cdef void loosen(self, Py_ssize_t first, Py_ssize_t end, double extra) noexcept nogil:
        """Add to each of these terms' variances."""
        cdef Py_ssize_t i
        for i in range(first, end):
            self.variance(i)[0] = max(self.variance(i)[0], 0.0) + extra

    cdef void blur(self, double change, double misfit) noexcept nogil:
        """Allow for a move of the origin, which changed the slopes by this squared length."""
        cdef Py_ssize_t d = self.dim, pairs = min(SLOPES + 2 * d, self.size)
        cdef double unmodelled = 0 if self.form == FULL else PAIRS_BLUR
        cdef double curvature = CURVATURE_BLUR * misfit * misfit * change / (self.spread**2 * d)
        self.loosen(SLOPES, SLOPES + d, (SLOPE_BLUR * misfit * misfit + unmodelled) * change / d)
        self.loosen(ROUNDNESS, ROUNDNESS + 1, curvature)
        self.loosen(SLOPES + d, pairs, curvature)
        self.loosen(pairs, self.size, curvature / d)

    cdef void write_curvature(self, double *matrix) noexcept nogil:
        """H, in the FULL form."""
        cdef Py_ssize_t i, j, d = self.dim
        cdef double *pairs = self.terms + SLOPES + 2 * d
        for i in range(d):
            matrix[i * d + i] = (self.terms[ROUNDNESS] + self.terms[SLOPES + d + i]) * (
                i < self.curved
            )
            for j in range(i):
                matrix[i * d + j] = matrix[j * d + i] = pairs[j]
            pairs += i
