"""A distribution over weights as a Gaussian, matched to each update's mean and covariance.

An update depends on the weights only through their score. So it is made on a grid of scores, and
lifted back as a rank-one change.
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy

from bcofast._kernels cimport vec
from bcofast._linalg cimport add_outer
from bcofast.pseudo1d._belief cimport Belief
from bcofast.pseudo1d._reach cimport Interval, Reach, new_reach
from bcofast.pseudo1d.base cimport Ask

import numpy as np

cdef enum:
    GRID = 32
cdef double TAILS = 3.5  # the grid's reach, in standard deviations
cdef double LEAST_KEPT = 0.25  # of the score's variance, by one update


@cython.final
cdef class Gaussian(Belief):
    cdef Reach reach
    cdef double *center
    cdef double *covariance
    cdef double *moved
    cdef double *nearest

    # Along the latest context: covariance @ pulled, the score's moments, and the grid's own.
    cdef double *gain
    cdef double score, variance, grid_mean, grid_variance

    def __init__(self, domain):
        chart = domain.rounded()
        Belief.__init__(self, chart, GRID)
        self.reach = new_reach(domain)
        self.keep_part("reach", self.reach)
        self.center = self.keep_doubles("center", self.dim)
        self.covariance = self.keep_doubles("covariance", self.dim * self.dim)
        variance = chart.domain._spread**2
        np.fill_diagonal(self.kept["covariance"].reshape(self.dim, self.dim), variance)
        self.gain, self.moved = self.scratch(self.dim), self.scratch(self.dim)
        self.nearest = self.scratch(self.dim)

    cdef int prepare(self, Ask *ask, Interval *span) except -1 nogil:
        self.find_moments(ask.context)
        span[0] = self.likely_scores()
        self.reach.narrow(span, ask.context, ask.length)
        self.lay_grid(span[0])
        return 0

    cdef int look(self, const double *context, Interval span) except -1 nogil:
        self.find_moments(context)
        self.lay_grid(span)
        return 0

    cdef void find_moments(self, const double *context) noexcept nogil:
        self.score = self.pull(context) + vec.dot(self.center, self.pulled, self.dim)
        vec.multiply(self.gain, self.covariance, self.dim, NULL, self.dim, self.pulled, self.dim)
        self.variance = max(vec.dot(self.gain, self.pulled, self.dim), 0.0)

    cdef Interval likely_scores(self) noexcept nogil:
        cdef double radius = TAILS * sqrt(self.variance)
        return Interval(self.score - radius, self.score + radius)

    cdef void lay_grid(self, Interval span) noexcept nogil:
        cdef double step = max(span.high - span.low, 0.0) / GRID, first = span.low + step / 2
        cdef double precision = 1 / self.variance if self.variance > 1e-300 else 0
        cdef double nearest = min(max(self.score, span.low), span.high) - self.score, gap
        cdef int i
        for i in range(GRID):
            self.line.scores[i] = first + i * step
            gap = self.line.scores[i] - self.score
            self.line.logs[i] = 0.5 * precision * min(nearest * nearest - gap * gap, 0.0)
        self.line.refresh()
        self.grid_mean = self.line.mean()
        self.grid_variance = self.line_variance(self.grid_mean)

    cdef double line_variance(self, double mean) noexcept nogil:
        cdef double[GRID] squares
        cdef int i
        for i in range(GRID):
            squares[i] = (self.line.scores[i] - mean) * (self.line.scores[i] - mean)
        return vec.dot(squares, self.line.masses, GRID) / self.line.total

    cdef int absorb(self) except -1 nogil:
        if not self.variance > 1e-300:
            return 0
        cdef double mean = self.line.mean()
        cdef double growth = (self.line_variance(mean) - self.grid_variance) / self.variance
        vec.combine(self.moved, 1, self.center, (mean - self.grid_mean) / self.variance, self.gain,
                    self.dim)
        self.bring_inside()
        memcpy(self.center, self.nearest, self.dim * sizeof(double))
        add_outer(self.covariance, self.dim, max(growth, LEAST_KEPT - 1) / self.variance, self.gain,
                  self.dim)
        return 0

    cdef int bring_inside(self) except -1 nogil:
        """Set `nearest` to a point of the set near `moved`, as the covariance measures distance.

        A plain projection would undo progress along the directions that are already well known.
        """
        cdef double *normal = self.pulled
        self.projector.project(self.moved, self.nearest)
        vec.combine(normal, 1, self.moved, -1, self.nearest, self.dim)
        cdef double excess = vec.dot(normal, normal, self.dim), spread
        if excess < 1e-24:
            return 0
        vec.multiply(self.nearest, self.covariance, self.dim, NULL, self.dim, normal, self.dim)
        spread = vec.dot(self.nearest, normal, self.dim)
        if spread > 0:
            vec.add_scaled(self.moved, -excess / spread, self.nearest, self.dim)
        return self.projector.project(self.moved, self.nearest)

    cdef int mean(self, double *weights) except -1 nogil:
        self.map.apply(self.center, weights)
        return 0
