"""The first rounds: probes that start tiny, and grow until they plainly raise the loss.

A roomy set or a large feature makes the prior's scores far wider than any that are worth playing.
"""

cimport cython
from libc.math cimport INFINITY, exp, log, sqrt

cdef enum:
    CAPACITY = 256
    QUIET = 5  # the first probes, which show how the loss varies when left alone
    # These follow each high loss on a low rung, where a false stop would be costly. An even number
    # keeps the tests' sides alternating.
    CONTROLS = 6
    CROWD = 7  # with many asks open, this many controls come between two tests
cdef double LAST_QUIET = 5e-4, QUIET_GROWTH = 10
cdef double LOW_RUNG = 0.05
cdef double CONTROL = 1e-3, SMALL = 0.1  # of the rung: a control, and the most that counts as one
# The factor from rung to rung. It is longer when each loss takes many asks to arrive.
cdef double STRIDE = 3.85, STRIDE_PER_ASK = 4, LONGEST_STRIDE = 23

cdef double HIGH = 3, UNMOVED = 1  # z-scores
# A run's evidence is the sum of its high losses' log z-scores, of at most log(LOUDEST) each, less
# SETBACK for each other loss. Scouting ends at NEEDED, plus SUSPICION for each factor of e by
# which the rung is below 1.
cdef double LOUDEST = 18, SETBACK = 2, NEEDED = 3.6, SUSPICION = 0.3
# The ceiling is then where the z-score would have been TARGET, for a loss between linear and
# quadratic; but at least LEAST_CEILING of the probe's square.
cdef double TARGET = 0.8, POWER = 1.1, LEAST_CEILING = 1e-4
cdef double HEADROOM = 9  # the ceiling over a harmless probe's square, if scouting is cut short
cdef double TRIM = 10  # a loss may lie this many times the others' range beyond them


cdef inline double stride(Py_ssize_t waiting) noexcept nogil:
    return min(STRIDE + STRIDE_PER_ASK * waiting, LONGEST_STRIDE)


@cython.final
cdef class Scout(Stateful):
    def __init__(self):
        self.rung, self.ceiling = LAST_QUIET * STRIDE, INFINITY
        self.rungs = self.keep_doubles("rungs", CAPACITY)
        self.offsets = self.keep_doubles("offsets", CAPACITY)
        self.losses = self.keep_doubles("losses", CAPACITY)
        self.keep_int("done", &self.done)
        self.keep_int("count", &self.count, 0, CAPACITY)
        self.keep_int("suspect", &self.suspect, 0, CAPACITY - 1)
        self.keep_int("owed", &self.owed)
        self.keep_double("rung", &self.rung)
        self.keep_double("doubt", &self.doubt)
        self.keep_double("level", &self.level)
        self.keep_double("unit", &self.unit)
        self.keep_double("ceiling", &self.ceiling)

    cdef double next_rung(self, int64_t turn, Py_ssize_t waiting) noexcept nogil:
        """Sides alternate, so that a slope is not taken for a rise."""
        cdef int64_t ahead = self.count + waiting, spacing = 1 + min(waiting // 2, CROWD)
        cdef double rung = self.rung, side = 1 if turn & 1 else -1
        if ahead < QUIET and rung < 1:
            return side * LAST_QUIET / QUIET_GROWTH**(QUIET - 1.0 - ahead)
        if self.count <= QUIET:
            rung = max(rung, LAST_QUIET * stride(waiting))
        turn += (spacing - 1) * QUIET  # the first ask after the quiet ones is a test
        if self.owed or turn % spacing:
            return side * CONTROL * rung
        return rung if (turn // spacing) & 1 else -rung

    cdef void climb(self, double rung, Py_ssize_t waiting) noexcept nogil:
        self.rung = max(self.rung, min(rung * stride(waiting), 1.0))

    cdef void record(self, double rung, double offset, double doubt, double loss,
                     Py_ssize_t waiting) noexcept nogil:
        if self.count == CAPACITY:
            self.count, self.suspect = QUIET, 0
        cdef Py_ssize_t i = self.count
        cdef double z
        self.rungs[i], self.offsets[i], self.losses[i] = rung if i >= QUIET else 0, offset, loss
        self.count += 1
        self.doubt += (doubt - self.doubt) / self.count
        if self.rungs[i] > SMALL * self.rung:
            self.summarise(SMALL * rung)
            z = self.z_score(i)
            if z > HIGH:
                if not self.suspect:
                    self.rung, self.suspect = rung, i
                self.owed = CONTROLS if rung < LOW_RUNG and waiting < CROWD else 0
            elif not self.suspect:
                self.done = rung == 1
                if waiting > CROWD and 1 / STRIDE <= rung < 1 and z < UNMOVED:
                    # One more rung would keep the whole crowd waiting.
                    self.done, self.ceiling = True, self.doubt * rung * rung * HEADROOM
                self.climb(rung, waiting)
        elif self.owed:
            self.owed -= 1
        if self.suspect and not self.owed:
            self.judge()
        if self.done:
            self.summarise(INFINITY)
            if not self.unit:  # a constant loss has no scale
                self.done, self.ceiling = False, INFINITY

    cdef void judge(self) noexcept nogil:
        """End scouting, or dismiss the run of high losses, or wait for more."""
        cdef double z, evidence = 0, suggested = 0, highs = 0
        cdef Py_ssize_t i
        self.summarise(SMALL * self.rung)
        for i in range(self.suspect, self.count):
            if self.rungs[i] > SMALL * self.rung:
                z = self.z_score(i)
                evidence += log(min(z, LOUDEST)) if z > HIGH else -SETBACK
                if z < -HIGH:  # one side is better, so the probes are not yet too wide
                    evidence = -INFINITY
                if z > HIGH:
                    highs += 1
                    suggested += 2 * log(self.rungs[i])
                    suggested += max(POWER * log(TARGET / z), log(LEAST_CEILING))
        if evidence > NEEDED - SUSPICION * log(self.rung):
            self.done, self.ceiling = True, self.doubt * exp(suggested / highs)
        elif evidence <= 0:
            self.done, self.suspect = self.rung == 1, 0
            self.climb(self.rung, 0)

    cdef double z_score(self, Py_ssize_t i) noexcept nogil:
        return min((self.losses[i] - self.level) / (self.unit + 1e-300), 1e300)

    cdef double trimmed(self, Py_ssize_t i) noexcept nogil:
        return min(max(self.losses[i], self.lowest), self.highest)

    cdef void summarise(self, double limit) noexcept nogil:
        """Set `level`, `unit` and the trim from the losses on rungs up to `limit`."""
        cdef double least = INFINITY, low = INFINITY, high = -INFINITY, most = -INFINITY
        cdef Py_ssize_t i, n = 0
        for i in range(self.count):
            if self.rungs[i] <= limit:
                n += 1
                low, least = min(low, max(least, self.losses[i])), min(least, self.losses[i])
                high, most = max(high, min(most, self.losses[i])), max(most, self.losses[i])
        self.lowest = max(least, low - TRIM * (high - low))
        self.highest = min(most, high + TRIM * (high - low))
        cdef double width = self.highest - self.lowest, total = 0, squares = 0, share
        self.level, self.unit = self.lowest, 0
        if not width:
            return
        for i in range(self.count):
            if self.rungs[i] <= limit:
                share = (self.trimmed(i) - self.lowest) / width
                total += share
                squares += share * share
        self.level += width * total / n
        self.unit = width * sqrt(squares / n - (total / n)**2)
