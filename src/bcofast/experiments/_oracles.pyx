"""The built-in problems' losses. An oracle serves one run, as it remembers where that is."""

cimport cython
from libc.math cimport sqrt
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

from bcofast.core.arrays cimport address, new_vector, read_vector
from bcofast.core.kernels cimport vec
from bcofast.running._loop cimport Oracle

cdef enum Shape:
    LINEAR
    QUADRATIC
    ABSOLUTE
    ROOT

SHAPES = {"linear": LINEAR, "quadratic": QUADRATIC, "absolute": ABSOLUTE, "root": ROOT}


cdef class NoisyOracle(Oracle):
    cdef Py_ssize_t dim  # of what is played
    cdef bint wants_gradient
    cdef double noise_unit
    cdef uint64_t seed

    cdef int set_up(self, Py_ssize_t dim, tuple noise, bint wants_gradient) except -1:
        deviation, self.seed = noise
        self.dim, self.wants_gradient = dim, wants_gradient
        self.noise_unit = deviation * sqrt(3) / 2.0**16

    cdef inline void report(self, int64_t t, double loss, double best, double *out) noexcept nogil:
        """Add the round's noise: the sum of four uniforms, from SplitMix64's output number t."""
        cdef uint64_t word = self.seed + <uint64_t>t * 0x9E3779B97F4A7C15ULL
        cdef uint64_t lanes = 0x0000FFFF0000FFFFULL
        cdef double noise = 0
        if self.noise_unit:
            word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL
            word = (word ^ word >> 27) * 0x94D049BB133111EBULL
            word ^= word >> 31
            word = (word & lanes) + (word >> 16 & lanes)
            noise = self.noise_unit * (<int>(word + (word >> 32)) - 2 * 0xFFFF)
        out[0], self.best_loss = loss + noise, best + noise

    def evaluate(self, int64_t t, x):
        """The loss, and its gradient if one is wanted."""
        x, out = read_vector(x, self.dim, "x"), new_vector(1 + self.dim * self.wants_gradient)
        self.function(t, <double *>address(x), self.dim, <double *>address(out), <void *>self)
        return float(out[0]), out[1:]


@cython.final
cdef class PointOracle(NoisyOracle):
    """A loss whose parameters move from ends[0] to ends[1] in `period` rounds, and back.

    They are a slope or a target; for ROOT, an axis, an offset along it, and the best share.
    """

    cdef Shape shape
    cdef Py_ssize_t size
    cdef double *ends
    cdef double *now
    cdef double *best
    cdef double best_now
    cdef int64_t steps, period, since, until

    def __init__(self, shape, ends, steps, period, best, noise, wants_gradient):
        self.set_up(len(best), noise, wants_gradient)
        self.shape, self.steps, self.period, self.size = SHAPES[shape], steps, period, ends.shape[1]
        self.ends, self.now, self.best = self.hold(ends), self.scratch(self.size), self.hold(best)
        self.function = point_loss

    cdef void seek(self, int64_t t) noexcept nogil:
        cdef int64_t phase, step
        cdef double share = 0
        self.since, self.until = t, INT64_MAX
        if self.steps:
            phase = t % (2 * self.period)
            step = phase * self.steps // self.period
            self.until = t - phase + ((step + 1) * self.period - 1) // self.steps + 1
            share = <double>min(step, 2 * self.steps - step) / self.steps
        vec.combine(self.now, 1 - share, self.ends, share, self.ends + self.size, self.size)
        self.best_now = self.value(self.best)

    cdef inline double value(self, const double *x) noexcept nogil:
        if self.shape == QUADRATIC:
            return vec.squared_distance(x, self.now, self.dim)
        if self.shape == ABSOLUTE:
            return sqrt(vec.squared_distance(x, self.now, self.dim))
        cdef double along = vec.dot(x, self.now, self.dim)
        if self.shape == LINEAR:
            return along
        return (sqrt(max(along - self.now[self.dim], 0.0)) - sqrt(self.now[self.dim + 1])) ** 2

    cdef void differentiate(self, const double *x, double loss, double *out) noexcept nogil:
        cdef double a = 2, b = -2
        if self.shape == ABSOLUTE:
            a = 1 / loss if loss else 0
            b = -a
        elif self.shape != QUADRATIC:
            a, b = 0, 1
        if self.shape == ROOT:
            b -= sqrt(self.now[self.dim + 1]
                      / max(vec.dot(x, self.now, self.dim) - self.now[self.dim], 1e-16))
        vec.combine(out, a, x, b, self.now, self.dim)


