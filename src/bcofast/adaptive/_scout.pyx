"""The first rounds: probes that start tiny, and grow until they plainly raise the loss.

A roomy set or a large feature makes the prior's scores far wider than any that are worth playing.
"""

cimport cython
from libc.math cimport INFINITY, exp, fabs, log, pow, sqrt

cdef enum:
    CAPACITY = 256
    QUIET = 5  # the first probes, which show how the loss varies when left alone
    # These follow each high loss from a small test, where a false stop would be costly. An even
    # number keeps the tests' sides alternating.
    CONTROLS = 6
    CROWD = 7  # with many asks open, this many controls come between two tests
cdef double FIRST = 2e-3, FIRST_OF_MANY = 1e-2  # of the spread: alone, and with other asks open
# Those shrink, by up to MOST_UNEVEN, where the features' power mean of order -1/2 is under EVEN of
# their root mean square. For normal features of one size it is about a third.
cdef double EVEN = 0.1, MOST_UNEVEN = 1e-8
cdef double SMALL_TEST = 0.2  # of the typical spread
cdef double CONTROL = 1e-3, SMALL = 0.1  # of a test: a control, and the most that counts as one
# The factor from one harmless test to the next. It is a little longer when each loss takes many
# asks to arrive, but an overshoot costs its square.
cdef double STRIDE = 3.85, STRIDE_PER_ASK = 0.25, LONGEST_STRIDE = 6
cdef double LONGEST_RETREAT = 30  # the factor back from a high loss, which may be an outlier

cdef double HIGH = 3, UNMOVED = 1  # z-scores
cdef double AIM = 10  # once the loss moves, tests are sized for this z-score, were it quadratic
# A run's evidence is the sum of its high losses' log z-scores, of at most log(LOUDEST) each, less
# SETBACK for each other loss. Scouting ends at NEEDED, plus SUSPICION for each factor of e by
# which the test is below the typical spread.
cdef double LOUDEST = 18, SETBACK = 2, NEEDED = 3.6, SUSPICION = 0.3
# The ceiling is then where the z-score would have been TARGET, for a loss between linear and
# quadratic; but at least LEAST_CEILING of the test's square.
cdef double TARGET = 0.8, POWER = 1.1, LEAST_CEILING = 1e-4
# Scouting also ends at a harmless test within this factor of the typical spread. A crowd would
# wait long for another, so it settles for less, if the last two tests left the loss unmoved.
cdef double NEAR_ENOUGH = 1.5, NEAR_ENOUGH_FOR_MANY = 4
cdef double HEADROOM = 4  # the ceiling is then up to this many times the test's square
cdef double TRIM = 10  # a loss may lie this many times the others' range beyond them


