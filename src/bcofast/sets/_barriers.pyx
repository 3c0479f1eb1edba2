"""Logarithmic barriers. Only a polytope's needs Newton's method."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from bcofast.core.kernels cimport vec
from bcofast.core.linalg cimport factor_cholesky
from bcofast.sets._maps cimport AffineMap

import numpy as np

# These keep x where its distance from the boundary still has digits. No schedule gets near them.
cdef double STEEPEST = 1e10, LEAST_SLACK = 1e-6
cdef double SETTLED = 1e-8  # Newton's decrement at the end
cdef double SUMMED = 1e-12  # the error left in a simplex's sum, before it is divided out
cdef double STALE = 0.1  # how far x may move, in Φ's norm, before Φ'' is factored again

cdef enum:
    NEWTON_STEPS = 500


cdef class Barrier(Stateful):
    cdef void probe(self, double *u, double radius, double *point) noexcept nogil:
        pass

    cdef void move(self, double a, const double *gradient) noexcept nogil:
        pass

    cdef void locate(self, double *point) noexcept nogil:
        pass


@cython.final
cdef class BallBarrier(Barrier):
    """-ln(1 - |x|²). With g = Φ' and q² = 1 + |g|², x is g / (1 + q).

    The curvature is q(1 + q) along g, and 1 + q across it.
    """

    cdef double *slope
    cdef double q

    def __init__(self, Py_ssize_t dim):
        self.size, self.parameter, self.slope, self.q = dim, 1, self.keep_doubles("slope", dim), 1
        self.keep_double("q", &self.q)

    cdef void probe(self, double *u, double radius, double *point) noexcept nogil:
        cdef double root = sqrt(self.q), across = sqrt(1 + self.q)
        cdef double along = vec.dot(self.slope, u, self.size) / ((1 + root) * (1 + self.q))
        cdef double shrink = radius / across
        vec.combine(point, shrink, u, 1 / (1 + self.q) - shrink * along / root, self.slope,
                    self.size)
        cdef Py_ssize_t i
        for i in range(self.size):
            u[i] = across * (u[i] + along * self.slope[i])

    cdef void move(self, double a, const double *gradient) noexcept nogil:
        cdef Py_ssize_t i
        vec.add_scaled(self.slope, a, gradient, self.size)
        self.q = sqrt(1 + vec.dot(self.slope, self.slope, self.size))
        if self.q > STEEPEST:
            for i in range(self.size):
                self.slope[i] *= STEEPEST / self.q
            self.q = sqrt(1 + vec.dot(self.slope, self.slope, self.size))

    cdef void locate(self, double *point) noexcept nogil:
        vec.combine(point, 1 / (1 + self.q), self.slope, 0, self.slope, self.size)


@cython.final
cdef class CubeBarrier(Barrier):
    """The ball's barrier on each axis."""

    cdef double *slopes

    def __init__(self, Py_ssize_t dim):
        self.size, self.parameter, self.slopes = dim, dim, self.keep_doubles("slopes", dim)

    cdef void probe(self, double *u, double radius, double *point) noexcept nogil:
        cdef const double *slopes = self.slopes
        cdef double q, stiffness
        cdef Py_ssize_t i, n = self.size
        for i in range(n):
            q = sqrt(1 + slopes[i] * slopes[i])
            stiffness = sqrt(q * (1 + q))
            point[i] = (slopes[i] * stiffness + radius * u[i] * (1 + q)) / (stiffness * (1 + q))
            u[i] *= stiffness

    cdef void move(self, double a, const double *gradient) noexcept nogil:
        cdef double *slopes = self.slopes
        cdef double steepest = STEEPEST
        cdef Py_ssize_t i, n = self.size
        for i in range(n):
            slopes[i] = min(max(slopes[i] + a * gradient[i], -steepest), steepest)

    cdef void locate(self, double *point) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            point[i] = self.slopes[i] / (1 + sqrt(1 + self.slopes[i] * self.slopes[i]))


