"""Keeps steps within known curved constraints, as sequential quadratic programming does."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from bcofast.core.arrays cimport all_finite
from bcofast.core.kernels cimport vec
from bcofast.estimation.matrices cimport clamp, clear, padded

cdef double RETREAT = 0.7  # the share of what is in reach that is demanded of one step
# A projection aims this share of the excess further, and this many widths, so that it ends inside.
cdef double OVERSHOOT = 0.05, INSIDE = 1e-10
cdef double SHORTER = 0.9  # a share of the step above which the arc is not worth following
cdef double NEAR = 1e-3  # widths

cdef enum:
    MOST_SLOTS = 16
    CUTTING_TURNS = 3
    PROJECTIONS = 3


cdef class Curves(Stateful):
    def __init__(self, Limits limits not None, Py_ssize_t count=0):
        self.limits, self.count, self.curved = limits, count, limits.curved
        self.slots = min(count, MOST_SLOTS)
        if count:
            self.cut, self.excesses = self.keep_ints(None, self.slots), self.scratch(count)
            size = padded(self.curved)
            self.gradient, self.tangent = self.scratch(size), self.scratch(size)
            self.work, self.crossing = self.scratch(size), self.scratch(size)

    cdef void visit(self, const double *point) noexcept nogil:
        pass

    cdef double excess(self, Py_ssize_t k) noexcept nogil:
        return 0

    cdef void write_gradient(self, Py_ssize_t k, const double *point) noexcept nogil:
        pass

    cdef bint is_equality(self, Py_ssize_t k) noexcept nogil:
        return False

    cdef int solve(self, double *step, double *point, const double *slopes, double margins,
                   bint is_central) except -1 nogil:
        cdef Py_ssize_t i, n = self.curved
        cdef const double *inside = self.limits.region.inside
        if not self.count:
            return self.solve_linear(step, point, slopes, margins, is_central)
        self.planner.release(self.limits.count + self.slots)
        clear(self.planner.normals + self.limits.count * n, self.slots * n)
        for i in range(self.slots):
            self.planner.sides[self.limits.count + i] = INFINITY
        self.used, self.has_bound = 0, False
        self.solve_linear(step, point, slopes, margins, is_central)
        for _ in range(CUTTING_TURNS):
            if not self.add_cuts(step, point):
                break
            self.solve_linear(step, point, slopes, margins, is_central)
        if not self.used or not self.is_broken:
            return 0
        memcpy(self.tangent, step, n * sizeof(double))
        self.project(step, point)
        for i in range(n):
            if not self.planner.lower[i] <= inside[i] <= self.planner.upper[i]:  # a forced step
                return 0
            self.crossing[i] = 2 * inside[i] - self.tangent[i]
        # The way back to the boundary costs in proportion to the square of the step. That is
        # the curvature which the linear cuts left out, and it sets the best length of the step.
        cdef double here = self.cost(inside, slopes), ahead = self.cost(self.tangent, slopes)
        cdef double slope = (ahead - self.cost(self.crossing, slopes)) / 2
        cdef double share = -slope / (2 * (self.cost(step, slopes) - here - slope))
        if slope < 0 < share < SHORTER:
            for i in range(n):
                step[i] = inside[i] + share * (
                    self.tangent[i] - inside[i] + share * (step[i] - self.tangent[i])
                )
            self.project(step, point)
        return 0

    cdef int solve_linear(self, double *step, double *point, const double *slopes, double margins,
                          bint is_central) except -1 nogil:
        if self.limits.count:
            self.limits.solve(self.planner, step, point, slopes, margins, is_central)
        else:
            self.planner.solve(step, slopes, self.limits.region.inside, is_central)
        if not all_finite(step, self.curved):
            memcpy(step, self.limits.region.inside, self.curved * sizeof(double))
        return 0

    cdef bint add_cuts(self, const double *step, double *point) noexcept nogil:
        """For each constraint that the step newly breaks, the tangent near where it crosses."""
        cdef Py_ssize_t k, slot, n = self.curved, before = self.used
        cdef const double *inside = self.limits.region.inside
        cdef double first, share
        self.limits.place(point, step)
        self.visit(point)
        self.is_broken = False
        for k in range(self.count):
            self.excesses[k] = self.excess(k)
            self.is_broken |= self.excesses[k] > 0
        self.has_bound |= self.is_broken
        for slot in range(self.used):
            self.excesses[self.cut[slot]] = 0
        for k in range(self.count if self.is_broken else 0):
            if not 0 < self.excesses[k] < INFINITY or self.used == self.slots:
                continue
            self.limits.place(point, inside)
            self.visit(point)
            first = self.excess(k)
            share = 1 if first == -INFINITY else clamp(first / (first - self.excesses[k]), 0, 1)
            share *= first < 0
            vec.combine(self.crossing, share, step, 1 - share, inside, n)
            if share:
                self.limits.place(point, self.crossing)
                self.visit(point)
            self.cut[self.used] = k
            self.linearise(self.used, self.crossing, point, 0)
            self.used += 1
        return self.used > before

    cdef void linearise(self, Py_ssize_t slot, const double *step, const double *point,
                        double overshoot) noexcept nogil:
        """Write a slot's half-space, about the point that was visited last, at this step."""
        cdef Py_ssize_t i, n = self.curved, k = self.cut[slot], at = self.limits.count + slot
        cdef double *normal = self.planner.normals + at * n
        cdef double excess = self.excess(k), least = 0
        self.planner.sides[at] = INFINITY
        clear(normal, n)
        if not fabs(excess) < INFINITY:
            return
        self.write_gradient(k, point)
        for i in range(n):
            self.gradient[i] *= self.limits.loss.widths[i]
        cdef double length = sqrt(vec.dot(self.gradient, self.gradient, n))
        if not 0 < length < INFINITY:
            return
        for i in range(n):
            normal[i] = self.gradient[i] / length
            least += min(normal[i] * self.planner.lower[i], normal[i] * self.planner.upper[i])
        excess /= length
        if not self.is_equality(k):
            excess += overshoot * max(excess, 0.0) + INSIDE
        cdef double here = vec.dot(normal, self.limits.region.inside, n)
        self.planner.sides[at] = max(vec.dot(normal, step, n) - excess,
                                     max(here + RETREAT * (least - here), least))

    cdef int project(self, double *step, double *point) except -1 nogil:
        """Take the step to the boundary by Newton's method, in the metric of the curvature."""
        cdef Py_ssize_t slot, turn, n = self.curved
        cdef double moved = INFINITY
        for turn in range(PROJECTIONS + 1):
            self.limits.place(point, step)
            self.visit(point)
            self.is_broken = False
            for slot in range(self.count):
                self.is_broken |= self.excess(slot) > 0
            if not self.is_broken or turn == PROJECTIONS:
                break
            self.planner.release(self.limits.count + self.slots)
            for slot in range(self.used):
                self.linearise(slot, step, point, OVERSHOOT * (1 + turn))
            self.planner.curvature.apply(self.work, step)
            vec.affine(self.work, 0, -1, self.work, n)
            if self.planner.solve(self.gradient, self.work, self.limits.region.inside, False) or (
                not all_finite(self.gradient, n)
            ):
                return 0
            moved = vec.squared_distance(step, self.gradient, n)
            memcpy(step, self.gradient, n * sizeof(double))
        # Rounding will mend the little that is left, as of an equality.
        self.is_broken &= not 0 < moved < NEAR * NEAR
        return 0

    cdef double cost(self, const double *step, const double *slopes) noexcept nogil:
        """What the planner minimises."""
        self.planner.curvature.apply(self.work, step)
        return vec.dot(slopes, step, self.curved) + vec.dot(self.work, step, self.curved) / 2
