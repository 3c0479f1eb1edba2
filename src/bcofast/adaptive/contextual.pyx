"""The default pseudo-1d learner, in the user's terms: sets, links, bounds and files.

`probing` chooses the scores, and docs/method.md states the method.
"""

from libc.math cimport INFINITY, NAN, fabs, isfinite, isnan
from libc.string cimport memcpy

from bcofast.adaptive.probing cimport Plan, Prober
from bcofast.core.arrays cimport address, all_finite, new_vector, read_vector
from bcofast.core.kernels cimport vec
from bcofast.core.learner cimport read_loss
from bcofast.core.pseudo1d_learner cimport Ask, Pseudo1dLearner
from bcofast.core.reach cimport Interval, Reach, new_reach
from bcofast.estimation.matrices cimport clamp
from bcofast.estimation.observations cimport Observations, bounded_loss
from bcofast.estimation.shape cimport PROBE, Probe
from bcofast.sets._maps cimport AffineMap
from bcofast.sets._projectors cimport Projector

import numbers

import numpy as np

from bcofast.core.checks import LARGEST, positive, set_data, set_point
from bcofast.core.models import Linear

#: Raise it whenever the kept state changes. A file of another revision is rebuilt from `STABLE`.
REVISION = 1
STABLE = ("rounds", "failed", "tickets", "observations")

