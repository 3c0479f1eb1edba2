"""Looks for other valleys of a discrete space, once the local rounds have little left to gain.

docs/method.md states the schedule and the search.
"""

from libc.math cimport INFINITY, exp, sqrt
from libc.string cimport memcpy

from bcofast.adaptive.cells cimport Cell
from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp
from bcofast.tuning._champions cimport Lead
from bcofast.tuning._scatter cimport below, state_from, uniform

import numpy as np

cdef double LITTLE = 0.05, NEGLIGIBLE = 0.03, FAULT_COST = 100  # units
cdef double PROMISING = 0.1  # the share of a clear lead for which a far cell is measured again
cdef double WIDENING = 20  # turns in which a candidate's reach grows by one width
cdef double MOST_FOLDS = 40  # of a spacing

cdef enum:
    CANDIDATES = 32
    FEW_VALUES = 4

cdef enum Draw:
    AFRESH
    SOME_AFRESH
    NEARBY


cdef class ValleyOptimizer(ChampionOptimizer):
    cdef int set_up_valleys(self) except -1:
        cdef Py_ssize_t j
        self.set_up_cells()
        self.surrogate, self.schedule.thrift = Surrogate(self.cells), 1
        self.keep_struct("schedule", &self.schedule, sizeof(Schedule))
        self.destination = self.keep_doubles("destination", self.action_size)
        memcpy(self.destination, self.control.start, self.action_size * sizeof(double))
        self.candidate = self.scratch(self.action_size)
        self.rises = self.scratch(self.cells.most_cells)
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

    # When to look.

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef double least = self.losses.least
        ChampionOptimizer.learn(self, feedback, memo)
        if self.has_cells and memo[self.store.action_size] < 0:
            self.pay(feedback, memo)
        elif not self.schedule.turns and least - self.losses.least > LITTLE * self.unit():
            self.schedule.improved = self.rounds
        return 0

    cdef double spacing(self) noexcept nogil:
        """The asks between two turns that cost nothing."""
        return exp(min(self.schedule.turns / tuned.valley_turns, MOST_FOLDS))

    cdef double loudness(self) noexcept nogil:
        """It is below 1 where there is so little noise that a repeat teaches nothing."""
        cdef double noise = self.cells.noise_range(self.losses.least + self.unit())
        return clamp(noise / (tuned.quiet * self.unit()), tuned.least_thrift, 1)

    cdef void pay(self, const double *feedback, const double *action) noexcept nogil:
        """The dearer a remote round was, the longer the wait for the next: equation (34)."""
        cdef Schedule *schedule = &self.schedule
        cdef double cost = clamp((feedback[0] - self.losses.least) / self.unit(), 0, 1e8), known
        if self.model.has_fit():
            self.losses.disorder = self.disorder()
            schedule.thrift = exp(-(self.losses.disorder / tuned.disorder) ** 2) * self.loudness()
            # The local rounds pay for a switch's other values too.
            known = (self.switched_loss(action) - self.predict(self.best)) / self.unit()
            cost = clamp(cost - known, cost / 10, cost)
        if self.is_fault(feedback):
            cost = FAULT_COST
        schedule.due += sqrt(cost) * self.spacing() / 2 + schedule.thrift * min(
            tuned.valley_delay * cost * exp(min(schedule.turns / 5, MOST_FOLDS)), self.rounds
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

    cdef double switched_loss(self, const double *action) noexcept nogil:
        """What the local model expects of the best guess, with this action's switches."""
        cdef Py_ssize_t k
        memcpy(self.candidate, self.best, self.action_size * sizeof(double))
        for k in range(self.switch_count):
            self.candidate[self.switches[k]] = action[self.switches[k]]
        return self.predict(self.candidate)

    cdef double disorder(self) noexcept nogil:
        """The share of remote cells that are too good for a loss with one valley: equation (33)."""
        cdef Py_ssize_t i, j, n = self.cells.table.count
        cdef double noise, error = self.model.whole_noise(), remote = 1, surprising = 0
        cdef bint is_surprising
        cdef Cell *cell
        for i in range(n):
            self.rises[i] = self.rise(self.cells.table.record(i))
        for i in range(n):
            cell = self.cells.cell(i)
            if not (cell.is_remote and self.cells.is_sound(i)):
                continue
            noise = 0.7 * min(self.cells.noise_range(cell.mean), 5 * error)
            noise += NEGLIGIBLE * self.unit()
            is_surprising = not self.seeded and (
                cell.mean + max(noise, 2 * error) < self.switched_loss(self.cells.table.record(i))
            )
            for j in range(n):
                is_surprising |= 2 * self.rises[j] < self.rises[i] and (
                    self.cells.cell(j).count > 0 and self.cells.cell(j).mean > cell.mean + noise
                )
            remote, surprising = remote + 1, surprising + is_surprising
        return surprising / remote

    cdef bint is_due(self, double now) noexcept nogil:
        """The first turn waits until the local model is sure of its answer, or cannot fit."""
        if now < self.schedule.due or self.schedule.turns:
            return now >= self.schedule.due
        return self.rounds > self.patience() / 2 + max(self.schedule.improved, self.patience() / 2) and (
            self.model.scales.draw_cost / 2 <= LITTLE * self.unit()
            or self.model.whole_noise() > self.cells.noise_range(INFINITY)
        )

    cdef bint look_elsewhere(self, double *action) except -1 nogil:
        cdef Schedule *schedule = &self.schedule
        cdef double now = self.rounds + self.tickets.open_count
        if not self.has_cells or self.is_lost() or self.limiting.is_breached:
            return False
        if not (schedule.is_travelling or self.challenges(now)):
            if not self.is_due(now):
                return False
            schedule.due = max(schedule.due, now - 1) + self.spacing()
            schedule.turns += 1
            if not self.choose_destination():
                schedule.thrift = min(schedule.thrift, self.loudness())
                schedule.due += schedule.thrift * now / 4
                return False
        memcpy(action, self.destination, self.action_size * sizeof(double))
        cdef double share = self.shorten(action) if self.max_steps != NULL else 1
        if share < 1:  # the way back takes as long
            schedule.due = max(schedule.due, now) + 2 * self.spacing()
            share *= self.is_safe(action)
        schedule.is_travelling = 0 < share < 1
        return share > 0

    cdef bint challenges(self, double now) noexcept nogil:
        """Whether the best far cell is to be measured again. If it has won, the centre moves."""
        cdef Schedule *schedule = &self.schedule
        cdef Py_ssize_t i = self.champion(True) if now >= schedule.replay_due else -1
        if i < 0:
            return False
        cdef Cell *cell = self.cells.cell(i)
        cdef Lead lead = self.lead(i, self.best)
        if lead.gap > lead.bar and cell.count > 1 and cell.round > self.rounds - self.patience():
            self.move_to_cell(i)
            schedule.replay_due = now + self.patience()
            return False
        if not (lead.gap > lead.bar or self.is_due(now) and (
            lead.gap > (PROMISING * lead.bar if cell.count > 1 else 0)
        )):
            return False
        memcpy(self.destination, self.cells.table.record(i), self.action_size * sizeof(double))
        schedule.replay_due = now + self.tickets.open_count
        schedule.due = max(schedule.due, now + 2)
        return True

    cdef void move_to_cell(self, Py_ssize_t cell) noexcept nogil:
        """One quadratic cannot fit two valleys, so the models start again."""
        cdef Py_ssize_t i
        cdef int64_t now = self.store.total()
        memcpy(self.best, self.cells.table.record(cell), self.action_size * sizeof(double))
        self.locate(self.best, self.point)
        self.find_least_steps()
        self.hold_until, self.has_drawn = now + <int64_t>self.patience(), False
        self.model.restart(now, False)
        self.limiting.restart(now)
        self.region.move_to(self.point)
        for i in range(self.size):
            if self.point[i] != self.model.start[i]:
                self.significance.is_proven[i] = self.significance.is_needed[i] = True

    # Where to look.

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
            if self.model.has_fit():
                cost = self.schedule.thrift * (self.rise(self.candidate) - paid) / budget
            if cost <= 1 and self.is_safe(self.candidate):
                bound = self.surrogate.bound(self.site) + 2 * cost * (self.scope.pinned >= 0)
                if bound < least:
                    least = bound
                    memcpy(self.destination, self.candidate, self.action_size * sizeof(double))
        return least < INFINITY

    cdef double choose_scope(self, Py_ssize_t champion) noexcept nogil:
        """Returns the rise that a switch's value brings by itself."""
        cdef Scope *scope = &self.scope
        cdef double noise = self.cells.noise_range(self.cells.cell(champion).mean) / 2
        cdef bint is_rugged = self.model.whole_noise() > noise + NEGLIGIBLE * self.unit()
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
        cdef Py_ssize_t i, j, pinned = self.scope.pinned
        cdef Draw draw = <Draw>below(&self.random, 3)
        cdef double share = 1.5 / self.action_size if draw == SOME_AFRESH else 1, low, high, edge
        cdef double reach = 1 + self.schedule.turns / WIDENING
        if draw == NEARBY:
            reach = 0.1 + 0.4 * uniform(&self.random)
        memcpy(self.candidate, self.cells.table.record(self.draw_parent()),
               self.action_size * sizeof(double))
        for j in range(self.codec.numbers, 0 if draw == NEARBY else self.action_size):
            if uniform(&self.random) < share:
                self.candidate[j] = below(&self.random, self.codec.choice_sizes[j])
        if pinned >= 0:
            self.candidate[pinned] = self.scope.value
        self.write_site(self.candidate, self.point)
        for i in range(self.curved):
            if uniform(&self.random) >= share or (
                self.region.has_own_axes and self.variables[i] == pinned
            ):
                continue
            edge = self.region.least_steps[i] / 2  # so that an end is as likely as any other value
            low = max(self.point[i] - reach * self.cells.widths[i], self.region.lowest[i] - edge)
            high = min(self.point[i] + reach * self.cells.widths[i], self.region.highest[i] + edge)
            if self.region.ranges.count:
                low = max(low, min(self.region.ranges.end(i, -1, 1), self.point[i]))
                high = min(high, max(self.region.ranges.end(i, 1, 1), self.point[i]))
            self.point[i] = low + (high - low) * uniform(&self.random)
        return self.realise(self.solver, self.point, self.candidate)
