"""Where the search for other valleys looks. `_valleys` decides when."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.tuning._formulas cimport Formulas
from bcofast.tuning._scatter cimport below, state_from, uniform

import numpy as np

cdef double WIDENING = 20  # turns in which a candidate's reach grows by one width
cdef double CHANGES = 1.5  # parameters, on average, in a draw that changes only a few
# The growth of the rounds until the branches' next turn, if one was found, and if none was.
cdef double SLOWING = 1.02, IDLING = 1.25

cdef enum:
    CANDIDATES = 32
    FEW_VALUES = 4

cdef enum Draw:
    AFRESH
    SOME_AFRESH
    NEARBY


cdef class CandidateOptimizer(ChampionOptimizer):
    cdef int set_up_candidates(self) except -1:
        cdef Py_ssize_t j
        cdef Formulas conditions = self.codec.conditions.formulas
        self.set_up_cells()
        self.surrogate, self.schedule.thrift = Surrogate(self.cells), 1
        self.keep_struct("schedule", &self.schedule, sizeof(Schedule))
        self.destination = self.keep_doubles("destination", self.action_size)
        memcpy(self.destination, self.control.start, self.action_size * sizeof(double))
        self.candidate = self.scratch(self.action_size)
        self.shares = self.scratch(self.action_size)
        self.is_own = self.hold_ints(np.zeros(self.action_size))
        decides = np.zeros(self.action_size)
        for j in range(conditions.variable_starts[conditions.count]):
            decides[conditions.variables[j]] = 1
        self.branching_shares = self.hold(decides / max(2, decides.sum() / CHANGES))
        switches = [
            j for j in range(self.action_size)
            if self.codec.first[j] < self.codec.last[j] and (j >= self.codec.numbers or (
                self.grid.discrete[j] and self.codec.last[j] - self.codec.first[j] < FEW_VALUES
            ))
        ]
        self.switches, self.switch_count = self.hold_ints(np.array(switches)), len(switches)

    cdef bint is_consistent(self) except -1:
        return self.is_allowed(self.destination) and 0 <= self.schedule.turns < 2**53 and (
            ChampionOptimizer.is_consistent(self)
        )

    cdef double rise(self, const double *action) noexcept nogil:
        """How much more than the centre it costs, if the local model's one valley is all."""
        cdef Py_ssize_t j
        self.locate(action, self.point)
        for j in range(self.size):
            self.step[j] = (self.point[j] - self.region.center[j]) / self.model.widths[j]
        self.limiting.curvature.apply(self.rounded, self.step)
        return vec.dot(self.rounded, self.step, self.curved) / 2 + max(
            vec.dot(self.model.filter.slopes, self.step, self.size), 0.0
        )

    cdef bint is_downhill(self, const double *action) noexcept nogil:
        """Whether the model is sure of a gain there, as beyond a gap in the allowed values."""
        cdef double rise = self.rise(action)
        self.step[self.size] = 0
        return self.model.has_fit() and (
            rise + vec.dot(self.model.filter.slopes, self.step, self.size)
            + 2 * sqrt(self.model.filter.variance(self.step)) < 0
        )

    cdef Py_ssize_t novelty(self, const double *action, double spare) noexcept nogil:
        """How many parameters it has that the best guess lacks; or 0 if many cells have had them.

        One trial says little of a branch, since its own parameters have yet to be tuned.
        """
        cdef Py_ssize_t i, j, own = 0, cells = 0
        memcpy(self.is_own, self.codec.decide(action), self.action_size * sizeof(int64_t))
        cdef const int64_t *is_active = self.codec.decide(self.best)
        for j in range(self.action_size):
            self.is_own[j] &= not is_active[j]
            own += self.is_own[j]
        for i in range(self.cells.table.count if own else 0):
            is_active = self.codec.decide(self.cells.table.record(i))
            for j in range(self.action_size):
                if self.is_own[j] and not is_active[j]:
                    break
            else:
                cells += self.cells.cell(i).is_remote != 0
        return own if cells < tuned.branch_turns + spare else 0

    cdef bint choose_destination(self) except -1 nogil:
        """The new candidate with the lowest bound, if any is safe and cheap enough."""
        cdef Py_ssize_t champion = self.champion(False)
        cdef double bound, cost = 0, least = INFINITY
        if champion < 0:
            return False
        self.random = state_from(self.normals, self.drawn) + <uint64_t>self.schedule.turns
        self.surrogate.fit()
        cdef double paid = self.choose_scope(champion)
        cdef double budget = tuned.valley_budget * self.unit() * self.rounds
        for _ in range(CANDIDATES):
            self.draw_candidate()
            self.write_site(self.candidate, self.site)
            if not self.is_in_scope(self.candidate, self.site) or self.cells.find(self.site) >= 0:
                continue
            if not self.is_discrete and not self.is_downhill(self.candidate):
                continue
            if self.model.has_fit():
                cost = self.schedule.thrift * (self.rise(self.candidate) - paid) / budget
            if cost <= 1 and self.is_safe(self.candidate):
                bound = self.surrogate.bound(self.site) + 2 * cost * (self.scope.pinned >= 0)
                if bound < least:
                    least = bound
                    memcpy(self.destination, self.candidate, self.action_size * sizeof(double))
        return least < INFINITY

    cdef bint choose_branch(self, double now) except -1 nogil:
        """The best guess, in a branch that has seldom been tried, with new values of its own."""
        cdef Py_ssize_t j, own
        cdef const int64_t *is_active
        cdef double bound, least = INFINITY
        if not self.codec.conditions.count or now < max(self.schedule.branch_due, self.patience()):
            return False
        self.random = state_from(self.normals, self.drawn) + <uint64_t>now
        self.surrogate.fit()
        for _ in range(CANDIDATES):
            memcpy(self.candidate, self.best, self.action_size * sizeof(double))
            is_active = self.codec.decide(self.best)
            for j in range(self.action_size):
                self.shares[j] = self.branching_shares[j] if is_active[j] else 1
            self.redraw(1)
            own = self.novelty(self.candidate, 0)
            self.write_site(self.candidate, self.site)
            if own and self.cells.find(self.site) < 0 and self.is_safe(self.candidate):
                bound = self.surrogate.bound(self.site) + own
                if bound < least:
                    least = bound
                    memcpy(self.destination, self.candidate, self.action_size * sizeof(double))
        now *= SLOWING if least < INFINITY else IDLING
        self.schedule.branch_due = now + tuned.branch_spacing
        return least < INFINITY

    cdef double choose_scope(self, Py_ssize_t champion) noexcept nogil:
        """Returns the rise that a switch's value brings by itself."""
        cdef Scope *scope = &self.scope
        cdef double noise = self.cells.noise_range(self.cells.cell(champion).mean) / 2
        cdef bint is_rugged = self.model.whole_noise() > noise + tuned.negligible * self.unit()
        scope[0] = Scope(-1, 0, self.cells.point(champion), 0)
        if is_rugged and uniform(&self.random) < tuned.rugged_share:
            return 0
        if not self.switch_count or uniform(&self.random) >= tuned.switch_share:
            scope.least_distance = (0.25 + 0.4 * uniform(&self.random)) ** 2 * sqrt(self.curved)
            return 0
        # Another value of a switch may pay only with other numbers, so it has searches of its own.
        cdef Py_ssize_t j = self.switches[below(&self.random, self.switch_count)]
        scope.pinned, scope.value = j, self.codec.first[j] + below(
            &self.random, <Py_ssize_t>(self.codec.last[j] - self.codec.first[j])
        )
        scope.value += scope.value >= self.cells.table.record(champion)[j]
        memcpy(self.candidate, self.best, self.action_size * sizeof(double))
        self.candidate[j] = scope.value
        return self.rise(self.candidate)

    cdef bint is_in_scope(self, const double *action, const double *site) noexcept nogil:
        cdef Py_ssize_t i
        cdef double distance = 0
        if self.scope.pinned >= 0:
            return action[self.scope.pinned] == self.scope.value
        for i in range(self.curved):
            distance += ((site[i] - self.scope.site[i]) / self.cells.widths[i]) ** 2
        return distance >= self.scope.least_distance

    cdef Py_ssize_t draw_parent(self) noexcept nogil:
        """One of the best few cells, in the scope if any is."""
        cdef Py_ssize_t i, best = 0, n = self.cells.table.count
        cdef double score, least = INFINITY
        for i in range(n):
            score = self.surrogate.ranks[i] + 3 * uniform(&self.random)
            if score < least and not self.is_in_scope(self.cells.table.record(i),
                                                      self.cells.point(i)):
                score += 2 * n
            if score < least:
                best, least = i, score
        return best

    cdef int draw_candidate(self) except -1 nogil:
        """From a good cell: draw all its parameters afresh, or a few, or move each a little."""
        cdef Py_ssize_t j
        cdef Draw draw = <Draw>below(&self.random, 3)
        cdef double share = CHANGES / self.action_size if draw == SOME_AFRESH else 1
        cdef double reach = 1 + self.schedule.turns / WIDENING
        if draw == NEARBY:
            reach = 0.1 + 0.4 * uniform(&self.random)
        memcpy(self.candidate, self.cells.table.record(self.draw_parent()),
               self.action_size * sizeof(double))
        for j in range(self.action_size):
            self.shares[j] = 0 if draw == NEARBY and j >= self.codec.numbers else share
        if self.scope.pinned >= 0:
            self.candidate[self.scope.pinned], self.shares[self.scope.pinned] = self.scope.value, 0
        return self.redraw(reach)

    cdef int redraw(self, double reach) except -1 nogil:
        """Give each parameter of the candidate a new value, with its chance in `shares`."""
        cdef Py_ssize_t i, j
        cdef double low, high, edge
        for j in range(self.codec.numbers, self.action_size):
            if uniform(&self.random) < self.shares[j]:
                self.candidate[j] = below(&self.random, self.codec.choice_sizes[j])
        self.write_site(self.candidate, self.point)
        for i in range(self.curved):
            j = self.variables[i] if self.region.has_own_axes else i  # a chart's axes mix them
            if uniform(&self.random) >= self.shares[j]:
                continue
            edge = self.region.least_steps[i] / 2  # so that an end is as likely as any other value
            low = max(self.point[i] - reach * self.cells.widths[i], self.region.lowest[i] - edge)
            high = min(self.point[i] + reach * self.cells.widths[i], self.region.highest[i] + edge)
            if self.region.ranges.count:
                low = max(low, min(self.region.ranges.end(i, -1, 1), self.point[i]))
                high = min(high, max(self.region.ranges.end(i, 1, 1), self.point[i]))
            self.point[i] = low + (high - low) * uniform(&self.random)
        return self.realise(self.solver, self.point, self.candidate)
