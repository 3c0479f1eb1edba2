"""A check that rests on no model: is a point that was measured better than the best guess?"""

cimport cython
from libc.math cimport INFINITY, isfinite, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec

cdef enum:
    RECENT = 12  # rounds, beyond the dimension, that a challenger must have beaten
    REPLAYS = 9  # five of the challenger and four of the incumbent

# The rounds grow by this share between two comparisons.
cdef double SPACING = 0.3
# A gap that is less than this share of the gain over the start does not justify starting again.
cdef double MATERIAL = 0.1
# Standard errors that make a difference clear, even for the luckiest of a thousand rounds.
cdef double CLEAR = 4
# Beside a gap of this share, the model's noise is its own error, from a wall that it cannot fit.
cdef double BLIND = 1e-4


@cython.final
cdef class Control(Stateful):
    def __init__(self, Observations store not None, start):
        self.store, self.start = store, self.constant(start)
        self.challenger = self.keep_doubles("challenger", store.action_size)
        self.incumbent = self.keep_doubles("incumbent", store.action_size)
        self.keep_struct("now", &self.now, sizeof(Comparison))
        self.keep_int("due", &self.due)
        self.keep_int("start_round", &self.start_round)
        self.keep_int("start_is_due", &self.start_is_due)
        self.keep_int("comparisons", &self.comparisons, 0)
        self.keep_int("last_win", &self.last_win)
        self.keep_int("to_ask", &self.to_ask, 0, REPLAYS)
        self.keep_int("told", &self.told, 0, REPLAYS)
        memcpy(self.challenger, self.start, store.action_size * sizeof(double))
        memcpy(self.incumbent, self.start, store.action_size * sizeof(double))
        self.now.start_loss, self.told, self.last_win = INFINITY, REPLAYS, -1

    cdef bint is_due(self, int64_t since, Py_ssize_t open_asks) noexcept nogil:
        """Whether a comparison begins. The caller must then write the `incumbent`."""
        cdef int64_t rounds = self.store.total()
        if rounds < self.due:
            return False
        self.due = rounds + RECENT + rounds // 50
        cdef Py_ssize_t best = self.least_row(since)
        cdef double bar = self.recent_least()
        cdef bint has_rival = best >= 0 and self.store.losses[best] < bar
        cdef bint takes_start = self.start_is_due or (
            self.now.start_loss < bar and not (has_rival and self.comparisons % 2)
        )
        if bar == INFINITY or not (takes_start or has_rival):
            return False
        memcpy(self.challenger, self.start if takes_start else self.store.action(best),
               self.store.action_size * sizeof(double))
        self.now = Comparison(self.now.start_loss, bar, INFINITY, -INFINITY, INFINITY, -INFINITY)
        self.to_ask, self.told, self.start_is_due = 1, 0, False
        self.comparisons += 1
        self.due = rounds + 2 * (RECENT + open_asks) + <int64_t>(SPACING * rounds)
        return True

    cdef const double *next_replay(self) noexcept nogil:
        self.to_ask -= 1
        return self.incumbent if self.to_ask % 2 else self.challenger

    cdef bint observe(self, double noise) noexcept nogil:
        """Note the latest observation. Returns whether it shows the challenger to be far better."""
        cdef Py_ssize_t n = self.store.action_size
        cdef const double *action = self.store.action(self.store.count - 1)
        cdef double loss = self.store.losses[self.store.count - 1]
        cdef Comparison *now = &self.now
        if not isfinite(loss):
            return False
        if not vec.squared_distance(action, self.start, n):
            now.start_loss, self.start_round = loss, self.store.total() - 1
        if self.told == REPLAYS:
            return False
        if not vec.squared_distance(action, self.challenger, n):
            now.challenger_least = min(now.challenger_least, loss)
            now.challenger_most = max(now.challenger_most, loss)
            self.to_ask = self.to_ask if self.told else REPLAYS - 1
        elif self.told and not vec.squared_distance(action, self.incumbent, n):
            now.incumbent_least = min(now.incumbent_least, loss)
            now.incumbent_most = max(now.incumbent_most, loss)
        else:
            return False
        self.told += 1
        cdef double gap = (now.bar if self.told == 1 else now.incumbent_least) - now.challenger_most
        cdef double gain = now.start_loss - now.challenger_most if now.start_loss < INFINITY else 0
        # The noise counts too, as a few rounds may all miss a rare large loss.
        noise *= gap > BLIND * noise
        if not gap > max(now.challenger_most - now.challenger_least, MATERIAL * gain, noise / 2):
            self.to_ask, self.told = 0, REPLAYS
            return False
        if self.told == REPLAYS:
            self.has_won_twice = self.last_win == self.comparisons - 1
            self.last_win = self.comparisons
        return self.told == REPLAYS

    cdef Py_ssize_t least_row(self, int64_t since) noexcept nogil:
        """That of the least loss measured from this round on, or -1."""
        cdef Py_ssize_t row, best = -1
        cdef double least = INFINITY
        for row in range(self.store.row_of(max(since, self.store.inferred)), self.store.count):
            if self.store.losses[row] < least:
                least, best = self.store.losses[row], row
        return best

    cdef double recent_least(self) noexcept nogil:
        cdef Py_ssize_t row, recent = RECENT + min(self.store.dim, RECENT)
        cdef double least = INFINITY
        for row in range(max(self.store.count - recent, 0), self.store.count):
            if self.store.losses[row] < least:
                least = self.store.losses[row]
        return least

    cdef double mean_at(self, const double *action, Py_ssize_t first, double *count) noexcept nogil:
        """Of the finite losses at this very action, from row `first` on."""
        cdef Py_ssize_t row
        cdef double total = 0
        count[0] = 0
        for row in range(first, self.store.count):
            if isfinite(self.store.losses[row]) and not vec.squared_distance(
                action, self.store.action(row), self.store.action_size
            ):
                total += self.store.losses[row]
                count[0] += 1
        return total / count[0]

    cdef const double *best_by_evidence(self, const double *action, int64_t since,
                                        double noise) noexcept nogil:
        """`action`, or one that the rounds from `since` on show to be clearly better."""
        cdef Py_ssize_t first = self.store.row_of(max(since, self.store.inferred))
        cdef double gap, own_count, count, own = self.mean_at(action, first, &own_count)
        if not own_count:  # the latest rounds lie about it, and so stand in for it
            gap = self.recent_least() - self.now.start_loss
            if 0 < gap < BLIND * noise or (
                self.start_round >= since and CLEAR * noise < gap < INFINITY
            ):
                return self.start
            return action
        cdef const double *rival = self.store.action(self.least_row(since))
        gap = own - self.mean_at(rival, first, &count)
        return rival if gap > CLEAR * noise * sqrt(1 / count + 1 / own_count) else action