@cython.final
cdef class SimplexBarrier(Barrier):
    """-Σ ln x, within the hull. There Φ' is -1/x, up to a common shift."""

    cdef double total
    cdef double *shares
    cdef double *inverses

    def __init__(self, Py_ssize_t dim, double total):
        self.size, self.parameter, self.total = dim, dim, total
        self.shares, self.inverses = self.keep_doubles("shares", dim), self.scratch(dim)
        self.kept["shares"][:] = 1.0 / dim

    cdef void probe(self, double *u, double radius, double *point) noexcept nogil:
        # The ellipsoid is x (1 + v) for the unit vectors v that are orthogonal to x.
        cdef const double *x = self.shares
        cdef Py_ssize_t i, n = self.size
        cdef double squared = vec.dot(x, x, n), v
        for _ in range(2):
            vec.add_scaled(u, -vec.dot(x, u, n) / squared, x, n)
        cdef double length = sqrt(vec.dot(u, u, n)), scale = 1 / length if length > 1e-12 else 0
        for i in range(n):
            v = scale * u[i]
            point[i], u[i] = self.total * x[i] * (1 + radius * v), v / x[i]

    cdef void move(self, double a, const double *gradient) noexcept nogil:
        cdef double *x = self.shares
        cdef double *w = self.inverses
        cdef double[2] ends
        cdef Py_ssize_t i, n = self.size
        cdef double total = 1, steepest = STEEPEST
        for i in range(n):
            w[i] = 1 / x[i] - a * gradient[i]
        vec.extremes(ends, w, NULL, n)
        for i in range(n):
            w[i] = min(w[i] - ends[0], steepest)
        # Newton's method for the shift at which the shares sum to 1. The least of 1/x is 1 to n.
        cdef double shift = min(max(ends[0], 1.0), <double>n)
        for _ in range(NEWTON_STEPS):
            for i in range(n):
                x[i] = 1 / (w[i] + shift)
            total = vec.sum(x, n)
            if not fabs(total - 1) > SUMMED:
                break
            shift = max(shift + total * (total - 1) / vec.dot(x, x, n), 1.0)
        total = 1 / total
        for i in range(n):
            x[i] *= total

    cdef void locate(self, double *point) noexcept nogil:
        vec.combine(point, self.total, self.shares, 0, self.shares, self.size)


