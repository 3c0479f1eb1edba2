"""Holds the local model of a discrete space to account: a measured point may be clearly better."""

from libc.math cimport INFINITY, NAN, fabs, isfinite, sqrt
from libc.string cimport memcpy

from bcofast.adaptive.cells cimport Cell
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.limit cimport Limit
from bcofast.estimation.observations cimport bounded_loss

cdef double FAR = 1.5  # radii
cdef double NEAR = 0.02, SAME = 1e-12  # widths
cdef double RECENT = 0.7  # a cell last measured before this share of the rounds may have changed
cdef double NEGLIGIBLE = 1e-3, ROUNDING = 1e-9  # units

cdef enum:
    FIRST_ROUNDS = 10  # beyond twice the number of parameters
    MODEL_ROUNDS = 10  # that a prediction is taken to be worth
    MOST_COORDINATES = 256


cdef class ChampionOptimizer(RoundingOptimizer):
    cdef int set_up_cells(self) except -1:
        cdef Py_ssize_t i
        cdef bint is_whole = all([self.grid.discrete[i] for i in range(self.codec.numbers)])
        # Losses under different contexts cannot be compared without a model.
        self.has_cells = (self.is_discrete or self.rules.count) and not self.context_size and (
            0 < self.size <= MOST_COORDINATES
        )
        self.cells = Cells(self.action_size, self.size, self.curved, self.has_cells)
        self.cells.widths, self.site = self.region.first_widths, self.scratch(self.size)
        for i in range(self.curved):
            if self.region.has_own_axes:
                is_whole = self.grid.discrete[self.variables[i]]
            # Neighbouring whole numbers may have very different losses, as when one is aligned.
            self.cells.tolerances[i] = (SAME if is_whole else NEAR) * self.cells.widths[i]
        self.keep_part("cells", self.cells)
        self.keep_struct("losses", &self.losses, sizeof(Losses))
        self.losses.least = INFINITY

    cdef int restore(self, dict state) except -1:
        cdef Py_ssize_t i
        RoundingOptimizer.restore(self, state)
        for i in range(self.cells.table.count):
            self.write_site(self.cells.table.record(i), self.cells.point(i))

    cdef bint is_consistent(self) except -1:
        cdef Py_ssize_t i
        for i in range(self.cells.table.count):
            if not self.is_allowed(self.cells.table.record(i)):
                return False
        return RoundingOptimizer.is_consistent(self)

    cdef void write_site(self, const double *action, double *site) noexcept nogil:
        """Unlike the model's points, it never changes: an inactive parameter is at its start."""
        cdef const double *resting = self.resting
        self.resting = self.model.start if resting != NULL else NULL
        self.locate(action, site)
        self.resting = resting

    cdef double patience(self) noexcept nogil:
        """The rounds that the local model needs to find its way."""
        return FIRST_ROUNDS + 2 * self.action_size

    cdef double unit(self) noexcept nogil:
        """What one of the first rounds cost, over the least loss."""
        return max(self.losses.first_total / (self.losses.first_count or 1), 0.0)

    cdef bint is_fault(self, const double *feedback) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.measured_size):
            if not feedback[1 + k] <= (<Limit>self.limiting.limits[k]).bound:
                return True
        return not isfinite(bounded_loss(feedback[0]))

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef double tag = memo[self.store.action_size], loss = bounded_loss(feedback[0])
        cdef Losses *losses = &self.losses
        if tag >= 0 or not self.has_cells:
            RoundingOptimizer.learn(self, feedback, memo)
        if tag > 0 or not self.has_cells:
            return 0
        self.write_site(memo, self.site)
        cdef Py_ssize_t cell = self.cells.find(self.site)
        if cell < 0:
            cell = self.cells.add(memo, self.site, tag < 0)
        self.cells.note(cell, self.rounds, loss, memo[self.memo_size - 1] if self.seeded else NAN,
                        self.is_fault(feedback))
        if loss < losses.least:
            if losses.first_count:
                losses.first_total += losses.first_count * (losses.least - loss)
            losses.least = loss
        if isfinite(loss) and not tag and losses.first_count < self.patience():
            losses.first_total += loss - losses.least
            losses.first_count += 1
        return 0

    cdef bint is_far(self, const double *action) noexcept nogil:
        """Whether it is beyond the local model's reach."""
        cdef Py_ssize_t i
        cdef double reach
        self.locate(action, self.rounded)
        for i in range(self.size):
            reach = max(self.region.radius * self.region.widths[i], self.region.least_steps[i])
            reach = FAR * reach if i < self.curved else 0.5
            if fabs(self.rounded[i] - self.region.center[i]) > reach:
                return True
        return False

    cdef bint is_safe(self, const double *action) noexcept nogil:
        """Whether the models put it within the measured limits and the borders."""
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
        cdef Cell *cell
        for i in range(self.cells.table.count):
            cell = self.cells.cell(i)
            if not (cell.mean < least and self.cells.is_sound(i)):
                continue
            if only_far and not (cell.is_remote and self.is_far(self.cells.table.record(i))):
                continue
            if self.is_safe(self.cells.table.record(i)):
                best, least = i, cell.mean
        return best

    cdef Lead lead(self, Py_ssize_t cell, const double *action) noexcept nogil:
        """The model speaks for the action, unless the measurements have shown it to be wrong."""
        cdef Cell *rival = self.cells.cell(cell)
        cdef double loss = NAN, error = INFINITY, measured = NAN, count = 0
        self.write_site(action, self.site)
        cdef Py_ssize_t own = self.cells.find(self.site)
        if own == cell:
            return Lead(0, 0)
        if own >= 0 and self.cells.cell(own).count:
            measured, count = self.cells.cell(own).mean, self.cells.cell(own).count
        if self.model.has_fit() and not self.seeded:
            self.locate(action, self.rounded)
            loss, error = self.model.predict(self.rounded), self.model.whole_noise()
        cdef double noise = self.cells.noise_range(max(measured if count else loss, rival.mean))
        if error <= noise / 2 and not measured - loss > noise / sqrt(count):
            count = MODEL_ROUNDS
        elif count:
            loss = measured
        else:
            count = INFINITY
            if self.losses.disorder > tuned.disorder and noise < NEGLIGIBLE * self.unit():
                error = INFINITY  # the loss is rugged, however well the latest few rounds fit
            if error > noise + NEGLIGIBLE * self.unit():
                loss = (loss if loss > rival.mean else rival.mean) + min(error, self.unit())
        return Lead(loss - rival.mean,
                    noise * sqrt(1 / rival.count + 1 / count) + ROUNDING * self.unit())

    cdef int guess_for(self, const double *context, double *action) except -1 nogil:
        RoundingOptimizer.guess_for(self, context, action)
        if not self.has_cells or self.is_confirming() or self.limiting.is_breached or (
            self.store.total() == self.rebuilt_at
        ):
            return 0
        cdef Py_ssize_t cell = self.champion(False)
        cdef Lead lead = self.lead(cell, action) if cell >= 0 else Lead(0, 0)
        if lead.gap > lead.bar:
            memcpy(action, self.cells.table.record(cell), self.action_size * sizeof(double))
        return 0

    cdef int probe(self, const double *context, double *action) except -1 nogil:
        """A trial that is known to be worse than the champion would only cost."""
        RoundingOptimizer.probe(self, context, action)
        if not self.has_cells or self.max_steps != NULL:
            return 0
        self.write_site(action, self.site)
        cdef Py_ssize_t best, own = self.cells.find(self.site)
        if own < 0 or not self.cells.cell(own).round > RECENT * self.rounds:
            return 0
        cdef Cell *cell = self.cells.cell(own)
        cdef double noise = self.cells.noise_range(cell.mean)
        best = self.champion(False) if noise < self.model.whole_noise() else -1
        if best >= 0 and cell.count and cell.least > self.cells.cell(best).most + 2 * noise:
            memcpy(action, self.cells.table.record(best), self.action_size * sizeof(double))
        return 0
