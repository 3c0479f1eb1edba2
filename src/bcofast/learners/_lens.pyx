"""Magnifies the axes along which a valley is too narrow for a model of the whole set."""

cimport cython
from libc.math cimport copysign, exp2, fabs, floor, log2
from libc.string cimport memcpy

from bcofast.learners._surrogate cimport ROUND, ROUNDNESS, SLOPES

import numpy as np

from bcofast.sets import Box, Polytope

cdef double LEAST_WIDTH = 2.0**-30
cdef double FAR = 4  # in standard deviations: more than the whole set has room for
cdef double WIDENING = 4
cdef double LONG_RUN = 6  # in rounds for each dimension, and two more


@cython.final
cdef class Lens(Projector):
    def __init__(self, Projector whole not None, Surrogate model not None, region):
        """`region` is the rounded set of the curved coordinates. Only those are magnified."""
        Projector.__init__(self, model.dim)
        self.whole, self.model, self.narrowest = whole, model, 1
        self.keep_part("whole", whole)
        self.is_tied = self.hold_ints(tied_axes(region))
        self.widths = self.keep_doubles("widths", self.dim)
        self.wanted = self.keep_doubles("wanted", self.dim)
        self.kept["widths"][:] = 1
        self.keep_double("narrowest", &self.narrowest)
        self.keep_int("axes_left", &self.axes_left, 0, model.curved)
        self.keep_int("is_outwards", &self.is_outwards)
        self.keep_double("depth", &self.depth)
        self.keep_double("bottom", &self.bottom)
        self.keep_int("high_run", &self.high_run)
        self.keep_double("least_high", &self.least_high)

    cdef int project(self, const double *y, double *x) except -1 nogil:
        self.whole.project(self.to_set(y, self.query), x)
        self.from_set(x)
        return 0

    cdef void begin_survey(self, double depth) noexcept nogil:
        """It only widens, so it starts well below the widths that the model suggests."""
        cdef Py_ssize_t i
        cdef double *terms = self.model.terms
        cdef double spread = self.model.spread, curvature, rise
        self.depth, self.axes_left, self.is_outwards = depth, self.model.curved, False
        for i in range(self.model.curved):
            curvature = terms[ROUNDNESS]
            if self.model.form != ROUND:
                curvature += terms[SLOPES + self.dim + i]
            rise = spread * (fabs(terms[SLOPES + i]) + 0.5 * spread * fabs(curvature))
            self.wanted[i] = max(
                self.widths[i] * exp2(floor(log2(depth / max(rise, depth)))) / WIDENING, LEAST_WIDTH
            )

    cdef int survey_point(self, double *point, const double *best, double *work) except -1 nogil:
        """One wanted standard deviation from `best`, towards the set's middle and then away."""
        cdef Py_ssize_t i = self.axes_left - 1
        memcpy(work, best, self.dim * sizeof(double))
        cdef double step = copysign(self.model.spread * self.wanted[i] / self.widths[i], best[i])
        work[i] += step if self.is_outwards else -step
        return self.project(work, point)

    cdef void note_rise(self, double rise) noexcept nogil:
        """Outwards a face may stop the step, so there only a clear fall shows room."""
        cdef double *width = self.wanted + self.axes_left - 1
        if rise < (-0.5 * self.depth if self.is_outwards else self.depth):
            width[0] *= WIDENING
            if width[0] < 1:
                return
        elif not self.is_outwards:
            self.is_outwards = True
            return
        else:
            width[0] *= 0.5
        self.axes_left, self.is_outwards = self.axes_left - 1, False

    cdef bint want_room(self, const double *start, const double *point) noexcept nogil:
        """Widen the axes along which the learner has come far. Returns whether there are any."""
        cdef Py_ssize_t i
        cdef bint any_is_far = False, tied_is_far = False
        for i in range(self.model.curved):
            self.wanted[i] = self.widths[i]
            if self.widths[i] < 1 and fabs(point[i] - start[i]) > FAR * self.model.spread:
                self.wanted[i] *= WIDENING
                any_is_far, tied_is_far = True, tied_is_far or self.is_tied[i]
        for i in range(self.model.curved):
            if tied_is_far and self.is_tied[i]:
                self.wanted[i] = WIDENING * self.widths[i]
        return any_is_far

    cdef bint want_overview(self, double loss, double noise) noexcept nogil:
        """Widen all axes, and say so, if a change or the noise has flooded the valley."""
        cdef Py_ssize_t i
        self.least_high = min(self.least_high, loss) if self.high_run else loss
        self.high_run = self.high_run + 1 if loss > self.bottom + self.dim * self.depth else 0
        cdef bint has_risen = self.high_run > LONG_RUN * (self.dim + 2)
        cdef double flood = self.least_high - self.bottom if has_risen else noise
        if flood <= self.depth:
            return False
        # A convex loss rises at least in step with the width.
        cdef double factor = WIDENING * exp2(floor(log2(flood / self.depth)))
        self.depth, self.high_run = factor * self.depth, 0
        for i in range(self.model.curved):
            self.wanted[i] = factor * self.widths[i]
        return True

    cdef void want_whole(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.model.curved):
            self.wanted[i] = 1

    cdef void turn(self, double *point, double *other) noexcept nogil:
        """Take the wanted widths, and rewrite two points for them."""
        cdef Py_ssize_t i
        cdef double tied = 1, width
        for i in range(self.model.curved):
            if self.is_tied[i]:
                tied = min(tied, self.wanted[i])
        self.narrowest = 1
        for i in range(self.model.curved):
            width = min(max(tied if self.is_tied[i] else self.wanted[i], LEAST_WIDTH), 1.0)
            point[i] *= self.widths[i] / width
            other[i] *= self.widths[i] / width
            self.widths[i], self.narrowest = width, min(self.narrowest, width)


def tied_axes(region):
    """Those that share a face with another. With one width for them all, projection stays exact."""
    if not isinstance(region, Polytope):
        return np.full(region.dim, not isinstance(region, Box))
    rows = abs(region._constraints.rows)
    is_used = rows > 1e-12 * rows.max(axis=1, keepdims=True, initial=0)
    return is_used[is_used.sum(axis=1) > 1].any(axis=0)
