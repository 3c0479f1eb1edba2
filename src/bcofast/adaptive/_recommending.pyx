"""What the default learner recommends: its centre, unless the measurements speak against that."""

from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy

cdef enum:
    CANDIDATES = 64  # of the latest successes, for a recommendation among measured points


cdef class Recommender(Search):
    cdef bint blend_measured(self, double *action) noexcept nogil:
        """The mean of the recent successes that the model likes best. False if there is none.

        Where the acceptable region is convex, that mean is acceptable too.
        """
        cdef Py_ssize_t i, best, row, count = 0, used = 0
        cdef Py_ssize_t[CANDIDATES] rows
        cdef double[CANDIDATES] values
        for row in range(self.store.count - 1, self.store.row_of(self.store.inferred) - 1, -1):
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
        for row in range(self.store.count if self.limiting.shortfall(self.region.center, 0, False)
                         else 0):
            if self.limiting.has_held(row) and (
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
        return self.realise_safely(self.adviser, action, 1)

    cdef int guess(self, double *action) except -1 nogil:
        """The centre, unless the measurements speak against it. It changes nothing that follows."""
        cdef const double *chosen = self.best
        cdef bint has_model = self.model.has_fit()
        self.plan()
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
                chosen = self.control.best_by_evidence(chosen, self.model.epoch_start,
                                                       self.model.whole_noise())
        memcpy(action, chosen, self.action_size * sizeof(double))
        return 0
