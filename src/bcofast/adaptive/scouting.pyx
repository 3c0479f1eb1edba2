"""A staircase of tests that finds the scale of the scores, of which the set says little.

It rests on no model. A test grows after one ordinary loss, and shrinks after two unusual ones.
"""

cimport cython
from libc.math cimport fabs, isfinite, isnan, log, pow

from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp, sort
from bcofast.estimation.shape cimport Probe

cdef double HASTE = 3  # the factor by which tests grow, up to the cautious size
cdef double HIT = 0.7  # the chance that a test of the right scale gives an unusual loss
cdef double GROSS = 3  # a test with this surprise is not repeated

cdef enum:
    HASTY_ROUNDS = 5
    RUNGS = 4  # the most tests that are open at once
    ORDINARY = 24  # losses, among which a test's is ranked
    WINDOW = 96  # rounds, in which they are looked for


cdef inline double cautious_size(double spread) noexcept nogil:
    """It is small beside both the set and 1, which is the scale of a loss such as exp(miss)."""
    return tuned.cautious * min(spread, 1.0)


cdef double next_test(Staircase *now, double spread, Py_ssize_t open_asks,
                      bint has_model) noexcept nogil:
    """Its size, or 0 for an ordinary round. With asks open, a few climb ahead of the losses."""
    now.ceiling = max(now.ceiling, spread)
    if not now.size:
        now.size = cautious_size(spread) / pow(HASTE, HASTY_ROUNDS)
    if open_asks == 2 * RUNGS and now.size < cautious_size(spread) / HASTE**2 and not has_model:
        now.size, now.asks = cautious_size(spread) / HASTE**2, 0
    cdef double rung = now.asks % (open_asks + 1 + has_model) - has_model
    now.asks += 1
    return now.size * pow(tuned.test_growth, rung) if 0 <= rung < RUNGS else 0


@cython.final
cdef class ScaleSearch(Stateful):
    def __init__(self, Observations store not None):
        self.store, self.ordinary = store, self.scratch(ORDINARY)
        self.keep_struct("now", &self.now, sizeof(Staircase))

    cdef void begin(self, double size) noexcept nogil:
        self.now = Staircase(size, self.now.ceiling, 0, 0, 0)

    cdef Rank rank(self, double size) noexcept nogil:
        """The latest loss, among those of ordinary rounds and of tests under half this size."""
        cdef Py_ssize_t row, n = 0, last = self.store.count - 1
        cdef double *ordinary = self.ordinary
        cdef double loss = self.store.losses[last]
        cdef const Probe *probe
        for row in range(last - 1, max(last - WINDOW, -1), -1):
            probe = <const Probe *>self.store.point(row)
            if n < ORDINARY and isfinite(self.store.losses[row]) and (
                probe.size or fabs(probe.score - probe.center) < size / 2
            ):
                ordinary[n], n = self.store.losses[row], n + 1
        if n < 4 or isnan(loss):
            return Rank(0, HIT)
        sort(ordinary, n)
        cdef Py_ssize_t low = n // 20, high = <Py_ssize_t>(tuned.ordinary_share * n)
        cdef double chance = min((n - high + low + 1.0) / (n + 1), HIT)
        if ordinary[low] <= loss <= ordinary[high]:
            return Rank(0, chance)
        cdef double beyond = max(loss - ordinary[n - 1], ordinary[0] - loss, 0.0)
        return Rank(1 + beyond / (ordinary[n - 1] - ordinary[0] + 1e-300), chance)

    cdef void observe(self, Py_ssize_t open_asks) noexcept nogil:
        """The latest observation is of a test."""
        cdef Staircase *now = &self.now
        cdef const Probe *probe = <const Probe *>self.store.point(self.store.count - 1)
        cdef double size = fabs(probe.score - probe.center), old = now.size
        cdef Rank rank = self.rank(size)
        if isnan(self.store.losses[self.store.count - 1]):
            return
        if size < now.size / HASTE and now.size < now.ceiling:
            # It is late, or else rounding or a bound has cut it short.
            now.size *= tuned.test_growth if not (open_asks and size) else 1
        elif rank.surprise:
            now.evidence += log(HIT / rank.chance) + (rank.surprise > GROSS)
            if not self.is_plausible():
                now.size = max(now.size, size * (tuned.test_growth if rank.surprise < 2 else 1))
            elif now.was_unusual or rank.surprise > GROSS:
                now.size = clamp(size / tuned.test_shrinkage, now.size / HASTE, now.size)
            now.was_unusual = not now.was_unusual
        elif now.size < now.ceiling:
            now.evidence = max(now.evidence + log((1 - HIT) / (1 - rank.chance)), 0.0)
            size *= HASTE if size < cautious_size(now.ceiling) / 2 else tuned.test_growth
            now.size, now.was_unusual = max(now.size, size), False
        else:
            now.evidence += 1  # noise hides the largest test that the set allows
        now.size = min(now.size, now.ceiling)
        if now.size != old:
            now.asks = 0

    cdef bint is_plausible(self) noexcept nogil:
        """Whether the model may begin. The search goes on beside it."""
        return self.now.evidence >= tuned.plausible

    cdef bint is_settled(self) noexcept nogil:
        return self.now.evidence >= tuned.settled