@cython.final
cdef class Scout(Stateful):
    def __init__(self, Py_ssize_t dim):
        self.dim, self.ceiling = dim, INFINITY
        self.sizes = self.keep_doubles("sizes", CAPACITY)
        self.offsets = self.keep_doubles("offsets", CAPACITY)
        self.losses = self.keep_doubles("losses", CAPACITY)
        self.keep_int("done", &self.done)
        self.keep_int("count", &self.count, 0, CAPACITY)
        self.keep_int("suspect", &self.suspect, 0, CAPACITY - 1)
        self.keep_int("owed", &self.owed)
        self.keep_double("size", &self.size)
        self.keep_double("helpful", &self.helpful)
        self.keep_double("last_z", &self.last_z)
        self.keep_double("typical", &self.typical)
        self.keep_double("doubt", &self.doubt)
        self.keep_double("level", &self.level)
        self.keep_double("unit", &self.unit)
        self.keep_double("ceiling", &self.ceiling)

    cdef double next_probe(self, int64_t turn, const double *x, double spread,
                           Py_ssize_t waiting) noexcept nogil:
        """Sides alternate, so that a slope is not taken for a rise."""
        cdef int64_t spacing = 1 + min(waiting // 2, CROWD)
        cdef double size = min(self.size, spread), side = 1 if turn & 1 else -1
        if not size:
            size = (FIRST_OF_MANY if waiting else FIRST) * self.first_scale(x, spread)
        turn += (spacing - 1) * QUIET  # the first ask after the quiet ones is a test
        if self.count + waiting < QUIET or self.owed or turn % spacing:
            return side * CONTROL * size
        return size if (turn // spacing) & 1 else -size

    cdef double first_scale(self, const double *x, double spread) noexcept nogil:
        """A set wide enough for a small feature's weight is far too wide for a large feature's."""
        cdef double count = 0, squares = 0, smallness = 0
        cdef Py_ssize_t i
        if not spread:
            return 0
        for i in range(self.dim):
            if x[i]:
                count += 1
                squares += x[i] * x[i]
                smallness += 1 / sqrt(fabs(x[i]))
        cdef double evenness = (count / smallness)**2 / sqrt(squares / count)
        if self.count:
            spread = min(spread, self.typical)
        return spread * min(max(evenness / EVEN, MOST_UNEVEN), 1.0)

    cdef void climb(self, double size, Py_ssize_t waiting) noexcept nogil:
        self.size = max(self.size, size * min(STRIDE + STRIDE_PER_ASK * waiting, LONGEST_STRIDE))

    cdef void record(self, double size, double offset, const double *x, double spread, double loss,
                     Py_ssize_t waiting) noexcept nogil:
        if self.count == CAPACITY:
            self.count, self.suspect = QUIET, 0
        cdef Py_ssize_t i = self.count
        cdef double z = 0
        self.sizes[i], self.offsets[i], self.losses[i] = size if i >= QUIET else 0, offset, loss
        self.count += 1
        self.typical = self.typical * pow(spread / self.typical, 1.0 / (i + 1)) if i else spread
        self.doubt += (spread * spread - self.doubt) / self.count
        cdef double current = self.size or FIRST * self.first_scale(x, spread)
        cdef bint is_test = self.sizes[i] > SMALL * current
        if is_test:
            z = self.steer(i, waiting)
        elif self.owed:
            self.owed -= 1
        if self.suspect and not self.owed:
            self.judge()
        if is_test:
            if z <= HIGH and not self.suspect:
                self.top_out(size, z, waiting)
            self.last_z = z
        if self.done:
            self.summarise(INFINITY)
            if not self.unit:  # a constant loss has no scale
                self.done, self.ceiling = False, INFINITY

    cdef double steer(self, Py_ssize_t i, Py_ssize_t waiting) noexcept nogil:
        cdef double size = self.sizes[i]
        self.summarise(SMALL * size)
        cdef double z = self.z_score(i)
        if z < -HIGH:  # one side is better, so a rise on the other is only a slope
            self.helpful, self.suspect, self.owed = max(self.helpful, size), 0, 0
        if size <= self.helpful:
            z = 0
        if z > UNMOVED:
            self.size = size * max(sqrt(AIM / z), 1.0 if self.helpful else 1 / LONGEST_RETREAT)
        elif not self.suspect:
            self.climb(size, waiting)
        if z > HIGH:
            self.suspect = self.suspect or i
            self.owed = CONTROLS if size < SMALL_TEST * self.typical and waiting < CROWD else 0
        return z

    cdef void top_out(self, double size, double z, Py_ssize_t waiting) noexcept nogil:
        cdef bint is_hurried = waiting > CROWD and max(z, self.last_z) < UNMOVED
        if size * (NEAR_ENOUGH_FOR_MANY if is_hurried else NEAR_ENOUGH) >= self.typical:
            self.done, self.ceiling = True, min(size, self.typical)**2 * HEADROOM / max(z, 1.0)

    cdef double widest(self) noexcept nogil:
        return HEADROOM * self.typical**2

    cdef void judge(self) noexcept nogil:
        """End scouting, or dismiss the run of high losses, or wait for more."""
        cdef double z, evidence = 0, suggested = 0, highs = 0, size = self.sizes[self.suspect]
        cdef double limit = SMALL * min(size, self.size)
        cdef Py_ssize_t i
        self.summarise(limit)
        for i in range(self.suspect, self.count):
            if self.sizes[i] > limit:
                z = self.z_score(i)
                evidence += log(min(z, LOUDEST)) if z > HIGH else -SETBACK
                if z > HIGH:
                    highs += 1
                    suggested += 2 * log(self.sizes[i])
                    suggested += max(POWER * log(TARGET / z), log(LEAST_CEILING))
        if evidence > NEEDED + SUSPICION * max(log(self.typical / size), 0.0):
            self.done, self.ceiling = True, exp(suggested / highs)
        elif evidence <= 0:
            self.suspect, self.size = 0, max(self.size, size)

    cdef double z_score(self, Py_ssize_t i) noexcept nogil:
        return min((self.losses[i] - self.level) / (self.unit + 1e-300), 1e300)

    cdef double trimmed(self, Py_ssize_t i) noexcept nogil:
        return min(max(self.losses[i], self.lowest), self.highest)

    cdef void summarise(self, double limit) noexcept nogil:
        """Set `level`, `unit` and the trim from the losses of probes up to `limit`."""
        cdef double least = INFINITY, low = INFINITY, high = -INFINITY, most = -INFINITY
        cdef Py_ssize_t i, n = 0
        for i in range(self.count):
            if self.sizes[i] <= limit:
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
            if self.sizes[i] <= limit:
                share = (self.trimmed(i) - self.lowest) / width
                total += share
                squares += share * share
        self.level += width * total / n
        self.unit = width * sqrt(squares / n - (total / n)**2)
