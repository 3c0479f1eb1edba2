"""A staircase of test probes that finds the scale of the scores, of which the set says little.

It rests on no model. A test grows after one ordinary loss, and shrinks after two unusual ones.
"""

cimport cython
from libc.math cimport fabs, isfinite, isnan, log, pow

from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport sort
from bcofast.estimation.score cimport Probe

cdef double HASTE = 3  # the factor by which tests grow, up to the cautious size
cdef double GROSS = 3  # a loss this many ranges beyond the ordinary ones is not repeated

cdef enum:
    HASTY_ROUNDS = 4
    RUNGS = 4  # the most tests that are open at once
    ORDINARY = 24  # losses, that a test's is ranked among
    WINDOW = 96  # rounds, in which they are looked for


@cython.final
cdef class ScaleSearch(Stateful):
    def __init__(self, Observations store not None):
        self.store, self.ordinary = store, self.scratch(ORDINARY)
        self.keep_struct("now", &self.now, sizeof(Search))

    cdef void begin(self) noexcept nogil:
        self.now = Search(0, self.now.ceiling, 0, 0, 0, 0)

    cdef double next_test(self, double spread, Py_ssize_t open_asks, bint has_model) noexcept nogil:
        """Its size, or 0 for an ordinary round. With asks open, a few climb ahead of the losses.

        The cautious size is small beside both the set and 1, the scale of a loss like exp(miss).
        """
        cdef Search *now = &self.now
        cdef double cautious = tuned.cautious * min(spread, 1.0)
        now.ceiling = max(now.ceiling, spread)
        if not now.size:
            now.size = cautious / HASTE**HASTY_ROUNDS
        if open_asks == 2 * RUNGS and not now.harmless:
            now.size, now.asks = max(now.size, cautious), 0
        cdef Py_ssize_t rung = <Py_ssize_t>now.asks % (open_asks + 1 + has_model) - has_model
        now.asks += 1
        return now.size * pow(tuned.scout_growth, rung) if 0 <= rung < RUNGS else 0

    cdef double surprise(self, double size, double *chance) noexcept nogil:
        """0 if the latest loss is ordinary among those of smaller probes, and otherwise 1 or more.

        It is more by the ranges that the loss lies beyond them all.
        """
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
        chance[0] = tuned.scout_hit
        if n < 4:
            return 0
        sort(ordinary, n)
        cdef Py_ssize_t high = <Py_ssize_t>(tuned.scout_rank * n)
        chance[0] = (n - high + n // 20 + 1.0) / (n + 1)
        if ordinary[n // 20] <= loss <= ordinary[high]:
            return 0
        return 1 + max(loss - ordinary[n - 1], ordinary[0] - loss, 0.0) / (
            ordinary[n - 1] - ordinary[0] + 1e-300
        )

    cdef void observe(self) noexcept nogil:
        """The latest observation is of a test."""
        cdef Search *now = &self.now
        cdef const Probe *probe = <const Probe *>self.store.point(self.store.count - 1)
        cdef double size = fabs(probe.score - probe.center), old = now.size
        if isnan(self.store.losses[self.store.count - 1]):
            return
        cdef double chance, surprise = self.surprise(size, &chance)
        if surprise:
            now.evidence += log(tuned.scout_hit / chance) + tuned.tail * (surprise > GROSS)
            if not self.is_plausible():
                now.size = min(max(now.size, size * (tuned.suspect_growth if surprise < 2 else 1)), now.ceiling)
            elif now.was_unusual or surprise > GROSS:
                now.size = min(now.size, size / tuned.scout_shrink)
            now.was_unusual = not now.was_unusual
        elif now.size < now.ceiling:
            now.evidence, now.was_unusual = max(now.evidence + log((1 - tuned.scout_hit) / (1 - chance)), 0.0), False
            now.harmless = max(now.harmless, size)
            size *= HASTE if size < tuned.cautious * min(now.ceiling, 1.0) / 2 else tuned.scout_growth
            now.size = min(max(now.size, size), now.ceiling)
        else:  # noise hides even the set's own scale
            now.evidence, now.harmless = now.evidence + 1, now.size
        if now.size != old:
            now.asks = 0

    cdef bint is_plausible(self) noexcept nogil:
        """Whether the model may start. The search goes on beside it."""
        return self.now.evidence >= tuned.scale_evidence

    cdef bint is_settled(self) noexcept nogil:
        return self.now.evidence >= tuned.confirmed
