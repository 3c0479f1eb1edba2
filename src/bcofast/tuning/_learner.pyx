"""`Optimizer`, playing only values that the parameters allow, and learning from those.

The model is linear in the choices' coordinates, since nothing lies between two values.
"""

cimport cython
from libc.math cimport INFINITY, isnan, log
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from bcofast.core.arrays cimport address, copy_vector, new_vector, read_vector
from bcofast.core.kernels cimport vec
from bcofast.core.learner cimport read_loss
from bcofast.core.rng cimport Uniforms
from bcofast.learners._sentry cimport CHECK_ANCHOR, CHECK_SCALE, PROBE
from bcofast.learners.optimizer cimport POINT, PURPOSE, Optimizer
from bcofast.tuning._codec cimport Codec
from bcofast.tuning._grid cimport Grid
from bcofast.tuning._visits cimport Visits

from bcofast.core.checks import generator
from bcofast.sets import Simplex
from bcofast.tuning._domain import Product

# Times a logistic draw, this gives how many deviations the model is supposed to err by.
cdef double BOLDNESS = 0.3

cdef enum:
    MOVES_TRIED = 4  # in one round, to find one that is possible
    # After each few failures in a row, a good point is tried again. If it works every time, it is
    # the values that fail, and not the system.
    FAILURES_PER_CHECK = 3
    CHECKS = 3


