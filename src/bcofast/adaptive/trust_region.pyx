"""Where the next points may lie, and the width that gives each axis its scale."""

cimport cython
from libc.math cimport INFINITY, exp, fabs, sqrt
from libc.string cimport memcpy

from bcofast.adaptive.open_ranges cimport BEYOND, BLIND
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp

import numpy as np

cdef double LEAST_WIDTH = 1e-12
cdef double WIDTH_CHANGE = 1.3  # the most in one refit
cdef double MOST_RADII = 3
cdef double CATEGORY_WIDTH = 2, STEP_WIDTH = 4  # in steps from one allowed value to the next
cdef double NEAR = 0.004  # a distance under this share of its scale is no distance at all
cdef double CERTAIN = 5, DOUBT = 3  # standard errors
cdef double NARROW = 0.01  # a width that is allowed at any distance from a bound
cdef double APART = 1e-6  # in first widths


@cython.final
cdef class TrustRegion(Stateful):
    def __init__(self, frame, Warp warp not None, LossModel model not None):
        self.model, self.size, self.curved = model, model.outputs, model.curved
        self.has_own_axes = frame.rows is not None
        self.warp = warp
        self.lowest, self.highest = self.constant(frame.lb), self.constant(frame.ub)
        self.zeros = self.hold(frame.map.forward(np.zeros(frame.map.dim)))
        for i in range(self.curved):
            self.lowest[i] = warp.forward(i, self.lowest[i])
            self.highest[i] = warp.forward(i, self.highest[i])
        self.ranges = OpenRanges(frame, warp, model)
        self.keep_part("ranges", self.ranges)
        self.least_steps = self.keep_doubles("least_steps", self.size)
        self.center = self.keep_doubles("center", self.size)
        self.widths = self.keep_doubles("widths", self.size)
        self.keep_double("radius", &self.radius)
        self.has_effect = self.keep_doubles("has_effect", self.size)
        self.keep_double("zoom", &self.zoom)
        self.zoom, self.focus = 1, self.center
        self.first_widths, self.inside = self.scratch(self.size), self.scratch(self.size)

    cdef void begin(self, const double *start) noexcept nogil:
        memcpy(self.model.start, start, self.size * sizeof(double))
        self.move_to(start)
        memcpy(self.first_widths, self.widths, self.size * sizeof(double))
        self.lend_axes(self.model)

    cdef void lend_axes(self, LossModel model) noexcept nogil:
        """Give a model that has no fit its first origin and widths."""
        memcpy(model.widths, self.widths, self.size * sizeof(double))
        memcpy(model.origin, self.center, self.size * sizeof(double))

    cdef double scale_at(self, Py_ssize_t axis, double value) noexcept nogil:
        """The distance to the nearer bound, or its like on an open range that has none to go by."""
        cdef double start = self.model.start[axis]
        cdef double room = min(start - self.lowest[axis], self.highest[axis] - start)
        if self.ranges.hints[axis] and not self.ranges.hints[axis] / 2 < room < INFINITY:
            if self.warp.is_geometric[axis]:
                return INFINITY
            return self.ranges.hints[axis] / 2 + fabs(value - start)
        return min(value - self.lowest[axis], self.highest[axis] - value)

    cdef void move_to(self, const double *point) noexcept nogil:
        """Start afresh here. A point near one end of a wide range shows the scale."""
        cdef Py_ssize_t i
        cdef double room, value, width
        self.ranges.vouch_for(point)
        memcpy(self.center, point, self.size * sizeof(double))
        for i in range(self.curved, self.size):
            self.widths[i] = CATEGORY_WIDTH
        for i in range(self.curved):
            room = self.scale_at(i, point[i])
            value, width = fabs(point[i] - self.zeros[i]), tuned.span * room
            if room <= max(NEAR * value, LEAST_WIDTH):
                # On a bound, the value's own size is a weaker hint, and zero is none.
                width = sqrt(tuned.span * value) if value > 1e3 * LEAST_WIDTH else 1
            width = min(width, max(1.0, self.ranges.grown_width(i)))
            self.widths[i] = max(self.zoom * width, STEP_WIDTH * self.least_steps[i])
        self.radius = tuned.radius

    cdef void adapt(self) noexcept nogil:
        """A width follows the distance to a bound, unless noise would hide a step of that scale.

        The model's error can pass for noise, and grows with the width. So only the typical noise
        takes a width past its first value, and only as the rounds go by.
        """
        cdef Py_ssize_t i
        cdef double whole = self.model.whole_noise(), typical = self.model.typical_noise()
        cdef double time = self.model.store.total() / (tuned.widening * self.size)
        cdef double growth = exp(min(time * (1 + time), 40.0))
        cdef double widest = 0, doubt
        cdef double width, first, room, resolved, proven, wanted, most, allowed, travel
        cdef double noisiness = self.model.noise.now.sd / (self.model.scales.slope * tuned.radius)
        self.radius = tuned.radius * clamp(sqrt(tuned.loudness * noisiness), 1, MOST_RADII)
        for i in range(self.size):
            widest = max(widest, self.first_widths[i])
        for i in range(self.curved if self.has_own_axes else 0):
            width, room = self.widths[i], self.scale_at(i, self.center[i])
            travel = self.ranges.grown_width(i)
            first, most = self.zoom * max(self.first_widths[i], travel), max(1.0, travel)
            resolved = width * sqrt(tuned.resolution / self.model.rise_along(i, self.radius))
            if fabs(self.model.filter.slopes[i]) > CERTAIN * self.model.slope_sds[i]:
                self.has_effect[i] = True
            # A narrow axis with no clear slope may only have borrowed the others' curvature.
            doubt = 0 if self.has_effect[i] or self.first_widths[i] > NARROW * widest else DOUBT
            proven = width * sqrt(tuned.resolution / self.model.proven_rise(i, self.radius, doubt))
            wanted = max(
                min(resolved * sqrt(whole), max(width, first)),
                min(max(proven * sqrt(typical), self.zoom * min(tuned.span * room, most)),
                    max(width, first * growth)),
            )
            # A start near a bound suggests a wall there, where wide steps would raise the noise.
            allowed = max(first * first * first, NARROW)
            if self.ranges.hints[i]:
                allowed = self.first_widths[i] * (NARROW if self.has_effect[i] else 1)
            wanted = min(wanted, max(1.5 * tuned.span * room, allowed))
            wanted = clamp(wanted, width / WIDTH_CHANGE, width * WIDTH_CHANGE)
            self.widths[i] = max(clamp(wanted, LEAST_WIDTH, most), STEP_WIDTH * self.least_steps[i])

    cdef double room(self, Py_ssize_t axis, double value, double sign) noexcept nogil:
        """A step keeps most of its distance from a bound, as the loss may have a wall there."""
        cdef double distance = self.highest[axis] - value if sign > 0 else value - self.lowest[axis]
        cdef double width = self.first_widths[axis]
        if self.warp.is_geometric[axis]:
            width *= NARROW
        elif self.ranges.hints[axis]:
            width = min(width, self.widths[axis])
        return min(distance, (1 - tuned.keep) * distance + (NEAR * width + self.least_steps[axis]))

    cdef double step_from(self, Py_ssize_t axis, double value, double sign) noexcept nogil:
        """The furthest that one step goes from this value, upwards or downwards."""
        cdef double reach = max(self.radius * self.model.widths[axis], self.least_steps[axis])
        return value + sign * min(self.room(axis, value, sign), reach)

    cdef void bound(self, Planner planner, double radius) noexcept nogil:
        cdef Py_ssize_t i
        cdef double inverse, below, above, reach
        for i in range(self.curved):
            inverse = 1 / self.model.widths[i]
            below = self.room(i, self.focus[i], -1) * inverse
            above = self.room(i, self.focus[i], 1) * inverse
            reach = max(radius, self.least_steps[i] * inverse)
            self.inside[i] = (self.focus[i] - self.model.origin[i]) * inverse
            planner.lower[i] = self.inside[i] - clamp(below, 0, reach)
            planner.upper[i] = self.inside[i] + clamp(above, 0, reach)
        if self.ranges.count:
            self.keep_to_ends(planner, BEYOND)

    cdef void bound_center(self, Planner planner) noexcept nogil:
        """The centre stays near the point about which the model was fitted."""
        cdef Py_ssize_t i
        cdef double reach = tuned.step * self.radius, most
        self.bound(planner, 2 * reach)
        for i in range(self.curved):
            most = max(reach, self.least_steps[i] / self.model.widths[i], fabs(self.inside[i]))
            planner.lower[i] = max(planner.lower[i], -most)
            planner.upper[i] = min(planner.upper[i], most)
        if self.ranges.count:
            self.keep_to_ends(planner, 1)

    cdef void keep_to_ends(self, Planner planner, double more) noexcept nogil:
        """Narrow the bounds to the present ends of the open ranges, or `more` times as far."""
        cdef Py_ssize_t i
        cdef double end
        for i in range(self.curved):
            end = (self.ranges.end(i, -1, more) - self.model.origin[i]) / self.model.widths[i]
            planner.lower[i] = max(planner.lower[i], min(end, self.inside[i]))
            end = (self.ranges.end(i, 1, more) - self.model.origin[i]) / self.model.widths[i]
            planner.upper[i] = min(planner.upper[i], max(end, self.inside[i]))

    cdef void bound_by_set(self, Planner planner) noexcept nogil:
        """For a search of the whole set, which lies within `size` of any of its points."""
        cdef Py_ssize_t i
        cdef double origin, width, most = INFINITY if self.ranges.count else self.size + 1
        self.bound(planner, 0)
        for i in range(self.curved):
            origin, width = self.model.origin[i], self.model.widths[i]
            planner.lower[i] = max(self.lowest[i] - origin, -most) / width
            planner.upper[i] = min(self.highest[i] - origin, most) / width
        if self.ranges.count:
            self.keep_to_ends(planner, BLIND)

    cdef double nudge(self, Py_ssize_t axis, double share) noexcept nogil:
        """A tiny step inwards, which keeps apart open asks that would share a vertex."""
        cdef double step = APART * share * self.first_widths[axis] * self.has_own_axes
        return step if 2 * self.focus[axis] < self.lowest[axis] + self.highest[axis] else -step
