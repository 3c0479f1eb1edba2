"""`Optimizer`, playing only values that the parameters allow, and learning from those.

The model has a linear term for each value of each choice, since nothing lies between two values.
"""

cimport cython
from libc.math cimport INFINITY, fabs, floor, isnan, log
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from bcofast.adaptive.optimizer cimport Optimizer
from bcofast.adaptive.solving cimport Solver
from bcofast.adaptive.tables cimport MEASURED
from bcofast.adaptive.warping cimport Warp
from bcofast.core.arrays cimport address, copy_vector, new_vector, read_vector
from bcofast.core.kernels cimport vec
from bcofast.core.learner cimport read_loss, read_number
from bcofast.estimation.matrices cimport clear
from bcofast.tuning._codec cimport Codec
from bcofast.tuning._grid cimport Grid

import numpy as np

from bcofast.adaptive.frame import frame_of
from bcofast.adaptive.optimizer import checked_limits
from bcofast.core.state import rebuild
from bcofast.sets import Box


@cython.final
cdef class GridOptimizer(Optimizer):
    """Its action is the positions; see `_space`."""

    cdef readonly Codec codec
    cdef Grid grid
    cdef double *ranges  # the length of each of the model's own axes, in its parameter's coordinate
    cdef double *coordinates
    cdef double *target
    cdef double *neighbour
    # A revision has moved the previous ask into the new space, which uses up the next ask's step.
    cdef public int64_t has_stepped

    def __init__(self, space, start, rng=None, context_size=0, limits=(), seeded=False):
        self.context_size, self.seeded, limits = context_size, seeded, checked_limits(limits)
        self.codec = Codec(space)
        self.grid = Grid(space.program, space.inner_position(space.region))
        self.codec.params(start)  # which checks it
        self.coordinates = self.scratch(self.codec.dim)
        self.target, self.neighbour = self.scratch(len(start)), self.scratch(len(start))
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
        self.warp = Warp(frame, seeded, spacings)
        sizes = np.array([len(choice.values) for choice in space.choices.values()], int)
        rivals = self.warp.dim + np.cumsum(sizes) - sizes + start[self.codec.numbers:]
        self.set_up(space.region, frame, start, np.repeat(rivals, sizes), limits, rng)
        if np.isfinite(space.max_steps).any():
            self.max_steps = self.hold(space.max_steps)
        self.is_discrete = space.program.discrete.any() or bool(space.choices)
        self.begin()
        self.keep_int("has_stepped", &self.has_stepped, 0, 1)
        ends = copy_vector(self.codec.first, len(start)), copy_vector(self.codec.last, len(start))
        self.build(dict(domain=Box(*ends), limits=limits),
                   self.store.action_size + 1 + self.seeded)

    cdef bint is_allowed(self, const double *action) noexcept nogil:
        return self.codec.allows(action)

    cdef void locate(self, const double *action, double *point) noexcept nogil:
        self.codec.locate(action, self.coordinates)
        self.warp.to_model(self.coordinates, point)
        memcpy(point + self.curved, self.coordinates + self.codec.numbers,
               (self.size - self.curved) * sizeof(double))

    cdef int realise(self, Solver solver, const double *point, double *action) except -1 nogil:
        """Round the numbers so that the constraints hold."""
        cdef const double *indicators = point + self.curved
        cdef Py_ssize_t j, value
        solver.to_set(point, self.coordinates)
        self.codec.read_numbers(self.coordinates, self.target)
        if not self.grid.round(self.target, action):
            memcpy(action, self.best, self.codec.size * sizeof(double))
        for j in range(self.codec.numbers, self.codec.size):
            action[j] = 0
            for value in range(self.codec.choice_sizes[j]):
                if indicators[value]:
                    action[j] = value
            indicators += self.codec.choice_sizes[j]
        return 0

    cdef void leave(self, const double *best, double *action, Py_ssize_t axis,
                    double sign) noexcept nogil:
        """Rounding can undo a probe's step, so the parameter is moved to a neighbouring value."""
        cdef Py_ssize_t j = self.variables[axis] if self.region.has_own_axes else (
            self.axis_probes % self.codec.numbers
        )
        if not self.grid.discrete[j] or action[j] != best[j]:
            return
        for _ in range(2):
            memcpy(self.neighbour, action, self.codec.size * sizeof(double))
            if self.grid.move(self.target, j, action[j] + sign, self.neighbour):
                memcpy(action, self.neighbour, self.codec.numbers * sizeof(double))
                return
            sign = -sign

    cdef double shorten(self, double *action) noexcept nogil:
        cdef Py_ssize_t j, n = self.codec.numbers
        cdef const double *previous = self.pacing.previous
        cdef double below, above, value
        if self.has_stepped:
            memcpy(action, previous, n * sizeof(double))
            return 1e-9  # a step on the way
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
        cdef double share = self.pacing.shorten(action, n,
                                                self.is_box and not self.planner.half_spaces)
        if share < 1 and not self.grid.round_within(action, self.pacing.lowest,
                                                    self.pacing.highest):
            memcpy(action, previous, n * sizeof(double))
        return share if share == 1 or vec.squared_distance(action, previous, n) else 0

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

    cdef void reset(self, double *action, bint takes_choices) noexcept nogil:
        cdef Py_ssize_t j, first = self.curved
        Optimizer.reset(self, action, takes_choices)
        for j in range(self.codec.numbers, self.codec.size if takes_choices else 0):
            if not self.significance.is_needed[first + <Py_ssize_t>action[j]]:
                action[j] = self.control.start[j]
            first += self.codec.choice_sizes[j]

    cdef bint is_feasible(self, const double *action) noexcept nogil:
        return self.grid.holds(action, False)

    cdef const double *context_address(self, object row) except? NULL:
        """`row` is from `Columns.encode`, or is None."""
        if row is None:
            return NULL
        if len(row) != self.context_size:
            raise ValueError("the context does not fit this learner")
        return <double *>address(row)

    def ask_params(self, row=None):
        positions = new_vector(self.codec.size)
        self.open_ask(self.context_address(row), <double *>address(positions))
        self.has_stepped = False
        return self.codec.named(<double *>address(positions))

    def recommend_positions(self, row=None):
        positions = new_vector(self.codec.size)
        self.acquire()
        try:
            self.catch_up()
            self.guess_for(self.context_address(row), <double *>address(positions))
        finally:
            self.release()
        return positions.clip(*self.domain._bounds)

    def recommend_params(self, row=None):
        return self.codec.params(self.recommend_positions(row))

    def widened(self, space, start, blank, changed):
        """A learner for contexts as long as `blank`, rebuilt from this one's stable part.

        In the `changed` columns, its observations and open asks have the values of `blank`.
        """
        state, end = self._state(), self.store.action_size
        for table, name, first in (
            (state["observations"], "actions", 0), (state["tickets"], "memos", 0),
            *[(table, "rows", MEASURED + self.measured_size)
              for table in (state["journal"], state["past"], state["confirmation"]["table"])],
        ):
            added = [first + end] * (len(blank) - self.context_size)
            table[name] = np.insert(table[name], added, 0, axis=1)
            table[name][:, first + self.codec.size + changed] = blank[changed]
        return self.successor(state, space, start, len(blank), self.settings["limits"])

    def successor(self, dict state, space, start, context_size, limits):
        """A learner with these settings, rebuilt from the stable part of `state`."""
        seed = self.sphere.words.ravel()  # which is saved, and is read without changing it
        settings = dict(space=space, start=start, rng=seed, context_size=context_size,
                        limits=limits, seeded=self.seeded)
        learner = rebuild(GridOptimizer, settings, state | {"revision": None})
        learner.has_stepped = self.has_stepped
        return learner

    @property
    def has_rows(self):
        """Whether it holds any round, open ask or past measurement."""
        return bool(self.rounds or self.tickets.open_count or self.past.count)

    def close_unlearnt(self, ticket, double loss):
        """Count an open ask as a round, but learn nothing from it."""
        self.cancel(ticket)
        self.rounds += 1
        self.failed += isnan(loss)

    def open_params(self):
        self.acquire()
        try:
            asks = self.tickets.snapshot()
        finally:
            self.release()
        positions = asks["memos"][:, :self.codec.size]
        return list(zip(asks["numbers"].tolist(), map(self.codec.params, positions)))

    def positions(self, ticket):
        """Those of an open ask."""
        self.acquire()
        try:
            return copy_vector(self.tickets.memo(self.tickets.find(ticket)), self.codec.size)
        finally:
            self.release()

    def seed_for(self, ticket):
        """That of an open ask, or None if there are no seeds."""
        self.acquire()
        try:
            entry = self.tickets.find(ticket)
            return self.seed_of(self.tickets.memo(entry)) if self.seeded else None
        finally:
            self.release()

    def tell_played(self, ticket, double loss, positions, measured=None):
        """`positions`, unless None, replace the ask's own. `measured` is a list of floats."""
        if positions is not None:
            positions = read_vector(positions, self.codec.size, "positions")
        self.close_played(loss, measured, positions, ticket)


def checked_number(value, name):
    return read_number(value, name)


def checked_loss(loss):
    return read_loss(loss)
