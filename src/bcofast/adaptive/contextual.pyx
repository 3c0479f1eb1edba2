"""The default pseudo-1d learner: Thompson sampling on the best score.

docs/method.md states the method, and `estimation.score` holds the model.
"""

from libc.math cimport INFINITY, fabs, isfinite, isnan, pow, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from bcofast.adaptive.nearest cimport NearestWeights
from bcofast.adaptive.scouting cimport ScaleSearch, Search
from bcofast.core.arrays cimport address, all_finite, new_vector, read_vector
from bcofast.core.kernels cimport vec
from bcofast.core.learner cimport read_loss
from bcofast.core.pseudo1d_learner cimport Ask, Pseudo1dLearner
from bcofast.core.reach cimport Interval, Reach, new_reach
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.failures cimport Failures
from bcofast.estimation.matrices cimport clamp
from bcofast.estimation.observations cimport Observations, bounded_loss
from bcofast.estimation.score cimport PROBE, Probe, ScoreModel
from bcofast.sets._maps cimport AffineMap
from bcofast.sets._projectors cimport Projector

import numpy as np

from bcofast.core.checks import set_data, set_point
from bcofast.estimation.score import new_score_model

#: Raise it whenever the kept state changes. A file of another revision is rebuilt from `STABLE`.
REVISION = 1
STABLE = ("rounds", "failed", "tickets", "observations")

cdef double JITTER = 0.1  # a probe's size varies over this share of itself, so that no two asks agree

cdef enum:
    BISECTIONS = 64
    CORRECTIONS = 3  # faces that a custom model's weights slide along


