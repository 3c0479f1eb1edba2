"""The first rounds: probes that start tiny, and grow until they plainly raise the loss.

A roomy set or a large feature makes the prior's scores far wider than any that are worth playing.
"""

cimport cython
from libc.math cimport INFINITY, exp, log, sqrt

cdef enum:
    CAPACITY = 64
    QUIET = 5  # the first probes, which show how the loss varies when left alone
    RECENT = 2  # a loss is compared with all but this many before its streak
cdef double FIRST_RUNG = 5e-8, QUIET_GROWTH = 10, GROWTH = 3.85
cdef double LEAD = 20  # the most that a rung may exceed the highest whose loss is known
cdef double STANDS_OUT = 3  # a z-score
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
        self.rung, self.ceiling = FIRST_RUNG * QUIET_GROWTH**(QUIET - 1) * GROWTH, INFINITY
        self.offsets = self.keep_doubles("offsets", CAPACITY)
        self.losses = self.keep_doubles("losses", CAPACITY)
        self.keep_int("done", &self.done)
        self.keep_int("count", &self.count)
        self.keep_int("streak", &self.streak)
        self.keep_double("rung", &self.rung)
        self.keep_double("doubt", &self.doubt)
        self.keep_double("evidence", &self.evidence)
        self.keep_double("excess", &self.excess)
        self.keep_double("level", &self.level)
        self.keep_double("unit", &self.unit)
        self.keep_double("ceiling", &self.ceiling)

    cdef double next_rung(self, Py_ssize_t waiting) noexcept nogil:
        cdef double ahead = self.count + waiting
        return FIRST_RUNG * QUIET_GROWTH**ahead if ahead < QUIET and self.rung < 1 else self.rung

    cdef void climb(self, double rung) noexcept nogil:
        if self.count != QUIET:
            self.rung = max(self.rung, min(self.rung * GROWTH, rung * LEAD, 1.0))

    cdef void record(self, double rung, double offset, double doubt, double loss) noexcept nogil:
        cdef double z = 0
        if self.count == CAPACITY:
            self.count = CAPACITY // 2
        if self.count >= QUIET:
            self.summarise(max(<int64_t>QUIET, self.count - RECENT - self.streak))
            z = min((loss - self.level) / (self.unit + 1e-300), 1e300)
        self.offsets[self.count], self.losses[self.count] = offset, loss
        self.count += 1
        self.doubt += (doubt - self.doubt) / self.count
        if z > STANDS_OUT:
            self.streak += 1
            self.evidence += log(min(z, LOUDEST))
            self.excess += log(z / TARGET)
            if self.evidence > NEEDED - SUSPICION * log(rung):
                self.done = True
                self.ceiling = self.doubt * rung * rung * max(
                    exp(-POWER * self.excess / self.streak), LEAST_CEILING
                )
        else:
            self.streak, self.evidence, self.excess = 0, 0, 0
            self.done = rung == 1 and self.count > QUIET
            self.climb(rung)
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
