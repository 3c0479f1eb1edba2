"""`Optimizer`, playing only values that the parameters allow, and learning from those."""

cimport cython
from libc.math cimport exp, fabs, log
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from bcofast._arrays cimport address, copy_vector, new_vector, read_vector
from bcofast._kernels cimport vec
from bcofast._rng cimport Uniforms
from bcofast.learners._sentry cimport PROBE
from bcofast.learners.base cimport IDLE, IN_CALL, Status, read_loss
from bcofast.learners.optimizer cimport POINT, PURPOSE, Optimizer
from bcofast.tuning._grid cimport Grid

import copy
import math
import os
import numpy as np

from bcofast._checks import generator
from bcofast.sets import Simplex
from bcofast.tuning._domain import Product
from bcofast.tuning.parameters import Integer

# A coordinate this near a bound, as a share of the range, is on it.
cdef double ON_BOUND = 1e-13
cdef double EAGERNESS = float(os.environ.get("EAGER", 1))
cdef double BOLD = float(os.environ.get("BOLD", 1))


@cython.final
cdef class GridOptimizer(Optimizer):
    """Its action, which the memo also ends with, is the positions: numbers first, then choices."""

    cdef Grid grid
    cdef Uniforms uniforms
    cdef Py_ssize_t numbers, size, positions_start
    cdef double *start
    cdef int64_t *is_log
    cdef int64_t *is_integer
    cdef int64_t *choice_sizes
    # A stepped value is (origin + position * step) / divisor, which is exact for decimals.
    cdef double *origins
    cdef double *steps
    cdef double *divisors
    cdef double *highs
    cdef double *coordinates
    cdef double *target
    cdef double *rival
    cdef double *rival_point

    cdef list names, choices
    cdef dict template
    cdef bint has_containers

    def __init__(self, space, start, rng=None):
        random, ranges = generator(rng), list(space.ranges.values())
        self.grid, self.uniforms = space.grid, Uniforms(random)
        self.keep_part("uniforms", self.uniforms)
        self.names, self.template = [*space.ranges, *space.choices], dict(space.parameters)
        self.choices = [choice.values for choice in space.choices.values()]
        values = sum(self.choices, list(space.parameters.values()))
        self.has_containers = any([isinstance(value, (list, dict)) for value in values])
        self.numbers, self.size = len(ranges), len(self.names)
        self.is_log = self.hold_ints(space.is_log)
        self.is_integer = self.hold_ints([isinstance(each, Integer) for each in ranges])
        self.choice_sizes = self.hold_ints([len(values) for values in self.choices])
        lines = np.reshape([whole_line(each) for each in ranges], (-1, 3))
        self.origins, self.steps = self.hold(lines[:, 0]), self.hold(lines[:, 1])
        self.divisors, self.highs = self.hold(lines[:, 2]), self.hold([r.high for r in ranges])

        domain = Product([space.region, *[Simplex(len(values)) for values in self.choices]])
        self.start = self.constant(read_vector(start, self.size, "the start"))
        self.coordinates, self.target = self.scratch(domain.dim), self.scratch(self.size)
        self.rival, self.rival_point = self.scratch(self.size), self.scratch(domain.dim)
        x0, self.dim = new_vector(domain.dim), domain.dim
        self.locate(self.start, <double *>address(x0))
        self.positions_start = self.set_up(domain, x0, space.region.affine_dim, random)
        self.build(dict(domain=domain), self.positions_start + self.size)

    cdef inline double value(self, Py_ssize_t j, double position) noexcept nogil:
        return min((self.origins[j] + position * self.steps[j]) / self.divisors[j], self.highs[j])

    cdef void locate(self, const double *positions, double *x) noexcept nogil:
        """The coordinates of these positions."""
        cdef Py_ssize_t j
        memset(x, 0, self.dim * sizeof(double))
        for j in range(self.numbers):
            x[j] = log(self.value(j, positions[j])) if self.is_log[j] else positions[j]
        x += self.numbers
        for j in range(self.size - self.numbers):
            x[<Py_ssize_t>positions[self.numbers + j]] = 1
            x += self.choice_sizes[j]

    cdef int settle(self, const double *x, double *positions, bint at_random) except -1 nogil:
        """The allowed positions nearest to the coordinates x. Choices may be drawn instead."""
        cdef Py_ssize_t j
        cdef double near
        for j in range(self.numbers):
            near = ON_BOUND * (self.ub[j] - self.lb[j])
            if not self.lb[j] + near < x[j] < self.ub[j] - near:
                self.target[j] = self.grid.ub[j] if x[j] > self.lb[j] + near else self.grid.lb[j]
            elif self.is_log[j]:
                self.target[j] = (exp(x[j]) * self.divisors[j] - self.origins[j]) / self.steps[j]
            else:
                self.target[j] = x[j]
        if not self.grid.round(self.target, positions):
            memcpy(positions, self.start, self.numbers * sizeof(double))
        x += self.numbers
        for j in range(self.size - self.numbers):
            positions[self.numbers + j] = (
                draw_index(x, self.choice_sizes[j], self.uniforms.draw()) if at_random
                else largest_index(x, self.choice_sizes[j])
            )
            x += self.choice_sizes[j]
        return 0

    cdef void to_point(self, const double *positions, double *point) noexcept nogil:
        self.locate(positions, self.coordinates)
        self.map.invert(self.coordinates, point, self.work)

    cdef void remember(self, const double *positions, double *memo) noexcept nogil:
        """Make these positions the ask's point."""
        cdef double *point = memo + POINT
        vec.add_scaled(point + self.local_dim, -1, point, self.local_dim)
        self.to_point(positions, point)
        vec.add_scaled(point + self.local_dim, 1, point, self.local_dim)
        memcpy(memo + self.positions_start, positions, self.size * sizeof(double))

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        cdef bint at_home = self.is_due_home()
        Optimizer.propose(self, context, self.coordinates, memo)
        if at_home:
            memcpy(action, self.start, self.size * sizeof(double))
        else:
            self.settle(self.coordinates, action, True)
            if memo[PURPOSE] == PROBE:
                self.try_neighbour(action, memo + POINT)
        self.remember(action, memo)
        return 0

    cdef void try_neighbour(self, double *positions, const double *point) noexcept nogil:
        """Probes smaller than a step would never leave it, so one variable may round the far way.

        It does so as often as the model finds plausible that this is better.
        """
        cdef Py_ssize_t i, j, first = <Py_ssize_t>(self.uniforms.draw() * self.numbers)
        cdef double gap
        for i in range(self.numbers):
            j = (first + i) % self.numbers
            gap = self.target[j] - positions[j]
            if not self.grid.discrete[j] or self.uniforms.draw() > EAGERNESS * fabs(gap):
                continue
            memcpy(self.rival, positions, self.size * sizeof(double))
            if self.grid.move(self.target, j, positions[j] + (1 if gap > 0 else -1), self.rival):
                self.to_point(self.rival, self.rival_point)
                self.to_point(positions, self.step)
                if self.may_beat(self.rival_point, self.step, BOLD * logistic(self.uniforms.draw())):
                    memcpy(positions, self.rival, self.size * sizeof(double))
                elif not self.scales.slope:
                    continue
            if self.scales.slope:
                return

    cdef dict named(self, const double *positions):
        cdef dict params = self.template.copy()
        cdef Py_ssize_t j
        for j in range(self.numbers):
            if self.is_integer[j]:
                params[self.names[j]] = <int64_t>self.value(j, positions[j])
            else:
                params[self.names[j]] = self.value(j, positions[j])
        for j in range(self.numbers, self.size):
            params[self.names[j]] = self.choices[j - self.numbers][<Py_ssize_t>positions[j]]
        return copy.deepcopy(params) if self.has_containers else params

    def params(self, positions):
        positions = read_vector(positions, self.size, "positions")
        return self.named(<double *>address(positions))

    def ask_params(self):
        positions = self.ask()
        return self.named(<double *>address(positions))

    def recommend_params(self):
        positions = copy_vector(self.start, self.size)
        cdef Status before = <Status>self.acquire(IN_CALL)
        try:
            if self.rounds > self.failed:
                self.guess(self.coordinates)
                self.settle(self.coordinates, <double *>address(positions), False)
        finally:
            self.status = before
        return self.named(<double *>address(positions))

    def open_params(self):
        cdef Status before = <Status>self.acquire(IN_CALL)
        try:
            asks = self.tickets.snapshot()
        finally:
            self.status = before
        positions = asks["memos"][:, self.positions_start:]
        return list(zip(asks["numbers"].tolist(), map(self.params, positions)))

    def positions(self, ticket):
        cdef Status before = <Status>self.acquire(IN_CALL)
        try:
            return copy_vector(
                self.tickets.memo(self.tickets.find(ticket)) + self.positions_start, self.size
            )
        finally:
            self.status = before

    def tell_played(self, ticket, double loss, positions):
        """`positions`, unless None, replace the ask's own."""
        cdef double *memo
        if positions is not None and (positions != self.positions(ticket)).any():
            self.acquire(IN_CALL)
            try:
                memo = self.tickets.memo(self.tickets.find(ticket))
                self.remember(<double *>address(positions), memo)
                memo[PURPOSE] = PROBE
            finally:
                self.status = IDLE
        self.close_ask(&loss, ticket)


def checked_loss(loss):
    return read_loss(loss)


def whole_line(parameter):
    """(origin, step, divisor) as whole numbers, unless a float would not hold those."""
    origin, step = parameter._line
    divisor = math.lcm(origin.denominator, step.denominator)
    if divisor * max(1, abs(origin), abs(parameter.high)) > 2**52:
        divisor = 1
    return float(origin * divisor), float(step * divisor), float(divisor)


cdef inline double logistic(double uniform) noexcept nogil:
    """A draw with a variance of about 1."""
    return 0.55 * log(uniform / (1 - uniform))


cdef Py_ssize_t largest_index(const double *shares, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, best = 0
    for i in range(n):
        if shares[i] > shares[best]:
            best = i
    return best


cdef Py_ssize_t draw_index(const double *shares, Py_ssize_t n, double uniform) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        uniform -= shares[i]
        if uniform < 0:
            return i
    return largest_index(shares, n)
