"""The first rounds: probes that start tiny, and grow until they plainly raise the loss.

A roomy set or a large feature makes the prior's scores far wider than any that are worth playing.
"""

cimport cython
from libc.math cimport INFINITY, exp, log, sqrt

cdef enum:
    CAPACITY = 128
    QUIET = 5  # the first probes, which show how the loss varies when left alone
    RECENT = 2  # a loss is compared with all but this many before its streak
    MOST_FILLERS = 7  # with many asks open, only one in so many risks the new rung
cdef double FIRST_RUNG = 5e-8, QUIET_GROWTH = 10
# The factor from rung to rung. It is longer when each loss takes many asks to arrive.
cdef double STRIDE = 3.85, STRIDE_PER_ASK = 1.3, LONGEST_STRIDE = 23
cdef double STANDS_OUT = 3  # a z-score
cdef double CONFIRMING = 40  # after a z-score beyond this, a lower rung is enough to confirm it
# Scouting ends when a streak's log z-scores, of at most log(LOUDEST) each, sum to NEEDED, plus
# SUSPICION for each factor of e by which the rung is below 1.
cdef double LOUDEST = 18, NEEDED = 4.3, SUSPICION = 0.6
# The ceiling is then where the z-score would have been TARGET, for a loss between linear and
# quadratic; but at least LEAST_CEILING of the probe's square.
cdef double TARGET = 0.6, POWER = 1.1, LEAST_CEILING = 1e-4
cdef double TRIM = 10  # a loss may lie this many times the others' range beyond them


@cython.final
cdef class Scout(Stateful):
    def __init__(self):
        self.rung, self.ceiling = FIRST_RUNG * QUIET_GROWTH**(QUIET - 1) * STRIDE, INFINITY
        self.offsets = self.keep_doubles("offsets", CAPACITY)
        self.losses = self.keep_doubles("losses", CAPACITY)
        self.keep_int("done", &self.done)
        self.keep_int("count", &self.count)
        self.keep_int("streak", &self.streak)
        self.keep_double("rung", &self.rung)
        self.keep_double("doubt", &self.doubt)
        self.keep_double("evidence", &self.evidence)
        self.keep_double("suggested", &self.suggested)
        self.keep_double("level", &self.level)
        self.keep_double("unit", &self.unit)
        self.keep_double("ceiling", &self.ceiling)

    cdef double next_rung(self, int64_t turn, Py_ssize_t waiting) noexcept nogil:
        """Sides alternate, so that a slope is not taken for a rise."""
        cdef int64_t ahead = self.count + waiting, spacing = 1 + min(waiting // 2, MOST_FILLERS)
        if ahead < QUIET and self.rung < 1:
            return FIRST_RUNG * QUIET_GROWTH**<double>ahead * (1 if turn & 1 else -1)
        turn += (spacing - 1) * QUIET  # the first ask after the quiet ones is no filler
        if turn % spacing:
            return self.rung / LONGEST_STRIDE**2 * (1 if turn & 1 else -1)
        return self.rung * (1 if turn // spacing & 1 else -1)

    cdef void climb(self, double rung, Py_ssize_t waiting) noexcept nogil:
        cdef double stride = min(STRIDE + STRIDE_PER_ASK * waiting, LONGEST_STRIDE)
        self.rung = max(self.rung, min(rung * stride, 1.0))

    cdef void record(self, double rung, double offset, double doubt, double loss,
                     Py_ssize_t waiting) noexcept nogil:
        cdef double z = 0
        if self.count == CAPACITY:
            self.count = CAPACITY // 2
        cdef bint is_test = self.count >= QUIET and rung * LONGEST_STRIDE > self.rung
        if is_test:
            self.summarise(max(<int64_t>QUIET, self.count - RECENT - self.streak - waiting))
            z = min((loss - self.level) / (self.unit + 1e-300), 1e300)
        self.offsets[self.count], self.losses[self.count] = offset, loss
        self.count += 1
        self.doubt += (doubt - self.doubt) / self.count
        if z > STANDS_OUT:
            self.streak += 1
            self.evidence += log(min(z, LOUDEST))
            self.suggested += 2 * log(rung) + max(POWER * log(TARGET / z), log(LEAST_CEILING))
            self.rung = min(self.rung, rung * max(min(sqrt(CONFIRMING / z), 1.0), 1 / STRIDE))
            if self.evidence > NEEDED - SUSPICION * log(rung):
                self.done, self.ceiling = True, self.doubt * exp(self.suggested / self.streak)
        elif is_test:
            self.streak, self.evidence, self.suggested = 0, 0, 0
            self.done = rung == 1
            self.climb(rung, waiting)
        if self.done:
            self.summarise(self.count)
            if not self.unit:  # a constant loss has no scale
                self.done, self.ceiling = False, INFINITY

    cdef double trimmed(self, Py_ssize_t i) noexcept nogil:
        return min(max(self.losses[i], self.lowest), self.highest)

    cdef void summarise(self, Py_ssize_t n) noexcept nogil:
        """Set `level` and `unit` from the first n losses."""
        cdef double least = INFINITY, low = INFINITY, high = -INFINITY, most = -INFINITY
        cdef Py_ssize_t i
        for i in range(n):
            low, least = min(low, max(least, self.losses[i])), min(least, self.losses[i])
            high, most = max(high, min(most, self.losses[i])), max(most, self.losses[i])
        self.lowest = max(least, low - TRIM * (high - low))
        self.highest = min(most, high + TRIM * (high - low))
        cdef double width = self.highest - self.lowest, total = 0, squares = 0, share
        self.level, self.unit = self.lowest, 0
        if width:
            for i in range(n):
                share = (self.trimmed(i) - self.lowest) / width
                total += share
                squares += share * share
            self.level += width * total / n
            self.unit = width * sqrt(squares / n - (total / n)**2)