cdef enum:
    BISECTIONS = 100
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

    # An ask's notes are its *record*: a `Probe`, and then the score's gradient in the weights. For
    # a built-in model that is the context. A custom model's scores are those of its tangent.
    cdef Py_ssize_t size
    cdef Prober prober
    cdef Observations store
    cdef AffineMap map
    cdef Reach reach  # for a built-in model
    cdef Projector projector  # for a custom one
    cdef bint has_link  # that takes a score to another number
    cdef Interval bounds  # on the action
    cdef Interval limits  # the scores at those bounds, as far as they have been met
    cdef Plan plan
    cdef double *w0
    cdef double *point
    cdef double *weights
    cdef double *projected
    cdef double *changed_memo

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
        self.limits = self.bounds = Interval(-INFINITY, INFINITY)
        if action_bounds is not None:
            self.bounds.low, self.bounds.high = action_bounds = read_bounds(action_bounds)
        self.has_link = self.model.has_linear_score and type(self.model) is not Linear
        if not self.has_link:
            self.limits = self.bounds
        self.map, self.size, self.w0 = chart._map, len(start), self.constant(chart.backward(start))
        self.prober = Prober(chart.domain, start, PROBE + self.dim)
        self.store = self.prober.store
        self.keep_part("observations", self.store)
        self.keep_part("prober", self.prober)
        self.keep_struct("limits", &self.limits, sizeof(Interval))
        if self.model.has_linear_score:
            self.reach = new_reach(domain)
            self.keep_part("reach", self.reach)
        else:
            self.projector = chart.domain._new_projector()
            self.keep_part("projector", self.projector)
        self.point = self.scratch(PROBE + self.size)
        self.weights, self.projected = self.scratch(self.size), self.scratch(self.size)
        self.changed_memo = self.scratch(1 + self.context_size + 3 * self.dim + PROBE)
        self.finish(dict(domain=domain, w0=w0, action_bounds=action_bounds), PROBE + self.dim)

    # Saving. The stable part is in the user's terms, and the rest can be rebuilt from it.

    cdef dict snapshot(self):
        recommendation = new_vector(self.dim)
        self.advise(NULL, <double *>address(recommendation))
        internal = Pseudo1dLearner.snapshot(self)
        state = {name: internal.pop(name) for name in STABLE}
        reach = np.array([self.prober.model.now.reach])
        return state | dict(recommendation=recommendation, reach=reach, revision=REVISION,
                            internal=internal)

    cdef int restore(self, dict state) except -1:
        cdef Py_ssize_t row
        cdef bint is_current = state["revision"] == REVISION
        internal = state["internal"] if is_current else Pseudo1dLearner.snapshot(self)
        Pseudo1dLearner.restore(self, internal | {name: state[name] for name in STABLE})
        if not (is_current or self.prober.model.sloped):  # its rows have no contexts
            self.store.dropped, self.store.count = self.store.total(), 0
        for row in range(self.store.count):
            if not all_finite(self.store.action(row), self.store.action_size):
                raise ValueError("a saved observation is not finite")
            if self.prober.model.sloped:
                self.locate(self.store.action(row), self.store.point(row))
            else:
                memcpy(self.store.point(row), self.store.action(row), (PROBE + 1) * sizeof(double))
        if not is_current:
            best = read_vector(state["recommendation"], self.dim, "the saved recommendation")
            self.map.invert(<double *>address(best), self.weights, self.changed_memo)
            vec.combine(self.prober.weights.values, 1, self.weights, -1, self.prober.weights.start,
                        self.size)
            reach = read_vector(state["reach"], 1, "the saved reach")[0]
            self.prober.resume(positive(reach, "the saved reach", or_zero=True))

    cdef void locate(self, const double *record, double *point) noexcept nogil:
        """The same in the set's rounded coordinates, with scores as changes from that of w0."""
        cdef double start = vec.dot(self.w0, record + PROBE, self.dim)
        point[0], point[1] = record[0] - start, record[1] - start
        point[2], point[3] = record[2], record[3]
        self.map.pull(record + PROBE, point + PROBE)

    # Asking.

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        Pseudo1dLearner.propose(self, context, action, memo)
        self.prober.commit(&self.plan, self.point + PROBE)
        action[0] = clamp(action[0], self.bounds.low, self.bounds.high)
        return 0

    cdef int act(self, const double *point, const double *context, double *action) except -1 nogil:
        Pseudo1dLearner.act(self, point, context, action)
        action[0] = clamp(action[0], self.bounds.low, self.bounds.high)
        return 0

    cdef double make_plan(self, Ask *ask) noexcept nogil:
        """For the gradient in the notes. Returns the score of w0."""
        cdef double start = vec.dot(self.w0, ask.notes + PROBE, self.dim)
        self.map.pull(ask.notes + PROBE, self.point + PROBE)
        self.plan = self.prober.plan(self.point, ask.uniforms[1], self.tickets.open_count)
        self.plan.best += start
        self.plan.scores = Interval(start + self.plan.scores.low, start + self.plan.scores.high)
        return start

    cdef void narrow(self, double low, double high) noexcept nogil:
        """A best score beyond an end is still probed from that end, or it could never return."""
        cdef double size = self.plan.scores.high / 2 - self.plan.scores.low / 2
        self.plan.scores = Interval(clamp(min(self.plan.scores.low, high - size), low, high),
                                    clamp(max(self.plan.scores.high, low + size), low, high))

    cdef int choose(self, Ask *ask) except -1 nogil:
        if not self.model.has_linear_score:
            return self.choose_weights(ask)
        memcpy(ask.notes + PROBE, ask.context, self.dim * sizeof(double))
        cdef double start = self.make_plan(ask)
        cdef Interval room = Interval(min(self.plan.scores.low, start),
                                      max(self.plan.scores.high, start))
        self.reach.narrow(&room, ask.context, ask.length)
        # The start's score is within reach, even where the range is known only roughly.
        room = Interval(min(room.low, start), max(room.high, start))
        self.narrow(room.low, room.high)
        if self.has_link and (self.bounds.low > -INFINITY or self.bounds.high < INFINITY):
            self.meet_bound(self.plan.scores.low)
            self.meet_bound(self.plan.scores.high)
        self.narrow(self.limits.low, self.limits.high)
        cdef double best = self.plan.best
        if not self.prober.model.now.reach:
            best = clamp(best, self.limits.low, self.limits.high)
        if best != self.plan.best or not room.low <= best <= room.high:
            self.plan.excess = self.plan.best - (
                best if best != self.plan.best else clamp(best, room.low, room.high)
            )
        (<Probe *>ask.notes)[0] = self.prober.draw(&self.plan, ask.uniforms[0])
        ask.score = ask.notes[0]
        return 0

    cdef int meet_bound(self, double score) except -1 nogil:
        """If the link takes this score beyond a bound, note the score at which it crosses it."""
        cdef double action, crossing
        self.model.link(clamp(score, self.limits.low, self.limits.high), &action)
        if self.limits.low < score < self.limits.high and not (
            self.bounds.low <= action <= self.bounds.high
        ):
            crossing = self.invert(clamp(action, self.bounds.low, self.bounds.high), score)
            if crossing > score:
                self.limits.low = crossing
            elif crossing < score:
                self.limits.high = crossing
        return 0

    cdef double invert(self, double action, double score) except? -1 nogil:
        """A score near this one that the link takes to the action; NaN if it finds none."""
        cdef double here, there, middle, other = NAN, step = 1e-9 * max(fabs(score), 1.0)
        self.model.link(score, &here)
        cdef bint is_below = here < action
        while here != action and isnan(other) and fabs(step) < 1e12:
            self.model.link(score + step, &there)
            if there == action or (there < action) != is_below:
                other = score + step
            elif fabs(there - action) > fabs(here - action):  # the wrong way
                step = -step / 2
            elif there == here:  # it is flat, so try both ways
                step = -step
            step *= 2
        for _ in range(0 if isnan(other) else BISECTIONS):
            middle = score / 2 + other / 2
            self.model.link(middle, &there)
            if there != action and (there < action) == is_below:
                score = middle
            else:
                other = middle
        return score if here == action else other

    cdef int choose_weights(self, Ask *ask) except -1 nogil:
        """A custom model's range is unknown, so play real weights that move it by the probe."""
        cdef Py_ssize_t n = self.size
        cdef double *gradient = ask.notes + PROBE
        cdef const double *x = self.point + PROBE
        cdef Probe *probe = <Probe *>ask.notes
        cdef double value, shortfall
        vec.combine(self.weights, 1, self.prober.weights.values, 1, self.prober.weights.start, n)
        self.projector.project(self.weights, self.projected)
        self.map.apply(self.projected, ask.witnesses)
        self.model.score(ask.witnesses, self.dim, ask.context, self.context_size, &value)
        self.model.slope(ask.witnesses, self.dim, ask.context, self.context_size, gradient)
        cdef double lift = vec.dot(ask.witnesses, gradient, self.dim) - value
        cdef double start = self.make_plan(ask), squared = vec.dot(x, x, n)
        self.narrow(self.bounds.low + lift, self.bounds.high + lift)
        probe[0] = self.prober.draw(&self.plan, ask.uniforms[0])
        start -= vec.dot(self.prober.weights.start, x, n)
        for _ in range(CORRECTIONS if 1e-280 < squared < 1e280 else 0):
            shortfall = probe.score - start - vec.dot(self.projected, x, n)
            vec.combine(self.weights, 1, self.projected, shortfall / squared, x, n)
            self.projector.project(self.weights, self.projected)
        self.map.apply(self.projected, ask.witnesses)
        self.play_witness(ask)
        ask.score = clamp(ask.score, self.bounds.low, self.bounds.high)
        probe.score = ask.score + lift
        return 0

    # Learning.

    def tell(self, loss, *, ticket=None, played=None):
        """Report the loss of an open ask.

        Parameters
        ----------
        loss : float
            NaN for a failed measurement, and +inf for a number that is unacceptable.
        ticket : int, optional
            The ask's `ticket`. Without it, exactly one ask must be open.
        played : float, optional
            The number that was used in place of the ask's, as after rounding.
        """
        cdef double feedback = read_loss(loss), score, asked, beyond
        cdef double *memo = self.changed_memo
        cdef Py_ssize_t entry
        if played is None:
            self.close_ask(&feedback, ticket)
            return
        if not isinstance(played, numbers.Real):
            raise TypeError(f"played must be one real number, not {type(played).__name__}")
        if not abs(played) <= LARGEST:
            raise ValueError(f"played must be finite (at most {LARGEST:g}), not {played}")
        self.acquire()
        try:
            entry = self.tickets.find(ticket)
            memcpy(memo, self.tickets.memo(entry), self.memo_size * sizeof(double))
            score = self.invert(played, memo[0]) if self.has_link else played
            if isnan(score):
                raise ValueError(f"played={played} is not a number that {self.model!r} gives")
            if self.has_link:
                self.model.link(memo[0], &asked)
                self.model.link(score + (1 if score > memo[0] else -1), &beyond)
                if fabs(beyond - played) < 1e-9 * fabs(asked - played):
                    # The link is flat there, so the number has no score of its own.
                    score = self.invert((asked + played) / 2, memo[0])
            memo[self.notes_start] += score - memo[0]
            self.observe(&feedback, memo)
            self.tickets.close(entry)
        finally:
            self.release()

    cdef int observe_unusual(self, const double *feedback, const double *memo) except -1 nogil:
        if isnan(feedback[0]):  # the score may be its cause
            self.learn(feedback, memo)
        return Pseudo1dLearner.observe_unusual(self, feedback, memo)

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef const double *record = memo + self.notes_start
        self.locate(record, self.point)
        if isfinite(self.point[0] + self.point[1] + self.point[2] + self.point[3]):
            # In `run` not even the ask itself counts as open.
            self.prober.learn(record, self.point, bounded_loss(feedback[0]),
                              max(self.tickets.open_count - 1, 0))
        return 0

    cdef int guess(self, double *point) except -1 nogil:
        self.prober.weights.recommend(self.projected)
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
