"""Looks for other valleys of a discrete space, once the local rounds have little left to gain.

docs/method.md states the schedule and the search.
"""

from libc.math cimport INFINITY, exp, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from bcofast.adaptive.cells cimport Cell
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp
from bcofast.tuning._candidates cimport Schedule
from bcofast.tuning._champions cimport Lead

cdef double LITTLE = 0.05, FAULT_COST = 100  # units
cdef double PROMISING = 0.1  # the share of a clear lead for which a far cell is measured again
cdef double MOST_FOLDS = 40  # of a spacing


cdef class ValleyOptimizer(CandidateOptimizer):
    cdef int set_up_valleys(self) except -1:
        self.set_up_candidates()
        self.rises = self.scratch(self.cells.most_cells)

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef double least = self.losses.least
        CandidateOptimizer.learn(self, feedback, memo)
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
            schedule.branch_due = 2 * self.rounds
        elif self.novelty(action, 1):
            return
        schedule.due += sqrt(cost) * self.spacing() / 2 + schedule.thrift * min(
            tuned.valley_delay * cost * exp(min(schedule.turns / 5, MOST_FOLDS)), self.rounds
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
            noise += tuned.negligible * self.unit()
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
        cdef double wait = self.patience() / 2
        return self.rounds > wait + max(self.schedule.improved, wait) and (
            self.model.scales.draw_cost / 2 <= LITTLE * self.unit()
            or self.model.whole_noise() > self.cells.noise_range(INFINITY)
        )

    cdef bint look_elsewhere(self, double *action) except -1 nogil:
        cdef Schedule *schedule = &self.schedule
        cdef double now = self.rounds + self.tickets.open_count
        if not self.has_cells or self.is_lost() or self.limiting.is_breached:
            return False
        if not (schedule.is_travelling or self.challenges(now) or self.choose_branch(now)):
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
