"""`Optimizer`, playing only values that the parameters allow, and learning from those.

The model has a linear term for each value of each choice, since nothing lies between two values.
"""

from libc.math cimport INFINITY, NAN, fabs, floor, log
from libc.string cimport memcpy

from bcofast.adaptive.curves cimport Curves
from bcofast.adaptive.solving cimport Solver
from bcofast.adaptive.warping cimport Warp
from bcofast.core.arrays cimport copy_vector
from bcofast.core.kernels cimport vec
from bcofast.estimation.matrices cimport clear
from bcofast.tuning._boundaries cimport Boundaries

import numpy as np

from bcofast.adaptive.frame import frame_of

cdef enum:
    OTHER_VALUES = 8  # of choices, that are tried when a constraint stands in the way of a step
    DOUBLINGS = 12  # of a forced step, while the constraints undo it


cdef class RoundingOptimizer(Optimizer):
    cdef int set_up_rounding(self, object space, object start, object limits, object rng) except -1:
        self.codec = Codec(space)
        self.grid = Grid(space.program, space.inner_position(space.region))
        self.rules = Rules(space, self.codec, self.grid)
        self.codec.params(start)  # which checks it
        self.resting_coordinates = self.scratch(self.codec.numbers)
        self.coordinates = self.scratch(self.codec.dim)
        self.target, self.neighbour = self.scratch(len(start)), self.scratch(len(start))
        self.unsettled = self.scratch(len(start))
        self.codec.locate(self.hold(start), self.coordinates)
        first = copy_vector(self.coordinates, self.codec.numbers)
        frame = frame_of(space.region, first, space.hints(start))
        spacings = 0.0
        if frame.rows is not None:
            ranges = frame.map._to_tree()["scale"]
            variables = np.flatnonzero(ranges)
            self.ranges = self.hold(ranges[variables])
            spacings = np.where(space.is_log, np.nan, space.program.discrete)[variables]
            spacings /= ranges[variables]
        self.warp = Warp(frame, self.seeded, spacings)
        sizes = np.array([len(choice.values) for choice in space.choices.values()], int)
        rivals = self.warp.dim + np.cumsum(sizes) - sizes + start[self.codec.numbers:]
        self.set_up(space.region, frame, start, np.repeat(rivals, sizes), limits, rng)
        if np.isfinite(space.max_steps).any():
            self.max_steps = self.hold(space.max_steps)
            has_start = [each.start is not None for each in space.ranges.values()]
            self.unplaced = self.keep_doubles("unplaced", self.codec.numbers)
            self.kept["unplaced"][:] = np.where(has_start, np.nan, start[:self.codec.numbers])
        self.is_discrete = space.program.discrete.any() or bool(space.choices)
        self.begin()
        self.chosen = self.scratch(self.model.dim)
        if self.codec.conditions.count:
            self.resting = self.model.origin
        self.keep_int("has_stepped", &self.has_stepped, 0, 1)

    cdef bint is_allowed(self, const double *action) noexcept nogil:
        return self.codec.allows(action)

    cdef void locate(self, const double *action, double *point) noexcept nogil:
        self.codec.locate(action, self.coordinates)
        if self.resting != NULL:
            self.rest_coordinates(self.codec.decide(action))
        self.warp.to_model(self.coordinates, point)
        memcpy(point + self.curved, self.coordinates + self.codec.numbers,
               (self.size - self.curved) * sizeof(double))

    cdef void rest_coordinates(self, const int64_t *is_active) noexcept nogil:
        cdef Py_ssize_t j, first = 0, numbers = self.codec.numbers
        self.warp.to_user(self.resting, self.resting_coordinates)
        for j in range(numbers):
            if not is_active[j]:
                self.coordinates[j] = self.resting_coordinates[j]
        for j in range(numbers, self.codec.size):
            if not is_active[j]:
                memcpy(self.coordinates + numbers + first, self.resting + self.curved + first,
                       self.codec.choice_sizes[j] * sizeof(double))
            first += self.codec.choice_sizes[j]

    cdef void prepare_refit(self) noexcept nogil:
        cdef Py_ssize_t row
        if self.resting != NULL:
            self.resting = self.region.center
            for row in range(self.store.count):
                self.locate(self.store.action(row), self.store.point(row))
            self.resting = self.model.origin

    cdef void rest(self, double *action) noexcept nogil:
        """Inactive parameters keep the start's values; or, under step limits, their latest."""
        cdef Py_ssize_t j
        cdef const int64_t *is_active = self.codec.decide(action)
        cdef const double *kept = self.pacing.previous if self.max_steps else self.control.start
        for j in range(self.codec.size if self.codec.conditions.count else 0):
            if not is_active[j]:
                action[j] = kept[j]

    cdef Curves new_curves(self, object frame):
        if self.rules.count:
            return Boundaries(self.limiting, self.rules, frame)
        return Optimizer.new_curves(self, frame)

    cdef bint settle(self, const double *target, double *action) noexcept nogil:
        """Keep the nonlinear constraints too. Returns whether that could be done."""
        if not self.rules.settle(target, action, self.codec.first, self.codec.last):
            return False
        self.rest(action)
        return True

    cdef int realise(self, Solver solver, const double *point, double *action) except -1 nogil:
        """Round the numbers so that the constraints hold."""
        solver.to_set(point, self.coordinates)
        self.codec.read_numbers(self.coordinates, self.target)
        self.codec.read_choices(point + self.curved, self.target)
        if not self.grid.round(self.target, action):
            memcpy(action, self.best, self.codec.numbers * sizeof(double))
        self.codec.read_choices(point + self.curved, action)
        if not self.settle(self.target, action):
            memcpy(action, self.best, self.codec.size * sizeof(double))
        return 0

    cdef void leave(self, const double *best, double *action, Py_ssize_t axis,
                    double sign) noexcept nogil:
        """Rounding can undo a probe's step, so the parameter is moved to a neighbouring value."""
        cdef Py_ssize_t j = self.variables[axis] if self.region.has_own_axes else (
            self.axis_probes % self.codec.numbers
        )
        cdef Py_ssize_t turn
        if not self.grid.discrete[j] or action[j] != best[j] or not self.codec.decide(action)[j]:
            return
        for turn in range(2 * DOUBLINGS if self.rules.is_used[j] else 2):
            memcpy(self.neighbour, action, self.codec.size * sizeof(double))
            if self.grid.move(self.target, j, action[j] + sign, self.neighbour):
                memcpy(self.unsettled, self.neighbour, self.codec.size * sizeof(double))
                if self.settle(self.unsettled, self.neighbour) and self.neighbour[j] != best[j]:
                    memcpy(action, self.neighbour, self.codec.size * sizeof(double))
                    return
            sign *= -2 if turn % 2 else -1

    cdef double shorten(self, double *action) noexcept nogil:
        cdef Py_ssize_t j, n = self.codec.numbers
        cdef const double *previous = self.pacing.previous
        cdef double below, above, value
        if self.has_stepped:
            memcpy(action, previous, (self.codec.size if self.rules.count else n) * sizeof(double))
            return 1e-9  # a step on the way
        self.rest(action)
        cdef const int64_t *is_active = self.codec.decide(previous)
        memcpy(self.pacing.lowest, self.codec.first, self.codec.size * sizeof(double))
        memcpy(self.pacing.highest, self.codec.last, self.codec.size * sizeof(double))
        for j in range(n):
            below = above = self.max_steps[j]
            if self.codec.is_log[j]:
                value = self.codec.value(j, previous[j])
                below, above = value - value / below, value * above - value
            if self.grid.discrete[j]:
                value = self.codec.divisors[j] / self.codec.steps[j] * (1 + 1e-12)
                below, above = floor(below * value), floor(above * value)
            else:  # so that the limit holds, however a user computes the step
                value = 1e-15 * fabs(previous[j])
                below = max(below * (1 - 1e-15) - value, 0.0)
                above = max(above * (1 - 1e-15) - value, 0.0)
            self.pacing.lowest[j] = max(previous[j] - below, self.codec.first[j])
            self.pacing.highest[j] = min(previous[j] + above, self.codec.last[j])
            if is_active[j]:
                self.unplaced[j] = NAN
            if previous[j] == self.unplaced[j]:
                self.pacing.lowest[j] = self.codec.first[j]
                self.pacing.highest[j] = self.codec.last[j]
        # Steps along one line would confound the slopes, and rounding can keep a curved constraint.
        cdef double share = self.pacing.shorten(
            action, n, self.is_box and self.planner.half_spaces <= self.solver.curves.slots
        )
        if share == 1:
            return 1
        memcpy(self.unsettled, action, self.codec.size * sizeof(double))
        if not self.grid.round_within(action, self.pacing.lowest, self.pacing.highest):
            memcpy(action, previous, n * sizeof(double))
        if not self.rules.settle(self.unsettled, action, self.pacing.lowest, self.pacing.highest):
            memcpy(action, previous, self.codec.size * sizeof(double))
        self.rest(action)
        return share if vec.squared_distance(action, previous, n) else 0

    cdef void find_least_steps(self) noexcept nogil:
        cdef Py_ssize_t axis, j
        cdef double step
        for axis in range(self.curved if self.region.has_own_axes else 0):
            j, step = self.variables[axis], 1
            if self.codec.is_log[j]:
                step = log(1 + self.codec.steps[j] / self.codec.divisors[j]
                           / self.codec.value(j, self.best[j]))
            step *= self.warp.derivative(axis, self.region.center[axis])
            self.region.least_steps[axis] = step * self.grid.discrete[j] / self.ranges[axis]

    cdef void pick_categories(self, double *point, double margins) noexcept nogil:
        """Each choice takes its cheapest value, of those that keep the borders and the limits."""
        cdef Py_ssize_t j, i, end, chosen, first = self.curved
        cdef double shortfall, least, most_risk = INFINITY
        cdef bint is_forced
        memcpy(point, self.region.focus, self.size * sizeof(double))
        if first < self.size:
            self.limiting.add_prices(self.slopes, point)
        for j in range(self.codec.numbers, self.codec.size):
            chosen, least, end = -1, INFINITY, first + self.codec.choice_sizes[j]
            if self.failures.count:
                most_risk = max(-margins * self.failures.margin(), self.failures.log_odds(point))
            clear(point + first, end - first)
            for i in range(first, end):
                if chosen < 0 or least > 0 or self.slopes[i] < self.slopes[chosen]:
                    point[i], is_forced = 1, self.slopes[i] == -INFINITY
                    if is_forced or self.failures.log_odds(point) <= most_risk:
                        shortfall = self.limiting.shortfall(point, margins * (not is_forced), True)
                        if shortfall < least or not shortfall:
                            chosen, least = i, shortfall
                    point[i] = 0
            point[max(chosen, first)], first = 1, end

    cdef int solve(self, double margins, bint is_central) except -1 nogil:
        """A value that looks cheapest may tie the numbers down, so others are tried as well."""
        cdef Py_ssize_t j, turn, i, count, first = self.curved, tries = 0
        Optimizer.solve(self, margins, is_central)
        if not self.solver.curves.has_bound or first == self.size:
            return 0
        for i in range(first, self.size):
            if self.slopes[i] == -INFINITY:  # a forced value
                return 0
        cdef double most = self.limiting.shortfall(self.point, margins, False)
        cdef double least = self.cost()
        memcpy(self.chosen, self.point, self.model.dim * sizeof(double))
        if vec.squared_distance(self.point + first, self.region.focus + first, self.size - first):
            memcpy(self.point, self.region.focus, self.size * sizeof(double))
            least = self.try_categories(margins, is_central, least, most)
        for j in range(self.codec.numbers, self.codec.size):
            count = self.codec.choice_sizes[j]
            for turn in range(count if self.rules.is_used[j] else 0):
                i = first + (turn + self.store.total()) % count
                if not self.chosen[i] and tries < OTHER_VALUES:
                    memcpy(self.point, self.chosen, self.size * sizeof(double))
                    clear(self.point + first, count)
                    self.point[i], tries = 1, tries + 1
                    least = self.try_categories(margins, is_central, least, most)
            first += count
        memcpy(self.point, self.chosen, self.size * sizeof(double))
        return 0

    cdef double try_categories(self, double margins, bint is_central, double least,
                               double most_shortfall) except? -1 nogil:
        """Solve for those of `point`. If it costs under `least`, it is chosen."""
        self.solver.solve(self.point, self.slopes, margins, is_central)
        cdef double cost = self.cost()
        if cost < least and self.limiting.shortfall(self.point, margins, False) <= most_shortfall:
            if self.failures.log_odds(self.point) <= max(self.failures.log_odds(self.chosen), 0.0):
                memcpy(self.chosen, self.point, self.size * sizeof(double))
                return cost
        return least

    cdef double cost(self) noexcept nogil:
        """Of the solver's latest step and the categories of `point`, for the present slopes."""
        cdef Py_ssize_t i
        cdef double total = self.solver.curves.cost(self.solver.step, self.slopes)
        for i in range(self.curved, self.size):
            total += self.slopes[i] * self.point[i] / self.model.widths[i]
        return INFINITY if self.solver.curves.is_broken else total

    cdef int guess_for(self, const double *context, double *action) except -1 nogil:
        """A mean of allowed points may break a constraint that is not convex."""
        Optimizer.guess_for(self, context, action)
        memcpy(self.unsettled, action, self.codec.size * sizeof(double))
        if self.is_start(action) or self.rules.holds(action):
            return 0
        if not self.settle(self.unsettled, action):
            memcpy(action, self.best, self.codec.size * sizeof(double))
        return 0

    cdef void reset(self, double *action, bint takes_choices) noexcept nogil:
        cdef Py_ssize_t j, first = self.curved
        Optimizer.reset(self, action, takes_choices)
        for j in range(self.codec.numbers, self.codec.size if takes_choices else 0):
            if not self.significance.is_needed[first + <Py_ssize_t>action[j]]:
                action[j] = self.control.start[j]
            first += self.codec.choice_sizes[j]

    cdef bint is_feasible(self, const double *action) noexcept nogil:
        return self.grid.holds(action, False) and self.rules.holds(action)