@cython.final
cdef class GridOptimizer(Optimizer):
    """Its action is the positions, with which the memo also ends."""

    cdef readonly Codec codec
    cdef Grid grid
    cdef Visits visits
    cdef Uniforms uniforms
    cdef Py_ssize_t positions_start, position_bytes
    cdef bint has_reals
    cdef int64_t failures, passed_checks
    cdef double *start
    cdef double *answered  # the latest positions that gave a finite loss
    cdef double *coordinates
    cdef double *target
    cdef double *rival
    cdef double *rival_point

    def __init__(self, space, start, rng=None):
        random, sizes = generator(rng), [len(choice.values) for choice in space.choices.values()]
        self.codec, self.uniforms = Codec(space), Uniforms(random)
        self.grid = Grid(space.program, space.inner_position(space.region))
        is_free = space.program.lb < space.program.ub
        self.visits = Visits(space.program.discrete & is_free, sizes)
        self.has_reals = (is_free & ~space.program.discrete).any()
        self.keep_part("uniforms", self.uniforms)
        self.keep_part("visits", self.visits)
        self.keep_int("failures", &self.failures, 0)
        self.keep_int("passed_checks", &self.passed_checks, 0)
        self.codec.params(start)  # which checks it
        self.start, self.position_bytes = self.constant(start), len(start) * sizeof(double)
        self.answered = self.keep_doubles("answered", len(start))
        memcpy(self.answered, self.start, self.position_bytes)

        domain = Product([space.region, *map(Simplex, sizes)])
        self.coordinates, self.target = self.scratch(domain.dim), self.scratch(len(start))
        self.rival, self.rival_point = self.scratch(len(start)), self.scratch(domain.dim)
        self.codec.locate(self.start, self.coordinates)
        x0 = copy_vector(self.coordinates, domain.dim)
        self.positions_start = self.set_up(domain, x0, space.region, random)
        self.build(dict(domain=domain), self.positions_start + len(start))

    cdef bint is_consistent(self) except -1:
        cdef Py_ssize_t entry
        for entry in range(self.tickets.length):
            if not self.codec.allows(self.tickets.memo(entry) + self.positions_start):
                return False
        return self.codec.allows(self.answered) and Optimizer.is_consistent(self)

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        cdef bint at_home = self.is_due_home()
        Optimizer.propose(self, context, self.coordinates, memo)
        if at_home:
            memcpy(action, self.start, self.position_bytes)
        else:
            if memo[PURPOSE] == CHECK_SCALE and not self.has_reals:
                memo[PURPOSE] = PROBE  # rounding may undo the check's step
            self.settle(action, memo[PURPOSE] == PROBE)
            if memo[PURPOSE] == PROBE and self.visits.move_count:
                self.try_neighbour(action)
        self.visits.note_ask(action)
        self.remember(action, memo)
        return 0

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef int64_t era = self.era
        Optimizer.learn(self, feedback, memo)
        if self.era != era:
            self.visits.forget()
        if feedback[0] < INFINITY:
            self.visits.note_answer(memo + self.positions_start)
            memcpy(self.answered, memo + self.positions_start, self.position_bytes)
            if memo[PURPOSE] == CHECK_ANCHOR:
                self.passed_checks += self.failures >= FAILURES_PER_CHECK
            elif self.passed_checks < CHECKS:
                self.passed_checks = 0
            self.failures = 0
        return 0

    cdef int note_failure(self, const double *memo) except -1:
        """The model never hears of a region that always fails, so it could stay there for ever."""
        cdef double refusal = INFINITY
        if memo[PURPOSE] == CHECK_ANCHOR:
            self.failures = self.passed_checks = 0
        elif self.passed_checks >= CHECKS:
            self.learn(&refusal, memo)
        elif not self.age:  # there is no good point to check, so look for one
            self.learn(&refusal, memo)
            self.sentry.home_loss = -INFINITY  # it may be an outage: have the start audited
        else:
            self.failures += 1
            if self.failures % FAILURES_PER_CHECK == 0 and self.sentry.wanted == PROBE:
                self.sentry.wanted = CHECK_ANCHOR

    cdef bint doubts_center(self) noexcept nogil:
        cdef bint fails = self.failures >= FAILURES_PER_CHECK or 0 < self.passed_checks < CHECKS
        return fails or Optimizer.doubts_center(self)

    cdef int settle(self, double *positions, bint at_random) except -1 nogil:
        """The allowed positions nearest to `coordinates`. Choices may be drawn instead."""
        cdef const double *shares = self.coordinates + self.codec.numbers
        cdef Py_ssize_t j, size
        self.codec.read_numbers(self.coordinates, self.target)
        if not self.grid.round(self.target, positions):
            memcpy(positions, self.answered, self.position_bytes)
        for j in range(self.codec.numbers, self.codec.size):
            size = self.codec.choice_sizes[j]
            if at_random:
                positions[j] = draw_index(shares, size, self.uniforms.draw())
                if self.visits.is_shunned(j, positions[j], self.uniforms.draw()):
                    positions[j] = self.answered[j]
            else:
                positions[j] = largest_index(shares, size)
            shares += size
        return 0

    cdef void try_neighbour(self, double *positions) noexcept nogil:
        """Probes shorter than a step would never leave it, so one variable may be moved on."""
        cdef Py_ssize_t move, j
        for _ in range(min(self.visits.move_count, MOVES_TRIED)):
            move = self.visits.next_move()
            j = self.visits.variables[move]
            if self.find_rival(positions, j, self.visits.changes[move]):
                if self.visits.is_overdue(j, self.rival[j]) or (
                    not self.visits.is_shunned(j, self.rival[j], self.uniforms.draw())
                    and self.rival_may_win(positions)
                ):
                    memcpy(positions, self.rival, self.position_bytes)
                return

    cdef bint find_rival(self, const double *positions, Py_ssize_t j, double change) noexcept nogil:
        memcpy(self.rival, positions, self.position_bytes)
        if j < self.codec.numbers:
            return self.grid.move(self.target, j, positions[j] + change, self.rival)
        self.rival[j] = change
        return change != positions[j]

    cdef bint rival_may_win(self, const double *positions) noexcept nogil:
        """Thompson sampling between two points."""
        if not self.scales.slope:
            return True
        cdef double uniform = self.uniforms.draw()
        self.to_point(self.rival, self.rival_point)
        self.to_point(positions, self.step)
        return self.may_beat(self.rival_point, self.step, BOLDNESS * log(uniform / (1 - uniform)))

    cdef void to_point(self, const double *positions, double *point) noexcept nogil:
        self.codec.locate(positions, self.coordinates)
        self.map.invert(self.coordinates, point, self.work)
        self.lens.from_set(point)

    cdef void remember(self, const double *positions, double *memo) noexcept nogil:
        """Make these positions the ask's point."""
        cdef double *point = memo + POINT
        vec.add_scaled(point + self.local_dim, -1, point, self.local_dim)
        self.to_point(positions, point)
        vec.add_scaled(point + self.local_dim, 1, point, self.local_dim)
        memcpy(memo + self.positions_start, positions, self.position_bytes)

    def ask_params(self):
        positions = new_vector(self.codec.size)
        self.open_ask(NULL, <double *>address(positions))
        return self.codec.named(<double *>address(positions))

    def recommend_params(self):
        positions = copy_vector(self.start, self.codec.size)
        self.acquire()
        try:
            if self.rounds > self.failed:
                self.guess(self.coordinates)
                self.settle(<double *>address(positions), False)
        finally:
            self.release()
        return self.codec.named(<double *>address(positions))

    def open_params(self):
        asks = self._state()["tickets"]
        positions = asks["memos"][:, self.positions_start:]
        return list(zip(asks["numbers"].tolist(), map(self.codec.params, positions)))

    def positions(self, ticket):
        """Those of an open ask."""
        self.acquire()
        try:
            return copy_vector(
                self.tickets.memo(self.tickets.find(ticket)) + self.positions_start, self.codec.size
            )
        finally:
            self.release()

    def tell_played(self, ticket, double loss, positions):
        """`positions`, unless None, replace the ask's own."""
        cdef Py_ssize_t entry
        cdef bint differs = positions is not None and (positions != self.positions(ticket)).any()
        self.acquire()
        try:
            entry = self.tickets.find(ticket)
            if differs:
                positions = read_vector(positions, self.codec.size, "positions")
                self.remember(<double *>address(positions), self.tickets.memo(entry))
                self.tickets.memo(entry)[PURPOSE] = PROBE
            if isnan(loss):
                self.note_failure(self.tickets.memo(entry))
            self.redeem(entry, &loss)
        finally:
            self.release()


def checked_loss(loss):
    return read_loss(loss)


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
