"""Rounds that are spent on comparing the recommendation with the start."""

cimport cython
from libc.math cimport NAN, fabs, isfinite, sqrt
from libc.string cimport memcpy

from bcofast.estimation.constants cimport tuned

cdef double SPACING = 0.5  # the epoch grows by this share between two measurements of the start

cdef enum:
    FIRST_ROUNDS = 24  # of an epoch, beyond twice the dimension


@cython.final
cdef class Baseline(Stateful):
    def __init__(self, LossModel model not None):
        self.model = model
        self.keep_struct("now", &self.now, sizeof(StartLosses))
        self.keep_int("due", &self.due)

    cdef void follow_epoch(self) noexcept nogil:
        # A model that starts again in its first few rounds has not seen the system change.
        if self.model.epoch_start > self.now.epoch_start + FIRST_ROUNDS // 2:
            self.now = StartLosses(self.model.epoch_start, 0, 0, 0, 0, self.now.is_unsafe)

    cdef void note(self, double loss, const double *center, bint is_safe) noexcept nogil:
        """A loss at the start, of which the model does not know yet."""
        self.follow_epoch()
        self.now.is_unsafe = not (is_safe and isfinite(loss))
        if isfinite(loss):
            self.now.count, self.now.total = self.now.count + 1, self.now.total + loss
            # With a context the centre is only part of a point, and the start is never due.
            if self.model.has_fit() and self.model.age() > FIRST_ROUNDS and (
                self.model.dim == self.model.outputs
            ):
                self.now.paired_count += 1
                self.now.paired_total += loss - self.model.predict(center)

    cdef bint is_due(self, const double *center) noexcept nogil:
        """A large gain needs few measurements, and a small one makes them cheap."""
        cdef int64_t now = self.model.store.total()
        if now < self.due or self.now.is_unsafe or not self.model.has_fit() or (
            self.model.age() < FIRST_ROUNDS + 2 * self.model.outputs
        ):
            return False
        self.follow_epoch()
        self.due = now + <int64_t>(SPACING * self.model.age())
        cdef double count = self.now.count, total = self.now.total
        total -= count * self.model.predict(center)
        cdef double clear = tuned.clear_gain * self.model.whole_noise()
        cdef double wandered = self.model.noise.now.level_drift * self.model.age()
        if fabs(total) > clear * sqrt(count + count * count * wandered):
            return False
        # Where the level wanders, a loss's neighbours in time still show it.
        return not wandered or fabs(self.now.paired_total) <= clear * sqrt(self.now.paired_count)


@cython.final
cdef class Confirmation(Stateful):
    def __init__(self, Table table not None, start):
        self.table, self.action = table, self.keep_doubles("action", len(start))
        self.kept["action"][:] = start
        self.keep_part("table", table)
        self.keep_int("asked", &self.asked, 0)
        self.keep_int("starts_first", &self.starts_first, 0, 1)
        self.keep_int("first_tag", &self.first_tag, 1)
        self.keep_int("expires", &self.expires)
        self.first_tag = 1

    cdef bint is_consistent(self) except -1:
        return self.asked <= self.table.count and self.table.count % 2 == 0

    cdef int extend(self, const double *action, Py_ssize_t pairs, bint is_same) except -1:
        """Plan more pairs. The earlier ones still count if they were of the same action."""
        cdef Py_ssize_t i, first = self.table.count if is_same else 0
        self.table.reserve(first + 2 * pairs)
        if not is_same:
            self.first_tag, self.asked = self.first_tag + self.table.count, 0
            memcpy(self.action, action, len(self.kept["action"]) * sizeof(double))
        self.table.count = first + 2 * pairs
        for i in range(first * self.table.width, self.table.count * self.table.width):
            self.table.rows[i] = NAN
        return 0
