"""Looks for other valleys of a discrete space, once the local rounds have little left to gain."""

from libc.math cimport INFINITY, NAN, exp, fabs, isfinite, sqrt
from libc.string cimport memcpy

from bcofast.adaptive.cells cimport Cell
from bcofast.estimation.limit cimport Limit
from bcofast.estimation.matrices cimport clamp
from bcofast.estimation.observations cimport bounded_loss
from bcofast.tuning._scatter cimport below, state_from, uniform

import numpy as np
import os
E = lambda n, v: float(os.environ.get(n, v))

cdef double MATERIAL = E("MAT", 0.05)  # a gain, as a share of the unit
cdef double FADING = E("FAD", 25)  # turns in which their spacing grows e-fold
cdef double DELAY = E("DEL", 1)
cdef double FAULT_COST = 100  # units
cdef double OPTIMISM = E("OPT", 1.5)  # standard deviations
cdef double PROMISING = 0.1  # the share of a clear lead for which a far cell is measured again
cdef double FAR = 1.5  # radii
cdef double WIDENING = 20  # turns in which the reach grows by one width
cdef double RECENT = 0.7  # a cell that was measured before this share of the rounds may have changed
cdef double PINS = E("PIN", 0.5)

cdef enum:
    FIRST_ROUNDS = 10  # beyond twice the number of parameters
    CANDIDATES = 32
    FEW_VALUES = 4
    MOST_COORDINATES = 256


