"""Signs that the best weights have moved.

A sudden move raises both the loss and its scatter, where a change of load raises only the first
and more noise only the second. A slow move makes successive steps point the same way.
"""

cimport cython
from libc.math cimport fabs, log, sqrt

# The level and the scatter move at the rate HASTE / (count + HASTE), or more.
cdef double HASTE = 3, LEAST_RATE = 0.004
cdef double SETTLING = 20  # rounds before their least values are tracked
cdef double LEVEL_CREEP = 7e-4  # in standard deviations: the least level's rise in a round
cdef double SCATTER_CREEP = 4e-4  # the least scatter's, as a share of itself
cdef double LEAST_RISE = 0.17  # in standard deviations: a smaller rise is chance
cdef double LAG = 1.6  # the true rise, over that which the running means show so far
cdef double CONCESSION = 0.1  # the share of a rise that is accepted as lasting, at each reopening

cdef double OUTLIER = 3  # in standard deviations
cdef double SMALLER_OF_TWO = 2  # makes up for taking the smaller of two estimates of a variance
cdef double STEP = 2, STEP_ROUNDS = 6  # this many standard deviations, for this long, is a step
cdef double RUN_GROWTH = 2, RUN_DECAY = 0.7, LONGEST_RUN = 1e12
cdef double RUN_HASTE = 0.1, FASTEST_RATE = 0.1  # a run multiplies the rate by RUN_HASTE run

cdef double MOST_AGREEMENT = 0.3  # from one round
cdef double PROMPT = 0.6  # the growth that a unit of agreement brings at once
cdef double LASTING = 0.43  # and the drift that it brings, in units of the pace
cdef double DRIFT_DECAY = 0.055  # likewise
cdef double FASTEST_DRIFT = 0.25  # over the dimension
# A reopening adds this share of the drift that would have made it needless. Its logarithm counts
# as at most LARGEST_HINT, and is spread over at least SHORTEST_CALM rounds for each dimension.
cdef double HINT_SHARE = 0.23, LARGEST_HINT = 2, SHORTEST_CALM = 30


@cython.final
cdef class Watch(Stateful):
    def __init__(self):
        self.run = 1
        self.keep_double("count", &self.count)
        self.keep_double("level", &self.level)
        self.keep_double("scatter", &self.scatter)
        self.keep_double("best_level", &self.best_level)
        self.keep_double("best_scatter", &self.best_scatter)
        self.keep_double("run", &self.run)
        self.keep_double("last", &self.last)
        self.keep_double("streak", &self.streak)
        self.keep_double("nearest", &self.nearest)
        self.keep_double("drift", &self.drift)
        self.keep_double("credit", &self.credit)
        self.keep_double("calm", &self.calm)

    cdef double added_loss(self, double loss, double residual, double variance,
                           double clip) noexcept nogil:
        self.count += 1
        self.calm += 1
        variance = max(variance, self.scatter)
        # A step in the level makes only one large difference.
        cdef double square = (residual - self.last)**2 / 2
        self.last = residual
        square = min(square, residual * residual) * SMALLER_OF_TWO
        if square > OUTLIER * OUTLIER * variance:
            self.run = min(self.run * RUN_GROWTH, LONGEST_RUN)
        else:
            self.run = max(self.run * RUN_DECAY, 1.0)
        cdef double limit = clip * sqrt(self.run * variance)
        cdef double rate = max(HASTE / (self.count + HASTE), LEAST_RATE,
                               min(LEAST_RATE * RUN_HASTE * self.run, FASTEST_RATE))
        if self.count == 1:
            self.level, self.scatter = loss - residual, variance
        self.level += rate * min(max(loss - self.level, -limit), limit)
        self.scatter += rate * (min(square, limit * limit) + 1e-200 - self.scatter)
        if self.count <= SETTLING:
            self.best_level, self.best_scatter = self.level, self.scatter
            return 0
        self.best_level = min(self.best_level + LEVEL_CREEP * sqrt(self.scatter), self.level)
        self.best_scatter = min(self.best_scatter * (1 + SCATTER_CREEP), self.scatter)
        cdef double rise = min(self.level - self.best_level, sqrt(self.scatter - self.best_scatter))
        return LAG * rise if rise * rise > LEAST_RISE * LEAST_RISE * self.best_scatter else 0

    cdef double level_step(self, double residual, double variance) noexcept nogil:
        if residual * residual < STEP * STEP * variance:
            self.streak = 0
        elif self.streak and residual * self.nearest > 0:
            self.streak += 1
            if fabs(residual) < fabs(self.nearest):
                self.nearest = residual
        else:
            self.streak, self.nearest = 1, residual
        if self.streak < STEP_ROUNDS:
            return 0
        self.streak = 0
        return self.nearest

    cdef void reopened(self, double growth, double breadth) noexcept nogil:
        cdef double rounds = self.calm + SHORTEST_CALM * breadth
        self.drift += HINT_SHARE * min(log(growth), LARGEST_HINT) / rounds
        self.calm = 0
        self.best_level += CONCESSION * (self.level - self.best_level)
        self.best_scatter += CONCESSION * (self.scatter - self.best_scatter)

    cdef double follow(self, double agreement, double pace, double breadth) noexcept nogil:
        agreement = min(max(agreement / (breadth + 1), -MOST_AGREEMENT), MOST_AGREEMENT)
        self.drift += pace * (LASTING * agreement - DRIFT_DECAY * self.drift)
        self.drift = min(max(self.drift, 0.0), FASTEST_DRIFT / breadth)
        self.credit *= 1 - DRIFT_DECAY * pace
        cdef double prompt = max(PROMPT * agreement, -self.credit)
        self.credit += prompt
        return prompt + self.drift
