"""The rounds of `ContextualOptimizer`: which score to try, and what to do with its loss."""

cimport cython
from libc.math cimport fabs, isfinite, pow, sqrt

from bcofast.adaptive.scouting cimport next_test
from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.matrices cimport clamp
from bcofast.estimation.shape cimport PROBE, near_share

from bcofast.estimation.score import new_score_model

cdef double JITTER = 0.1  # a probe's size varies over this share of itself, so no two asks agree
cdef double LEAST_TEST = 0.12  # as a share of the size that stands out from the noise
cdef double GROWTH = 1.3  # of the reach: the most in one refit, and the least for a new beginning
cdef double GROSS = 3  # the surprise of a loss from which the weights retreat

cdef enum:
    TEST_SPACING = 6  # rounds, at least
    YOUTH = 200  # rounds, for which the losses themselves are a check on the model
    REBUILDING_FITS = 4


@cython.final
cdef class Prober(Stateful):
    def __init__(self, domain, start, Py_ssize_t record_size):
        """`domain` is the rounded set, and `start` a point of it."""
        self.columns = len(start)
        self.model = new_score_model(self.columns, record_size, domain._spread)
        self.store, self.search = self.model.store, ScaleSearch(self.model.store)
        self.failures = Failures(self.store, self.store.dim if self.model.sloped else 1)
        self.weights = TrustedWeights(self.model, self.failures, domain._new_projector(), start)
        self.keep_part("model", self.model)
        self.keep_part("failures", self.failures)
        self.keep_part("search", self.search)
        self.keep_part("weights", self.weights)
        self.keep_struct("schedule", &self.schedule, sizeof(Schedule))
        self.origin, self.scales = self.scratch(self.store.dim), self.scratch(self.store.dim)

    cdef Plan plan(self, double *point, double uniform, Py_ssize_t open_asks) noexcept nogil:
        """For the context in the point. It changes no state, as the ask may yet raise."""
        cdef const double *x = point + PROBE
        cdef double spread = self.model.set_sd * sqrt(vec.dot(x, x, self.columns)), size = 0
        cdef double reach = self.model.now.reach, now = self.store.total() + open_asks, margin, zero
        cdef Plan plan
        plan.best = vec.dot(self.weights.values, x, self.columns)
        plan.variance = self.model.probe_variance(x)
        plan.schedule, plan.staircase = self.schedule, self.search.now
        plan.schedule.told = plan.excess = 0
        cdef bint is_lost = self.failures.is_lost(open_asks)
        if is_lost:
            size = min(max(reach, 0.01 * spread) * self.failures.widening(), 4 * spread) * uniform
        elif not self.search.is_settled():
            size = next_test(&plan.staircase, spread, open_asks, reach > 0) if spread else 0
        elif now >= self.schedule.test_due and self.model.has_fit():
            # Ordinary probes are too small to refute a shape that is too steep.
            size = min(self.model.now.test_size, 2 * reach) * pow(LEAST_TEST, uniform * uniform)
            plan.schedule.test_due = now + max(self.model.memory() / tuned.tests, TEST_SPACING)
        plan.is_test = size > 0
        if not plan.is_test:
            size = tuned.score_draw * sqrt(plan.variance) if reach else plan.staircase.size / 4
        size *= 1 + JITTER * (uniform - 0.5)
        plan.scores = Interval(plan.best - size, plan.best + size)
        if self.failures.count and not is_lost:
            # A margin that varies shows where a border lies. The diagonal model's is on the miss.
            margin = self.failures.margin() * (
                uniform if self.failures.is_due_a_test() else 1 / sqrt(uniform)
            )
            zero = 0 if self.model.sloped else plan.best
            point[1] = point[2] = point[3] = 0
            plan.scores = Interval(
                zero + self.failures.keep_within(point, plan.scores.low - zero, margin),
                zero + self.failures.keep_within(point, plan.scores.high - zero, margin),
            )
        return plan

    cdef Probe draw(self, const Plan *plan, double uniform) noexcept nogil:
        cdef double low = plan.scores.low, high = plan.scores.high
        cdef double center = low / 2 + high / 2, size = high / 2 - low / 2, score
        cdef int choice = <int>(4 * uniform)
        if not plan.is_test:
            score = center + size * (1 if choice & 2 else near_share()) * (1 if choice & 1 else -1)
            return Probe(clamp(score, low, high), center, size, plan.variance)
        # The first tests take turns, as the loss may be steep on one side alone.
        if not self.model.now.reach:
            choice = (self.store.total() & 1) + <int>clamp(self.search.now.asks, 0, 1e9)
        center, score = clamp(plan.best, low, high), high if choice & 1 else low
        if fabs(score - center) < size / 2:  # a bound is in the way
            score = low if choice & 1 else high
        return Probe(score, center, 0, plan.variance)

    cdef void commit(self, const Plan *plan, const double *x) noexcept nogil:
        """The model learns little of a best score that cannot be played, so that is moved."""
        self.schedule, self.search.now = plan.schedule, plan.staircase
        if plan.excess and self.model.has_fit():
            self.weights.correct(x, -plan.excess)
        elif plan.excess and not self.model.now.reach:
            self.weights.leap(x, -plan.excess)
            self.model.restart(self.model.epoch_start, False)

    cdef void learn(self, const double *record, const double *point, double loss,
                    Py_ssize_t open_asks) noexcept nogil:
        cdef const Probe *probe = <const Probe *>point
        cdef double best, reach, squared = vec.dot(point + PROBE, point + PROBE, self.columns)
        if not 1e-280 < squared < 1e280:  # no weights would have played differently
            return
        self.search.now.ceiling = max(self.search.now.ceiling, self.model.set_sd * sqrt(squared))
        if isfinite(loss) and self.failures.is_lost(open_asks):
            best = vec.dot(self.weights.values, point + PROBE, self.columns)
            self.weights.leap(point + PROBE, probe.score - best)
            self.model.restart(self.store.total(), False)
            self.search.begin(self.search.now.size)
        cdef bint is_ordinary = self.model.keep(record, point, loss)
        self.failures.note(not isfinite(loss))
        if not probe.size and not self.search.is_settled():
            self.search.observe(open_asks)
            reach = tuned.first_reach * self.search.now.size
            if reach > GROWTH * self.model.now.reach and (
                self.model.now.reach or self.search.is_plausible()
            ):
                self.model.begin(reach)
        if not self.model.now.reach:
            return
        if is_ordinary and self.model.observe():  # the new best may be at another scale
            self.search.begin(self.model.now.reach / tuned.first_reach)
            self.search.now.evidence = tuned.settled / 2
        if self.store.total() < YOUTH and self.search.rank(0).surprise > GROSS:
            self.weights.retreat()
        if self.model.is_due():
            self.refit()
        elif not isfinite(loss) and self.failures.is_due():
            self.refit_borders()
        # The losses of a batch, and late ones, say nothing of where the weights have gone since.
        cdef double lateness = sqrt(max(open_asks, 1)) * (1 + self.schedule.told / 4)
        if self.model.has_fit():
            self.weights.follow(tuned.pace / lateness)
        self.schedule.told += 1

    cdef void refit(self) noexcept nogil:
        """The reach follows the weights' travel, once that has lowered the loss."""
        cdef Py_ssize_t rows, count
        cdef double reach = self.model.now.reach
        if self.model.refit(NULL, NULL, 1):
            rows = self.model.rows
            count = min(rows // 2, 16 + rows // 8)
            if self.model.age() > YOUTH or count and (
                vec.sum(self.model.losses + rows - count, count) < vec.sum(self.model.losses, count)
            ):
                reach = clamp(tuned.reach_share * self.weights.travel(), reach, GROWTH * reach)
        elif self.model.age() > 4 and not self.failures.run:  # a plateau
            reach *= 1.1
        self.model.now.reach = min(reach, max(self.search.now.ceiling, self.model.now.reach))
        self.refit_borders()

    cdef void refit_borders(self) noexcept nogil:
        """A border is on the score, and each feature may move it by about the reach."""
        cdef Py_ssize_t j
        cdef double square
        if self.failures.untried < 2 and not self.failures.seen:  # a border could explain any one
            return
        self.scales[0] = self.model.now.reach
        for j in range(1, min(PROBE, self.failures.dim)):  # the probe's other members do not count
            self.scales[j] = 1e150
        for j in range(self.failures.dim - PROBE):
            square = self.model.scaling.means[j] ** 2 + self.model.scaling.fourths[j]
            self.scales[PROBE + j] = min(sqrt(square) or 1, 1e150)
        self.failures.refit(self.origin, self.scales, 0.3)

    cdef void resume(self, double reach) noexcept nogil:
        """Go on from the present weights, which lie about this far from the best.

        The store may hold observations that nothing else has seen.
        """
        cdef Py_ssize_t row
        for row in range(self.store.count):
            self.failures.note(not isfinite(self.store.losses[row]))
            if isfinite(self.store.losses[row]):
                self.model.scaling.note(self.store.point(row) + PROBE, self.store.losses[row])
        self.model.now.reach = reach
        self.model.restart(self.store.dropped, False)
        self.search.begin(reach / tuned.first_reach)
        self.search.now.evidence = tuned.settled if reach else 0
        for _ in range(REBUILDING_FITS if reach and self.store.count else 0):
            self.refit()
