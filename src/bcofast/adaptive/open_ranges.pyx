"""Open ranges: ends that move out only on evidence, and a doubling search for the loss's scale."""

cimport cython
from libc.math cimport INFINITY, copysign, fabs, isnan, log

from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp

import numpy as np

cdef double UNPROVEN = 16  # how many times as far as evidence has led the centre may go
cdef double GROWTH = 2.5  # of the search's distance, in each step
cdef double FAR = 3  # e-folds from the start, at which the pull towards it is whole
cdef double FURTHEST = 1e30
# In standard errors: a slope that leads further, and a step's loss that ends or rewards the search.
cdef double CLEAR_SLOPE = 3.5, CLEAR_RISE = 2.5, CLEAR_FALL = 4


@cython.final
cdef class OpenRanges(Stateful):
    def __init__(self, frame, Warp warp not None, LossModel model not None):
        is_open = frame.is_open[:, None] & np.isinf(np.c_[frame.lb, frame.ub])
        self.dim, self.count, self.warp, self.start = warp.dim, is_open.sum(), warp, model.start
        self.hints, self.is_open = self.hold(frame.hints), self.hold(is_open)
        self.travelled = self.keep_doubles("travelled", self.dim)
        self.frontiers = self.keep_doubles("frontiers", 2 * self.dim)
        self.rises = self.keep_doubles("rises", 2 * self.dim)
        self.keep_int("side", &self.side, 0, 2 * max(self.dim, 1) - 1)
        self.keep_double("target", &self.target)

    cdef double grown_width(self, Py_ssize_t axis) noexcept nogil:
        """On a linear axis, a long way needs a width to match."""
        return 0 if self.warp.is_geometric[axis] else tuned.span * self.travelled[axis]

    cdef double times(self, Py_ssize_t axis, double distance, double factor) noexcept nogil:
        """The distance at which the user's coordinate is about `factor` times as far."""
        if self.warp.is_geometric[axis]:
            return distance + log(factor) / tuned.folds
        return factor * max(distance, self.hints[axis])

    cdef double end(self, Py_ssize_t axis, double sign, double more) noexcept nogil:
        """The centre's furthest value, or `more` times that. It is infinite on a closed side."""
        if not self.is_open[2 * axis + (sign > 0)]:
            return sign * INFINITY
        return self.start[axis] + sign * self.times(axis, self.travelled[axis], more * UNPROVEN)

    cdef void vouch_for(self, const double *point) noexcept nogil:
        """The measurements have shown that this point is worth going to."""
        cdef Py_ssize_t i
        for i in range(self.dim if self.count else 0):
            if self.is_open[2 * i + (point[i] > self.start[i])]:
                self.travelled[i] = clamp(fabs(point[i] - self.start[i]), self.travelled[i],
                                          FURTHEST)

    cdef void extend(self, LossModel model, const double *center) noexcept nogil:
        """Move the ends on the axes along which this model clearly falls outwards."""
        cdef Py_ssize_t i
        cdef double distance
        for i in range(self.dim if self.count and model.has_fit() else 0):
            distance = center[i] - self.start[i]
            if self.is_open[2 * i + (distance > 0)] and (
                copysign(1, -distance) * model.filter.slopes[i]
                > max(CLEAR_SLOPE * model.slope_sds[i], model.noise.now.sd)
            ):
                self.travelled[i] = clamp(fabs(distance), self.travelled[i], FURTHEST)

    cdef void add_pull(self, double *slopes, LossModel model, const double *center) noexcept nogil:
        """Where the slope is lost in its error, as on a plateau, lean back towards the start."""
        cdef Py_ssize_t i
        cdef double folds
        for i in range(self.dim):
            if self.warp.is_geometric[i]:
                folds = tuned.folds * (center[i] - self.start[i])
                slopes[i] += tuned.homing * model.slope_sds[i] * clamp(folds / FAR, -1, 1)

    cdef Py_ssize_t choose_step(self, double *value, const double *center, double rounds,
                                double noise) noexcept nogil:
        """The axis of the search's next step, and the value to go to; or -1 if there is none."""
        cdef Py_ssize_t turn, side, axis
        cdef double sign, distance
        cdef double more = clamp(rounds / (UNPROVEN * self.count), BEYOND, UNPROVEN)
        for turn in range(1, 2 * self.dim + 1):
            side = (self.side + turn) % (2 * self.dim)
            axis, sign = side // 2, 1 if side % 2 else -1
            if self.is_open[side] and self.rises[side] < CLEAR_RISE * noise:
                distance = max(self.frontiers[side], sign * (center[axis] - self.start[axis]))
                self.target = min(self.times(axis, distance, GROWTH),
                                  fabs(self.end(axis, sign, more) - self.start[axis]))
                self.side, value[0] = side, self.start[axis] + sign * self.target
                return axis
        return -1

    cdef Py_ssize_t note(self, const double *point, double rise, double noise) noexcept nogil:
        """Learn from a loss that is `rise` above the centre's, which may be unknown (NaN).

        Returns the axis along which a step of the search has clearly paid, or -1.
        """
        cdef Py_ssize_t axis = self.side // 2
        cdef double distance = (point[axis] - self.start[axis]) * (1 if self.side % 2 else -1)
        if not distance > 0.9 * self.target > 0:
            return -1
        self.target = 0
        if not isnan(rise):
            self.frontiers[self.side], self.rises[self.side] = distance, rise
        if not rise < -CLEAR_FALL * noise:
            return -1
        self.travelled[axis] = clamp(distance, self.travelled[axis], FURTHEST)
        return axis
