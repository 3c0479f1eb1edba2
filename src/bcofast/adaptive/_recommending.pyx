"""What the default learner recommends: its centre, unless the measurements speak against that."""

from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec

cdef double NEGLIGIBLE = 0.03  # of the gain over the start
cdef double CLEAR = 3.5  # noises

cdef enum:
    CANDIDATES = 64  # of the latest successes, for a recommendation among measured points


cdef class Recommender(Search):
    cdef bint blend_measured(self, double *action) noexcept nogil:
        """The mean of the recent successes that the model likes best. False if there is none.

        Where the acceptable region is convex, that mean is acceptable too.
        """
        cdef Py_ssize_t i, best, row, count = 0, used = 0
        cdef Py_ssize_t first = self.store.row_of(max(self.store.inferred, self.first_allowed))
        cdef Py_ssize_t[CANDIDATES] rows
        cdef double[CANDIDATES] values
        for row in range(self.store.count - 1, first - 1, -1):
            if count < CANDIDATES and isfinite(self.store.losses[row]) and (
                not count or self.failures.log_odds(self.store.point(row)) < 0
            ) and not self.limiting.shortfall(self.store.point(row), 1, False):
                rows[count], values[count] = row, self.store.losses[row]
                if self.model.has_fit():
                    values[count] = self.model.predict(self.store.point(row))
                count += 1
        while used < min(count, 1 if self.is_discrete else 1 + count // 12):
            best = 0
            for i in range(count):
                if values[i] < values[best]:
                    best = i
            used, values[best] = used + 1, INFINITY
            for i in range(self.action_size):
                action[i] = self.store.action(rows[best])[i] if used == 1 else (
                    action[i] + (self.store.action(rows[best])[i] - action[i]) / used
                )
        return used > 0

    cdef bint find_safe(self, double *action) noexcept nogil:
        """If the centre is over a limit, the best action that was measured to be within them."""
        cdef Py_ssize_t row, best = -1
        if not self.limiting.shortfall(self.region.center, 0, False):
            return False
        for row in range(self.store.row_of(self.first_allowed), self.store.count):
            if self.limiting.has_held(row, CLEAR) and (
                best < 0 or self.store.losses[row] < self.store.losses[best]
            ):
                best = row
        if best >= 0:
            memcpy(action, self.store.action(best), self.action_size * sizeof(double))
        return best >= 0

    cdef int guess_for(self, const double *context, double *action) except -1 nogil:
        if not self.context_size:
            return self.guess(action)
        self.plan()
        if not self.size or (context == NULL and self.store.total() == self.rebuilt_at):
            memcpy(action, self.best, self.action_size * sizeof(double))
            return 0
        self.adviser.prepare(False)
        self.steering.aim(self.adviser, self.point, context)
        if self.model.has_fit():
            self.steering.write_slopes(self.slopes, self.model.filter.slopes)
            self.pick_categories(self.point, 1)
            self.steering.advance(self.adviser, self.point, 1)
        elif not self.model.epoch_start:
            memcpy(action, self.best, self.action_size * sizeof(double))
            return 0
        self.realise_safely(self.adviser, action, 1)
        self.keep_start(action)
        return 0

    cdef int guess(self, double *action) except -1 nogil:
        """The centre, unless the measurements speak against it. It changes nothing that follows."""
        cdef const double *chosen = self.best
        cdef const double *rival = NULL
        self.plan()
        cdef bint has_model = self.model.has_fit()
        if self.is_confirming():
            memcpy(action, self.confirmation.action, self.action_size * sizeof(double))
            return 0
        if self.store.total() != self.rebuilt_at:
            if self.failures.is_recent():
                if self.blend_measured(self.planned):
                    chosen = self.planned
            elif self.is_discrete and has_model and not self.hold_until:
                # Rounding the centre can miss the best of its neighbours.
                if self.blend_measured(self.planned):
                    if self.predict(self.planned) < self.predict(self.best) or (
                        self.limiting.shortfall(self.point, 1, False)
                    ):
                        chosen = self.planned
            if self.limiting.is_breached and self.find_safe(self.planned):
                chosen = self.planned
            if has_model and self.is_comparable and not self.model.noise.now.level_drift:
                rival = self.control.best_by_evidence(
                    chosen, max(self.model.epoch_start, self.first_allowed),
                    self.model.whole_noise(),
                )
        memcpy(action, chosen if rival == NULL else rival, self.action_size * sizeof(double))
        if rival == NULL or rival == chosen:
            self.keep_start(action)
        return 0

    cdef bint is_confirming(self) noexcept nogil:
        """Whether the recommendation stays the one that has been put to a comparison."""
        return self.confirmation.is_asking() or (
            self.store.total() < self.confirmation.expires
        )

    cdef void keep_start(self, double *action) noexcept nogil:
        """Undo the moves that there is no evidence for. `point` has the context's features."""
        cdef Py_ssize_t i, attempt
        cdef bint is_any_needed = False
        if not self.model.has_fit() or self.failures.count or self.baseline.now.is_unsafe:
            return
        self.locate(action, self.point)
        memcpy(self.rounded, self.point, self.model.dim * sizeof(double))
        for i in range(self.size):
            if self.significance.is_needed[i] and (
                i < self.curved or self.point[i] > self.model.start[i]
            ):
                is_any_needed = True
        for attempt in range(2 if is_any_needed else 1):
            memcpy(self.spare, self.control.start, self.action_size * sizeof(double))
            if is_any_needed:
                memcpy(self.spare, action, self.action_size * sizeof(double))
                self.reset(self.spare, attempt)
            if not vec.squared_distance(self.spare, action, self.action_size):
                continue
            self.locate(self.spare, self.rounded)
            if not self.limiting.shortfall(self.rounded, 0, False) and (
                not is_any_needed or self.is_feasible(self.spare)
            ):
                memcpy(action, self.spare, self.action_size * sizeof(double))

    cdef void reset(self, double *action, bint takes_choices) noexcept nogil:
        """Give the start's values to the numbers, or else the choices, that are not needed."""
        cdef Py_ssize_t i
        if takes_choices or not self.region.has_own_axes:
            return
        # An axis that the noise hides may still matter, so only moves that gain little are undone.
        memcpy(self.rounded, self.model.start, self.size * sizeof(double))
        cdef double loss = self.model.predict(self.point), cost
        cdef double spare = NEGLIGIBLE * (self.model.predict(self.rounded) - loss)
        memcpy(self.rounded, self.point, self.size * sizeof(double))
        for i in range(self.curved):
            cost = 0
            if self.significance.is_needed[i] and self.significance.is_doubtful(i):
                self.rounded[i] = self.model.start[i]
                cost = max(self.model.predict(self.rounded) - loss, 0.0)
                self.rounded[i] = self.point[i]
            elif self.significance.is_needed[i]:
                continue
            if cost <= max(spare, 0.0):
                action[self.variables[i]] = self.control.start[self.variables[i]]
                spare -= cost

    cdef bint is_feasible(self, const double *action) noexcept nogil:
        """For an action at `rounded`, which differs on a few axes from one at `point`."""
        return self.planner.keeps_rows(self.point, self.rounded)