cdef void point_loss(int64_t t, const double *x, int64_t n, double *out, void *data) noexcept nogil:
    if not (<PointOracle>data).since <= t < (<PointOracle>data).until:
        (<PointOracle>data).seek(t)
    cdef double loss = (<PointOracle>data).value(x)
    (<PointOracle>data).report(t, loss, (<PointOracle>data).best_now, out)
    if (<PointOracle>data).wants_gradient:
        (<PointOracle>data).differentiate(x, loss, out + 1)


@cython.final
cdef class ScoreOracle(NoisyOracle):
    """A loss on the score y, with m = y - target: bowl m² + max(over m, -under m) + tilt target y.

    The rows repeat. A learner that `takes_weights` plays w, whose score is context @ w.
    """

    cdef double *contexts
    cdef double *targets
    cdef double *best_scores
    cdef Py_ssize_t count
    cdef bint takes_weights
    cdef double bowl, under, over, tilt

    def __init__(self, contexts, targets, weights, best_scores, noise, takes_weights,
                 wants_gradient):
        self.set_up(contexts.shape[1] if takes_weights else 1, noise, wants_gradient)
        self.contexts, self.targets = self.hold(contexts), self.hold(targets)
        self.best_scores, self.count = self.hold(best_scores), len(targets)
        self.bowl, self.under, self.over, self.tilt = weights
        self.takes_weights, self.function = takes_weights, score_loss

    cdef inline double value(self, double score, double target) noexcept nogil:
        cdef double miss = score - target
        return (
            self.bowl * miss * miss + self.tilt * target * score
            + max(self.over * miss, -self.under * miss)
        )

    cdef inline void play(self, int64_t t, const double *x, double *out) noexcept nogil:
        cdef Py_ssize_t row = <uint64_t>t % <uint64_t>self.count
        cdef const double *context = self.contexts + row * self.dim * self.takes_weights
        cdef double score = vec.dot(x, context, self.dim) if self.takes_weights else x[0]
        cdef double slope, target = self.targets[row]
        self.report(t, self.value(score, target), self.value(self.best_scores[row], target), out)
        if self.wants_gradient:
            slope = 2 * self.bowl * (score - target) + self.tilt * target
            slope += self.over if score > target else -self.under
            vec.combine(out + 1, slope, context, 0, context, self.dim)


cdef void score_loss(int64_t t, const double *x, int64_t n, double *out, void *data) noexcept nogil:
    (<ScoreOracle>data).play(t, x, out)


@cython.final
cdef class TargetOracle(NoisyOracle):
    """The loss |x - target|² + level, against that of the target itself. The rows repeat."""

    cdef double *targets
    cdef double *levels
    cdef Py_ssize_t count

    def __init__(self, targets, levels, noise, wants_gradient):
        self.set_up(targets.shape[1], noise, wants_gradient)
        self.targets, self.levels, self.count = self.hold(targets), self.hold(levels), len(levels)
        self.function = miss_loss

    cdef inline void play(self, int64_t t, const double *x, double *out) noexcept nogil:
        cdef Py_ssize_t row = <uint64_t>t % <uint64_t>self.count
        cdef const double *target = self.targets + row * self.dim
        cdef double level = self.levels[row]
        self.report(t, vec.squared_distance(x, target, self.dim) + level, level, out)
        if self.wants_gradient:
            vec.combine(out + 1, 2, x, -2, target, self.dim)


cdef void miss_loss(int64_t t, const double *x, int64_t n, double *out, void *data) noexcept nogil:
    (<TargetOracle>data).play(t, x, out)