cdef class ValleyOptimizer(RoundingOptimizer):
    cdef int set_up_valleys(self) except -1:
        cdef Py_ssize_t j
        # Losses under different contexts cannot be compared without a model.
        self.explores = self.is_discrete and not self.context_size and (
            0 < self.size <= MOST_COORDINATES
        ) and not E("OFF", 0)
        self.cells = Cells(self.action_size, self.size, self.curved, self.explores)
        self.cells.widths, self.surrogate = self.region.first_widths, Surrogate(self.cells)
        self.keep_part("cells", self.cells)
        self.keep_struct("schedule", &self.schedule, sizeof(Schedule))
        self.destination = self.keep_doubles("destination", self.action_size)
        memcpy(self.destination, self.control.start, self.action_size * sizeof(double))
        self.candidate, self.site = self.scratch(self.action_size), self.scratch(self.size)
        self.schedule.least = INFINITY
        switches = [
            j for j in range(self.action_size)
            if self.codec.first[j] < self.codec.last[j] and (j >= self.codec.numbers or (
                self.grid.discrete[j] and self.codec.last[j] - self.codec.first[j] < FEW_VALUES
            ))
        ]
        self.switches, self.switch_count = self.hold_ints(np.array(switches)), len(switches)

    cdef int restore(self, dict state) except -1:
        RoundingOptimizer.restore(self, state)
        self.derive_sites()

    cdef bint is_consistent(self) except -1:
        cdef Py_ssize_t i
        for i in range(self.cells.table.count):
            if not self.is_allowed(self.cells.table.record(i)):
                return False
        return self.is_allowed(self.destination) and RoundingOptimizer.is_consistent(self)

    cdef void derive_sites(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.cells.table.count):
            self.write_site(self.cells.table.record(i), self.cells.point(i))

    cdef void write_site(self, const double *action, double *site) noexcept nogil:
        """Unlike the model's points, it never changes: an inactive parameter is at its start."""
        cdef const double *resting = self.resting
        self.resting = self.model.start if resting != NULL else NULL
        self.locate(action, site)
        self.resting = resting

    # Comparing.

    cdef bint is_far(self, const double *action) noexcept nogil:
        """Whether it is beyond the local model's reach. It leaves its point in `rounded`."""
        cdef Py_ssize_t i
        cdef double reach
        self.locate(action, self.rounded)
        for i in range(self.size):
            reach = FAR * max(self.region.radius * self.region.widths[i], self.region.least_steps[i])
            if fabs(self.rounded[i] - self.region.center[i]) > (reach if i < self.curved else 0.5):
                return True
        return False

    cdef bint is_safe(self, const double *action) noexcept nogil:
        if not (self.limiting.count or self.failures.count):
            return True
        self.locate(action, self.rounded)
        if self.limiting.is_unknown() or self.limiting.shortfall(self.rounded, 1, False):
            return False
        return not self.failures.count or (
            self.failures.log_odds(self.rounded) < -self.failures.margin()
        )

    cdef Py_ssize_t champion(self, bint only_far) noexcept nogil:
        """The cell with the least mean loss, of those that are sound and safe; or -1."""
        cdef Py_ssize_t i, best = -1
        cdef double least = INFINITY
        for i in range(self.cells.table.count):
            if self.cells.cell(i).mean < least and self.cells.is_sound(i) and (
                not only_far or self.cells.cell(i).is_remote
                and self.is_far(self.cells.table.record(i))
            ) and self.is_safe(self.cells.table.record(i)):
                best, least = i, self.cells.cell(i).mean
        return best

    cdef Lead lead(self, Py_ssize_t cell, const double *action) noexcept nogil:
        """The model speaks for the action, unless its errors are far larger than the noise."""
        cdef Cell *rival = self.cells.cell(cell)
        cdef double loss = NAN, error = INFINITY, count = INFINITY
        self.write_site(action, self.site)
        cdef Py_ssize_t own = self.cells.find(self.site)
        if own == cell:
            return Lead(0, 0)
        if self.model.has_fit() and not self.seeded:
            self.locate(action, self.rounded)
            loss, error = self.model.predict(self.rounded), self.model.whole_noise()
        cdef bint is_measured = own >= 0 and self.cells.cell(own).count > 0
        cdef double noise = self.cells.noise_range(
            max(self.cells.cell(own).mean if is_measured else loss, rival.mean)
        )
        if error <= noise / 2:
            count = FIRST_ROUNDS
        elif is_measured:
            loss, count = self.cells.cell(own).mean, self.cells.cell(own).count
        elif error > noise + 1e-3 * self.unit():
            loss = (loss if loss > rival.mean else rival.mean) + min(error, self.unit())
        return Lead(loss - rival.mean, noise * sqrt(1 / rival.count + 1 / count) + 1e-9 * self.unit())

    cdef int guess_for(self, const double *context, double *action) except -1 nogil:
        RoundingOptimizer.guess_for(self, context, action)
        if not self.explores or self.is_confirming() or self.store.total() == self.rebuilt_at:
            return 0
        cdef Py_ssize_t cell = self.champion(False)
        cdef Lead lead = self.lead(cell, action) if cell >= 0 else Lead(0, 0)
        if lead.gap > lead.bar and not self.limiting.is_breached:
            memcpy(action, self.cells.table.record(cell), self.action_size * sizeof(double))
        return 0

    cdef void move_to_cell(self, Py_ssize_t cell) noexcept nogil:
        """One quadratic cannot fit two valleys, so the models start again."""
        cdef Py_ssize_t i
        cdef int64_t now = self.store.total()
        memcpy(self.best, self.cells.table.record(cell), self.action_size * sizeof(double))
        self.locate(self.best, self.point)
        self.find_least_steps()
        self.hold_until = now + <int64_t>self.patience()
        self.model.restart(now, False)
        self.limiting.restart(now)
        self.region.move_to(self.point)
        self.has_drawn = False
        for i in range(self.size):
            if self.point[i] != self.model.start[i]:
                self.significance.is_proven[i] = self.significance.is_needed[i] = True

    # The schedule.

    cdef double patience(self) noexcept nogil:
        return FIRST_ROUNDS + 2 * self.action_size

    cdef double unit(self) noexcept nogil:
        """What the first rounds cost, over the least loss."""
        return self.schedule.first_total / self.schedule.first_count - self.schedule.least

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef Py_ssize_t k, cell
        cdef double tag = memo[self.store.action_size], loss = bounded_loss(feedback[0])
        cdef Schedule *schedule = &self.schedule
        if tag >= 0:
            RoundingOptimizer.learn(self, feedback, memo)
        if not self.explores or tag > 0:
            return 0
        cdef bint is_fault = not isfinite(loss)
        for k in range(self.measured_size):
            is_fault |= not feedback[1 + k] <= (<Limit>self.limiting.limits[k]).bound
        self.write_site(memo, self.site)
        cell = self.cells.find(self.site)
        if cell < 0:
            cell = self.cells.add(memo, self.site, tag < 0)
        self.cells.note(cell, self.rounds, loss, memo[self.memo_size - 1] if self.seeded else NAN,
                        is_fault)
        if tag < 0:  # the dearer it was, the longer the wait for the next
            loss = FAULT_COST if is_fault else clamp((loss - schedule.least) / self.unit(), 0, 1e8)
            schedule.due += DELAY * sqrt(loss) * exp(schedule.turns / FADING)
            loss = bounded_loss(feedback[0])
        elif isfinite(loss):
            if schedule.first_count < self.patience():
                schedule.first_total += loss
                schedule.first_count += 1
            if not (schedule.turns or loss >= schedule.least - MATERIAL * self.unit()):
                schedule.improved = self.rounds
        if isfinite(loss):
            schedule.least = min(schedule.least, loss)
        return 0

    # Asking.

    cdef int probe(self, const double *context, double *action) except -1 nogil:
        """A trial that is known to be worse than another would only cost."""
        RoundingOptimizer.probe(self, context, action)
        if not self.explores or self.max_steps != NULL:
            return 0
        self.write_site(action, self.site)
        cdef Py_ssize_t best, own = self.cells.find(self.site)
        if own < 0 or not self.cells.cell(own).round > RECENT * self.rounds:
            return 0
        cdef Cell *cell = self.cells.cell(own)
        cdef double noise = self.cells.noise_range(cell.mean)
        best = self.champion(False) if noise < self.model.whole_noise() else -1
        if best >= 0 and cell.least > self.cells.cell(best).most + 2 * noise:
            memcpy(action, self.cells.table.record(best), self.action_size * sizeof(double))
        return 0

    cdef bint look_elsewhere(self, double *action) except -1 nogil:
        cdef Schedule *schedule = &self.schedule
        cdef double now = self.rounds + self.tickets.open_count, share
        cdef bint is_due = now >= schedule.due and self.rounds > max(
            schedule.improved + self.patience() / 2, self.patience()
        )
        if not self.explores or self.is_lost() or self.limiting.is_breached:
            return False
        cdef Py_ssize_t cell = -1
        cdef Lead lead = Lead(0, 0)
        if not schedule.is_travelling and now >= schedule.replay_due:
            cell = self.champion(True)
        if cell >= 0:
            lead = self.lead(cell, self.best)
        if lead.gap > lead.bar and self.cells.cell(cell).count > 1 and (
            self.cells.cell(cell).round > self.rounds - self.patience()
        ):
            self.move_to_cell(cell)
            schedule.replay_due = now + self.patience()
            return False
        if lead.gap > lead.bar or (is_due and lead.gap > 0 and (
            lead.gap > PROMISING * lead.bar or self.cells.cell(cell).count == 1
        )):
            memcpy(self.destination, self.cells.table.record(cell), self.action_size * sizeof(double))
            schedule.replay_due = now + self.tickets.open_count
            schedule.due = max(schedule.due, now + 2)
        elif not schedule.is_travelling:
            if not is_due:
                return False
            schedule.due = max(schedule.due, now - 1) + exp(schedule.turns / FADING)
            schedule.turns += 1
            if not self.choose_destination():
                return False
        memcpy(action, self.destination, self.action_size * sizeof(double))
        share = self.shorten(action) if self.max_steps != NULL else 1
        schedule.is_travelling = 0 < share < 1
        if share < 1:  # the way back takes as long
            schedule.due = max(schedule.due, now) + 2 * exp(schedule.turns / FADING)
        if share < 1 and not self.is_safe(action):
            schedule.is_travelling = share = 0
        return share > 0

    cdef bint choose_destination(self) except -1 nogil:
        """The new candidate with the lowest bound. Returns whether there is any."""
        cdef Py_ssize_t pinned = -1, best = self.champion(False)
        cdef double value = 0, bound, least = INFINITY
        if best < 0:
            return False
        self.random = state_from(self.normals, self.drawn) + <uint64_t>self.schedule.turns
        self.surrogate.fit()
        # Another value of a switch may pay only with other numbers, so it gets searches of its own.
        if self.switch_count and uniform(&self.random) < PINS:
            pinned = self.switches[below(&self.random, self.switch_count)]
            value = self.codec.first[pinned] + below(
                &self.random, <Py_ssize_t>(self.codec.last[pinned] - self.codec.first[pinned])
            )
            value += value >= self.cells.table.record(best)[pinned]
        for _ in range(CANDIDATES):
            self.draw_candidate(pinned, value)
            self.write_site(self.candidate, self.site)
            if self.cells.find(self.site) < 0 and self.is_safe(self.candidate):
                bound = self.surrogate.bound(self.site, OPTIMISM)
                if bound < least:
                    least = bound
                    memcpy(self.destination, self.candidate, self.action_size * sizeof(double))
        return least < INFINITY

    cdef Py_ssize_t draw_parent(self, Py_ssize_t pinned, double value) noexcept nogil:
        """A good cell, with the pinned value if any has it."""
        cdef Py_ssize_t i, best = 0
        cdef double score, least = INFINITY
        for i in range(self.cells.table.count):
            score = (self.surrogate.ranks[i] + 1) * (0.2 + uniform(&self.random))
            if pinned >= 0:
                score = self.surrogate.ranks[i] + 3 * uniform(&self.random)
                score += 1e3 * (self.cells.table.record(i)[pinned] != value)
            if score < least:
                best, least = i, score
        return best

    cdef int draw_candidate(self, Py_ssize_t pinned, double value) except -1 nogil:
        """From a good cell: draw all its parameters afresh, or a few, or move each a little."""
        cdef Py_ssize_t i, j, kind = below(&self.random, 3)
        cdef double share = 1 if kind == 0 else 1.5 / self.action_size, low, high, reach
        cdef double size = 0.1 + 0.4 * uniform(&self.random)
        memcpy(self.candidate, self.cells.table.record(self.draw_parent(pinned, value)),
               self.action_size * sizeof(double))
        for j in range(self.codec.numbers, self.action_size):
            if uniform(&self.random) < share * (kind < 2):
                self.candidate[j] = below(&self.random, self.codec.choice_sizes[j])
        if pinned >= 0:
            self.candidate[pinned] = value
        self.write_site(self.candidate, self.point)
        for i in range(self.curved):
            if (kind < 2 and uniform(&self.random) >= share) or (
                self.region.has_own_axes and self.variables[i] == pinned
            ):
                continue
            reach = self.region.first_widths[i] * (
                size if kind == 2 else 1 + self.schedule.turns / WIDENING
            )
            low = max(self.point[i] - reach, self.region.lowest[i] - self.region.least_steps[i] / 2)
            high = min(self.point[i] + reach, self.region.highest[i] + self.region.least_steps[i] / 2)
            if self.region.ranges.count:
                low = max(low, min(self.region.ranges.end(i, -1, 1), self.point[i]))
                high = min(high, max(self.region.ranges.end(i, 1, 1), self.point[i]))
            self.point[i] = low + (high - low) * uniform(&self.random)
        return self.realise(self.solver, self.point, self.candidate)