@cython.final
cdef class RowsBarrier(Barrier):
    """-Σ ln(1 - rows @ x). `factor` is the L with LL' = Φ''(x), so that A is L'⁻¹."""

    cdef Py_ssize_t count
    cdef double *rows
    cdef double *columns
    cdef double *x
    cdef double *slope
    cdef double *factor
    cdef double *inverse_slacks
    cdef double *weights
    cdef double *step

    def __init__(self, rows):
        self.count, self.size = rows.shape
        self.parameter, self.rows, self.columns = self.count, self.hold(rows), self.hold(rows.T)
        self.x = self.keep_doubles("x", self.size)
        self.slope = self.keep_doubles("slope", self.size)
        self.factor = self.keep_doubles("factor", self.size * self.size)
        self.inverse_slacks = self.keep_doubles("inverse_slacks", self.count)
        self.weights, self.step = self.scratch(self.count), self.scratch(self.size)
        np.copyto(self.kept["inverse_slacks"], 1)
        self.refactor()
        self.move(0, self.x)

    cdef void refactor(self) noexcept nogil:
        cdef Py_ssize_t i, k, d = self.size, m = self.count
        cdef double *weights = self.weights
        cdef const double *inverse = self.inverse_slacks
        cdef const double *column
        for i in range(d):
            column = self.columns + i * m
            for k in range(m):
                weights[k] = column[k] * inverse[k] * inverse[k]
            vec.multiply(self.factor + i * d, self.columns, m, NULL, i + 1, weights, m)
        factor_cholesky(self.factor, d, d)

    cdef void solve_transposed(self, double *values) noexcept nogil:
        cdef Py_ssize_t i
        cdef const double *row
        for i in range(self.size - 1, -1, -1):
            row = self.factor + i * self.size
            values[i] = values[i] / row[i] if row[i] else 0
            vec.add_scaled(values, -values[i], row, i)

    cdef double find_step(self) noexcept nogil:
        """Newton's step towards where Φ' is `slope`. Returns its length in Φ's norm."""
        cdef Py_ssize_t i, d = self.size
        cdef double *step = self.step
        cdef const double *row
        vec.multiply(step, self.columns, self.count, NULL, d, self.inverse_slacks, self.count)
        for i in range(d):
            row = self.factor + i * d
            step[i] = (self.slope[i] - step[i] - vec.dot(row, step, i)) / row[i] if row[i] else 0
        cdef double length = sqrt(vec.dot(step, step, d))
        self.solve_transposed(step)
        return length

    cdef double reach(self, const double *point) noexcept nogil:
        """The largest of the rows' values, which it leaves in `weights`."""
        cdef double[2] ends
        memset(self.weights, 0, self.count * sizeof(double))
        vec.add_rows(self.weights, 1, point, self.columns, self.count, NULL, self.size, self.count)
        vec.extremes(ends, self.weights, NULL, self.count)
        return ends[1]

    cdef void probe(self, double *u, double radius, double *point) noexcept nogil:
        cdef Py_ssize_t i, d = self.size
        memcpy(self.step, u, d * sizeof(double))
        self.solve_transposed(self.step)
        vec.combine(point, 1, self.x, radius, self.step, d)
        if not self.reach(point) < 1:  # which takes a factor that has lost its digits
            self.locate(point)
        for i in range(d - 1, -1, -1):
            u[i] = vec.dot(self.factor + i * d, u, i + 1)

    cdef void move(self, double a, const double *gradient) noexcept nogil:
        cdef Py_ssize_t k, d = self.size
        cdef double length, moved = 0
        vec.add_scaled(self.slope, a, gradient, d)
        for _ in range(NEWTON_STEPS):
            length = self.find_step()
            if length < SETTLED:
                break
            for k in range(d):
                self.step[k] = self.x[k] + self.step[k] / (1 + length)
            if not self.reach(self.step) < 1 - LEAST_SLACK:
                break
            memcpy(self.x, self.step, d * sizeof(double))
            for k in range(self.count):
                self.inverse_slacks[k] = 1 / (1 - self.weights[k])
            moved += length
            if moved > STALE:
                self.refactor()
                moved = 0
        if not length < SETTLED:  # what could not be done is forgotten
            vec.multiply(self.slope, self.columns, self.count, NULL, d, self.inverse_slacks,
                         self.count)
        if moved:
            self.refactor()

    cdef void locate(self, double *point) noexcept nogil:
        memcpy(point, self.x, self.size * sizeof(double))


@cython.final
cdef class MappedBarrier(Barrier):
    """The barrier of another set's image under `map`, or under its inverse."""

    cdef Barrier inner
    cdef AffineMap map
    cdef bint inverts
    cdef double *inner_point
    cdef double *work

    def __init__(self, Barrier inner not None, AffineMap map not None, bint inverts=False):
        self.inner, self.map, self.inverts = inner, map, inverts
        self.size, self.parameter = inner.size, inner.parameter
        self.keep_part("inner", inner)
        self.inner_point, self.work = self.scratch(map.dim), self.scratch(map.dim)

    cdef void probe(self, double *u, double radius, double *point) noexcept nogil:
        self.inner.probe(u, radius, self.inner_point)
        self.carry(point)

    cdef void move(self, double a, const double *gradient) noexcept nogil:
        self.inner.move(a, gradient)

    cdef void locate(self, double *point) noexcept nogil:
        self.inner.locate(self.inner_point)
        self.carry(point)

    cdef inline void carry(self, double *point) noexcept nogil:
        if self.inverts:
            self.map.invert(self.inner_point, point, self.work)
        else:
            self.map.apply(self.inner_point, point)