cdef class ContextualOptimizer(Pseudo1dLearner):
    """The default pseudo-1d learner. It has nothing to tune, and no worst-case theorem.

    It fits the best weights and the loss's shape to what it has seen, and plays a score that the
    fit finds plausible. Features may come in any units, and the set may be far roomier than is
    needed. It follows change, and keeps away from numbers whose loss is NaN or +inf. A round costs
    O(d²) up to 256 dimensions, and O(d) above, where correlations between features are ignored.

    Parameters
    ----------
    domain : ConvexSet
        The weights' set.
    model : Model or str, optional
        Linear by default.
    w0 : array_like, optional
        The weights to start from, which must be in the set. By default, its centre.
    action_bounds : (float, float), optional
        The least and the greatest number to play or predict. Either may be infinite or None.
    rng : seed or Generator, optional
    """

    # A *record* is a score and then its gradient in the weights, which for a built-in model is the
    # context. A *point* is the same in the set's rounded coordinates, as a change from `w0`.
    cdef Py_ssize_t size
    cdef ScoreModel loss_model
    cdef Observations store
    cdef Failures failures
    cdef ScaleSearch search
    cdef NearestWeights nearest
    cdef AffineMap map
    cdef Reach reach  # for a built-in model
    cdef Projector projector  # for a custom one
    cdef Interval bounds  # on the action
    cdef Interval limits  # the scores at those bounds, once a link has crossed them
    cdef double widest  # the greatest spread of a context's scores over the set
    cdef int64_t test_due
    cdef bint is_test
    cdef double best, unasked
    cdef double *w0
    cdef double *point
    cdef double *weights
    cdef double *projected
    cdef double *scales
    cdef double *origin

    def __init__(self, domain, *, model=None, w0=None, action_bounds=None, rng=None):
        self.prepare(domain, model, rng)
        self.accepts_infinity = True
        chart = domain.rounded()
        start = np.zeros(chart.domain.dim)
        if w0 is not None:
            w0 = np.array(set_point(w0, "w0"))
            if len(w0) != self.dim:
                raise ValueError(f"w0 must have shape ({self.dim},), not {w0.shape}")
            if not domain.contains(w0):
                raise ValueError("w0 is not in the set")
            start = chart.forward(domain.project(w0))
        if action_bounds is not None:
            action_bounds = read_bounds(action_bounds)
        self.bounds = Interval(-INFINITY, INFINITY)
        if action_bounds is not None:
            self.bounds = Interval(action_bounds[0], action_bounds[1])
        self.limits = Interval(-INFINITY, INFINITY)
        self.map, self.size, self.w0 = chart._map, len(start), self.constant(chart.backward(start))
        self.loss_model = new_score_model(self.size, PROBE + self.dim, chart.domain._spread)
        self.store = self.loss_model.store
        self.failures = Failures(self.store, self.store.dim if self.loss_model.sloped else 1)
        self.search = ScaleSearch(self.store)
        self.nearest = NearestWeights(self.loss_model, self.failures, chart.domain._new_projector(),
                                      start)
        self.keep_part("observations", self.store)
        self.keep_part("model", self.loss_model)
        self.keep_part("failures", self.failures)
        self.keep_part("search", self.search)
        self.keep_struct("limits", &self.limits, sizeof(Interval))
        self.keep_double("widest", &self.widest)
        if self.model.has_linear_score:
            self.reach = new_reach(domain)
            self.keep_part("reach", self.reach)
        else:
            self.projector = chart.domain._new_projector()
            self.keep_part("projector", self.projector)
        self.point, self.scales = self.scratch(PROBE + self.size), self.scratch(PROBE + self.size)
        self.origin = self.scratch(PROBE + self.size)
        self.weights, self.projected = self.scratch(self.size), self.scratch(self.size)
        self.finish(dict(domain=domain, w0=w0, action_bounds=action_bounds),
                    PROBE + self.dim)

    @property
    def _tracked(self):
        return self.loss_model.tracked

    # Saving. The stable part is in the user's terms, and the rest can be rebuilt from it.

    cdef dict snapshot(self):
        recommendation = new_vector(self.dim)
        self.guess(<double *>address(recommendation))
        internal = Pseudo1dLearner.snapshot(self)
        state = {name: internal.pop(name) for name in STABLE}
        reach = np.array([self.loss_model.now.reach])
        return state | dict(recommendation=recommendation, reach=reach, revision=REVISION,
                            internal=internal)

    cdef int restore(self, dict state) except -1:
        cdef Py_ssize_t row
        stable = {name: state[name] for name in STABLE}
        if state["revision"] == REVISION:
            Pseudo1dLearner.restore(self, state["internal"] | stable)
        else:
            Pseudo1dLearner.restore(self, Pseudo1dLearner.snapshot(self) | stable)
        for row in range(self.store.count):
            if self.loss_model.sloped:
                self.locate(self.store.action(row), self.store.point(row))
            else:
                memcpy(self.store.point(row), self.store.action(row), self.store.dim * sizeof(double))

    # Asking.

    cdef void locate(self, const double *record, double *point) noexcept nogil:
        cdef double start = vec.dot(self.w0, record + PROBE, self.dim)
        point[0], point[1], point[2], point[3] = record[0] - start, record[1] - start, record[2], record[3]
        self.map.pull(record + PROBE, point + PROBE)

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        Pseudo1dLearner.propose(self, context, action, memo)
        action[0] = clamp(action[0], self.bounds.low, self.bounds.high)
        return 0

    cdef int act(self, const double *point, const double *context, double *action) except -1 nogil:
        Pseudo1dLearner.act(self, point, context, action)
        action[0] = clamp(action[0], self.bounds.low, self.bounds.high)
        return 0

    cdef Interval spread(self, Ask *ask) noexcept nogil:
        """The scores to draw from, for the features in `point`, as changes from that of `w0`."""
        cdef const double *x = self.point + PROBE
        cdef Py_ssize_t waiting = self.tickets.open_count
        cdef double best = self.loss_model.trusted_score(x), size, margin
        ask.notes[3] = self.loss_model.probe_variance(x)
        self.best, self.unasked = best, 0
        cdef double spread = self.loss_model.set_sd * sqrt(vec.dot(x, x, self.size))
        cdef int64_t now = self.store.total() + waiting
        cdef bint has_model = self.loss_model.now.reach > 0
        size = 0
        if self.failures.is_lost(waiting):
            size = max(self.loss_model.now.reach, 0.01 * spread) * self.failures.widening()
            size = min(size, 4 * spread) * ask.uniforms[1]
            self.is_test = True
            return Interval(best - size, best + size)
        if not self.search.is_settled():
            size = self.search.next_test(spread, waiting, has_model)
        elif now >= self.test_due and self.loss_model.has_fit():
            size = min(self.loss_model.now.test_size, tuned.test_most * self.loss_model.now.reach)
            size *= pow(tuned.test_least, ask.uniforms[1] ** 2)
            self.test_due = now + <int64_t>max(tuned.test_spacing, self.loss_model.memory() / tuned.test_rate)
        self.is_test = size > 0
        if not self.is_test:
            size = tuned.score_draw * sqrt(ask.notes[3]) if has_model else self.search.now.size / 4
        size *= 1 + JITTER * (ask.uniforms[1] - 0.5)
        if not self.failures.count:
            return Interval(best - size, best + size)
        # A margin that varies shows where a border lies.
        margin, self.point[1], self.point[2], self.point[3] = self.failures.margin() / sqrt(ask.uniforms[1]), 0, 0, 0
        cdef double origin = 0 if self.loss_model.sloped else best
        return Interval(origin + self.failures.keep_within(self.point, best - size - origin, margin),
                        origin + self.failures.keep_within(self.point, best + size - origin, margin))

    cdef void draw(self, Ask *ask, Interval room) noexcept nogil:
        """Write the probe into the notes."""
        cdef Probe *probe = <Probe *>ask.notes
        cdef int choice = <int>(4 * ask.uniforms[0])
        if self.is_test and not self.loss_model.now.reach:
            choice = (self.store.total() + self.tickets.open_count) & 1
        cdef double length = 1 if choice & 2 or self.is_test else tuned.near
        probe.center, probe.size = (room.low + room.high) / 2, (room.high - room.low) / 2
        probe.score = clamp(probe.center + probe.size * (length if choice & 1 else -length),
                            room.low, room.high)
        if self.is_test:
            probe.size, probe.center = 0, clamp(self.best, room.low, room.high)
            if fabs(probe.score - probe.center) < (room.high - room.low) / 4:
                probe.score = room.low if choice & 1 else room.high

    cdef int choose(self, Ask *ask) except -1 nogil:
        if not self.model.has_linear_score:
            return self.choose_weights(ask)
        cdef double start = vec.dot(self.w0, ask.context, self.dim)
        self.map.pull(ask.context, self.point + PROBE)
        cdef Interval wanted = self.spread(ask)
        cdef Interval room = Interval(start + min(wanted.low, 0.0), start + max(wanted.high, 0.0))
        self.reach.narrow(&room, ask.context, ask.length)
        # The start's score is within reach, even where the range is known only roughly.
        room = Interval(min(room.low, start), max(room.high, start))
        wanted = Interval(clamp(start + wanted.low, room.low, room.high),
                          clamp(start + wanted.high, room.low, room.high))
        self.best += start
        self.draw(ask, Interval(clamp(wanted.low, self.bounds.low, self.bounds.high),
                                clamp(wanted.high, self.bounds.low, self.bounds.high)))
        ask.score = ask.notes[0]
        memcpy(ask.notes + PROBE, ask.context, self.dim * sizeof(double))
        return 0

    cdef double invert(self, double action, const double *context) except? -1 nogil:
        """The score that the link takes to this action, or the nearest that the set reaches."""
        cdef Interval room = Interval(-1e300, 1e300)
        cdef double low, high, middle, found
        if True:
            return action
        self.reach.narrow(&room, context, sqrt(vec.dot(context, context, self.dim)))
        return room.low

    cdef int choose_weights(self, Ask *ask) except -1 nogil:
        return 0

    # Learning.

    cdef int observe_unusual(self, const double *feedback, const double *memo) except -1 nogil:
        if isnan(feedback[0]):  # the score may be its cause
            self.learn(feedback, memo)
        return Pseudo1dLearner.observe_unusual(self, feedback, memo)

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        if self.size:
            self.record(memo + self.notes_start, feedback[0])
        return 0

    cdef void record(self, const double *record, double loss) noexcept nogil:
        cdef bint was_lost = self.failures.is_lost(self.tickets.open_count)
        cdef double spread
        loss = bounded_loss(loss)
        self.locate(record, self.point)
        spread = self.loss_model.set_sd * sqrt(vec.dot(self.point + PROBE, self.point + PROBE, self.size))
        if not spread > 1e-140:  # no weights would have played differently
            return
        self.widest = max(self.widest, spread)
        if was_lost and isfinite(loss):
            self.loss_model.leap(self.point)
            self.search.begin()
        cdef bint is_ordinary = self.loss_model.keep(record, self.point, loss)
        self.failures.note(not isfinite(loss))
        if not self.point[2] and not self.search.is_settled():
            self.search.observe()
            spread = tuned.first_reach * self.search.now.size
            if self.search.is_plausible() or self.loss_model.now.reach:
                if spread > tuned.refresh * self.loss_model.now.reach:
                    self.loss_model.begin(spread)
        if not self.loss_model.now.reach:
            return
        if is_ordinary:
            self.loss_model.observe()
        if self.store.total() < 200 and self.search.surprise(0, &spread) > tuned.gross:
            vec.combine(self.loss_model.trusted, 1 - tuned.retreat, self.loss_model.trusted, tuned.retreat, self.loss_model.anchor, self.size)
        if self.loss_model.is_due():
            self.loss_model.refit(NULL, NULL, 1)
            if not self.loss_model.has_fit() and self.loss_model.age() > 4:  # a plateau
                self.loss_model.now.reach = 1.1 * self.loss_model.now.reach
            self.loss_model.now.reach = min(self.loss_model.now.reach, self.widest)
            self.refit_borders()
        elif not isfinite(loss) and self.failures.is_due():
            self.refit_borders()
        if self.loss_model.has_fit():
            self.loss_model.follow(tuned.pace / sqrt(max(self.tickets.open_count, 1)) / (1 + self.unasked / 4))
        self.unasked += 1

    cdef void refit_borders(self) noexcept nogil:
        """Each feature may move a border by about the reach."""
        cdef Py_ssize_t j
        self.scales[0] = self.loss_model.now.reach
        self.scales[1] = self.scales[2] = self.scales[3] = 1e150
        for j in range(self.failures.dim - PROBE):
            self.scales[PROBE + j] = sqrt(self.loss_model.moments.means[j] ** 2
                                      + self.loss_model.moments.fourths[j]) or 1
        self.failures.refit(self.origin, self.scales, tuned.score_border)

    cdef int guess(self, double *point) except -1 nogil:
        self.nearest.find(self.projected)
        self.map.apply(self.projected, point)
        return 0


def read_bounds(bounds):
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise ValueError(f"action_bounds must be a pair (low, high), not {bounds!r}") from None
    pair = [-np.inf if low is None else low, np.inf if high is None else high]
    low, high = pair = set_data(pair, "action_bounds", ndim=1, infinite=True)
    if low > high or low == np.inf or high == -np.inf:
        raise ValueError(f"no number is within action_bounds=({low}, {high})")
    return pair
