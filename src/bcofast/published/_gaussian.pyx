"""A distribution over weights as a Gaussian, matched to each update's mean and covariance.

An update depends on the weights only through their score. So it is made on a grid of scores, and
lifted back as a rank-one change.
"""

cimport cython
from libc.math cimport sqrt

from bcofast.core.covariance cimport new_covariance
from bcofast.core.estimate cimport Estimate
from bcofast.core.kernels cimport vec
from bcofast.core.pseudo1d_learner cimport Ask
from bcofast.core.reach cimport Interval, Reach, new_reach
from bcofast.published._belief cimport Belief

import numpy as np

cdef enum:
    GRID = 32
cdef double TAILS = 3.5  # the grid's reach, in standard deviations
cdef double LEAST_KEPT = 0.25  # of the score's variance, by one update


@cython.final
cdef class Gaussian(Belief):
    cdef Reach reach
    cdef Estimate estimate
    # Along the latest context: the score's moments, and the grid's own.
    cdef double score, variance, grid_mean, grid_variance

    def __init__(self, domain):
        chart = domain.rounded()
        Belief.__init__(self, chart, GRID)
        covariance = new_covariance(self.dim, chart.domain._spread**2, always_full=True)
        self.estimate = Estimate(chart.domain, np.zeros(self.dim), covariance)
        self.reach = new_reach(domain)
        self.keep_part("estimate", self.estimate)
        self.keep_part("reach", self.reach)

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
        self.score = self.pull(context) + vec.dot(self.estimate.mean, self.pulled, self.dim)
        self.variance = self.estimate.covariance.aim(self.pulled)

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
        self.estimate.plan(self.pulled, mean - self.grid_mean)
        self.estimate.leap()
        self.estimate.covariance.update(self.pulled, max(1 + growth, LEAST_KEPT), 1)
        return 0

    cdef int mean(self, double *weights) except -1 nogil:
        self.map.apply(self.estimate.mean, weights)
        return 0
