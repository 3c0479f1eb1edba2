"""The default pseudo-1d learner: an extended Kalman filter on the best weights."""

from libc.math cimport INFINITY, copysign, exp, fabs, sqrt

from bcofast.adaptive._contextual_parts cimport (
    Baseline,
    Bearings,
    Forecast,
    Noise,
    Pair,
    Scout,
    Shape,
    Watch,
    expected_terms,
)
from bcofast.core.kalman cimport Estimate, new_covariance
from bcofast.core.kernels cimport vec
from bcofast.core.pseudo1d_learner cimport Ask, Pseudo1dLearner
from bcofast.core.reach cimport Interval, Reach, new_reach
from bcofast.sets._maps cimport AffineMap

import numpy as np

from bcofast.core.checks import set_point

cdef double PRIOR_SHARE = 0.3  # of the uniform distribution's variance: few optima are far out

# A probe's two radii, in standard deviations of the best score. Their contrast shows the shape.
cdef double NEAR = 0.5, FAR = 1.18
cdef double JITTER = 0.1  # each radius varies over this share of itself, so that no two asks agree
cdef double LEAST_DOUBT = 1e-26  # of the prior's: smaller probes would be lost in rounding error
cdef double STALE = 100  # in standard deviations: a late loss from farther off is dropped
cdef double LARGEST_LOSS = 1e300, LARGEST_UNITS = 1e30  # limits that keep the arithmetic finite

cdef int SEEDS = 18  # the last scouting losses start the shape's fit; more would make it sluggish
cdef double SEED_WEIGHT = 0.43  # of a scouting loss in the shape's fit, beside 1 for a fresh one

# A residual counts as at most CLIP + CLIP_GROWTH sqrt(age / d) standard deviations. The limit
# widens because clipping skewed noise has a bias, which matters once the variance is small.
cdef double CLIP = 2, CLIP_GROWTH = 0.045
cdef double CLIP_FOR_NOISE = 2.4  # times the squared limit, for the noise's own estimate
# While the noise is little known a surprise may only mean more of it, so steps are weighted as for
# Student's t, with these degrees of freedom.
cdef double FIRST_FREEDOM = 2, FREEDOM_PER_ROUND = 0.1
cdef double CAUTION = 0.6  # the share of the filter's gain in certainty that is believed
cdef double HALF_SURE = 0.2  # the shape's evidence at which that share is halved
cdef double MOMENTUM_FADING = 0.58  # in units of the pace
# Late losses from numbers that the belief has since left all lie on one side of it. They show a
# slope, but not where it ends. So doubt is held at OVERRUN times the square of the score's move
# since the ask, and rises towards that by up to OVERRUN_HASTE times the gain. But a move may be
# noise, which more doubt would feed. So the shape's evidence must be over SURE, and no more than
# MOST_HELD of the ask's own doubt is held.
cdef double OVERRUN = 1.5, OVERRUN_HASTE = 3, SURE = 50, MOST_HELD = 0.5

# The ceiling on a score's doubt is a trust region. It grows only while it is under PRESSED times
# the typical doubt. A context with UNSEEN times as much only brings that doubt down, by a factor
# of at most LARGEST_CUT unless the whole prior is too wide: it may be a freak. And a step is damped
# if it would move other contexts' scores by a mean square of over LEVER times the ceiling.
cdef double PRESSED = 4, UNSEEN = 6, LARGEST_CUT = 100, LEVER = 2
cdef int SAMPLE_EVERY = 16  # rounds. The very last contexts are fitted too well to show leverage
# A clipped loss does not show on which side the best score lies. In a rare kind of context, one
# with RARE times the typical doubt, steps from such losses would wander off. So if the loss is also
# above scouting's mean, that doubt grows by WIDENING instead; and if the score's travel from w0's
# explains the miss, to within a factor of BLAME, the share FALL_BACK of it is undone.
cdef double RARE = 4, WIDENING = 3, BLAME = 2, FALL_BACK = 0.5

# While the shape's evidence is under VISIBLE the probes may be too small, so doubt grows: by up to
# SEARCH times the greatest of the pace, SEARCH_HASTE / age and LEAST_SEARCH / d.
cdef double VISIBLE = 1.8, SEARCH = 0.6, SEARCH_HASTE = 0.7, LEAST_SEARCH = 0.015
cdef double LEAST_REOPENING = 3.2, MOST_REOPENING = 1e6  # factors on the doubt
# For this many rounds a dimension a rise in the loss is likelier the learner's own doing than a
# change, so reopening stops at the ceiling.
cdef double PROBATION = 60
cdef double REOPENED_NOISE = 300  # the most rounds that the noise's estimate is then worth
cdef double FRESH_GAIN = 0.1  # the gain to expect at the start, and after a reopening
cdef double DOUBT_RATE = 0.05, GAIN_RATE = 0.02  # the least rates of those two running means

# An infinite loss moves the score away as a residual of REPULSION standard deviations would, but
# by at most LONGEST_RETREAT of its own. While the share of such losses is over LOST, doubt grows
# by LOST_GROWTH a round, probes reach WIDEST_SEARCH standard deviations, and a number with a finite
# loss is adopted.
cdef double REPULSION = 10, LONGEST_RETREAT = 1.5, REFUSAL_RATE = 0.1
cdef double LOST = 0.7, LOST_GROWTH = 1.2, WIDEST_SEARCH = 4
cdef double MOST_REPEATS = 30  # more equal losses in a row would only teach that nothing matters


# What an ask leaves for its loss. The score's gradient in rounded coordinates follows it.
cdef struct Notes:
    double played  # the gradient's product with weights that give the played score
    double probe  # the played score, less the expected best one
    double doubt  # the latter's variance
    double scouted  # the probe's size while scouting, and 0 afterwards

cdef enum:
    NOTES = 4


cdef class ContextualOptimizer(Pseudo1dLearner):
    """The default pseudo-1d learner. It has nothing to tune, and no worst-case theorem.

    It keeps a Gaussian belief about the best weights, and plays their score moved by about one
    standard deviation. It learns the loss's scale, shape and noise as it goes, follows change, and
    moves away from numbers whose loss is +inf. A round costs O(d²) up to 256 dimensions, and O(d)
    above, where correlations between features are ignored.

    Parameters
    ----------
    domain : ConvexSet
        The weights' set.
    model : Model or str, optional
        Linear by default.
    w0 : array_like, optional
        The weights to start from, which must be in the set. By default, its centre.
    rng : seed or Generator, optional
    """

    cdef AffineMap map
    cdef Reach reach
    cdef Estimate estimate
    cdef Bearings bearings
    cdef Scout scout
    cdef Shape shape
    cdef Baseline baseline
    cdef Noise noise
    cdef Watch watch
    cdef double *gradient
    # Scouting fixes the units in which the shape sees losses and scores; this is the scores'.
    cdef double unit
    cdef double ceiling  # the most doubt that a score is given
    cdef double doubt, gain  # running means: of that doubt, and of the share that a loss removes
    cdef double refusals  # the recent share of infinite losses
    cdef double last_loss, repeats

    def __init__(self, domain, *, model=None, w0=None, rng=None):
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
        self.map, self.gradient = chart._map, self.scratch(self.dim)
        covariance = new_covariance(len(start), PRIOR_SHARE * chart.domain._spread**2)
        self.estimate, self.watch = Estimate(chart.domain, start, covariance), Watch()
        self.scout, self.shape, self.noise = Scout(len(start)), Shape(len(start)), Noise()
        self.baseline, self.bearings = Baseline(self.context_size), Bearings(self.estimate)
        self.keep_part("estimate", self.estimate)
        self.keep_part("bearings", self.bearings)
        self.keep_part("watch", self.watch)
        self.keep_part("scout", self.scout)
        self.keep_part("shape", self.shape)
        self.keep_part("noise", self.noise)
        self.keep_part("baseline", self.baseline)
        if self.model.has_linear_score:
            self.reach = new_reach(domain)
            self.keep_part("reach", self.reach)
        self.ceiling, self.gain = INFINITY, FRESH_GAIN
        self.keep_double("unit", &self.unit)
        self.keep_double("ceiling", &self.ceiling)
        self.keep_double("doubt", &self.doubt)
        self.keep_double("gain", &self.gain)
        self.keep_double("refusals", &self.refusals)
        self.keep_double("last_loss", &self.last_loss)
        self.keep_double("repeats", &self.repeats)
        self.finish(dict(domain=domain, w0=w0), NOTES + len(start))

    cdef int choose(self, Ask *ask) except -1 nogil:
        cdef Notes *notes = <Notes *>ask.notes
        cdef double *x = ask.notes + NOTES
        if not self.model.has_linear_score:
            return self.choose_weights(ask, notes, x)
        self.map.pull(ask.context, x)
        self.draw_probe(ask, notes, self.estimate.covariance.variance(x))
        cdef double local = vec.dot(self.estimate.mean, x, self.estimate.dim)
        cdef double best = self.reach.middle(ask.context) + local, wanted = best + notes.probe
        cdef Interval room = Interval(min(best, wanted), max(best, wanted))
        self.reach.narrow(&room, ask.context, ask.length)
        # The best score is within reach, even where the range is known only roughly.
        ask.score = max(room.high, best) if notes.probe > 0 else min(room.low, best)
        notes.probe = ask.score - best
        notes.played = local + notes.probe
        return 0

    cdef int choose_weights(self, Ask *ask, Notes *notes, double *x) except -1 nogil:
        """For a custom model, play the likeliest weights that move g by about the probe."""
        cdef double best
        self.guess(ask.witnesses)
        self.model.score(ask.witnesses, self.dim, ask.context, self.context_size, &best)
        self.model.slope(ask.witnesses, self.dim, ask.context, self.context_size, self.gradient)
        self.map.pull(self.gradient, x)
        self.draw_probe(ask, notes, self.estimate.covariance.aim(x))
        if notes.doubt:
            self.estimate.plan(x, notes.probe)
            self.map.apply(self.estimate.planned, ask.witnesses)
        self.play_witness(ask)
        notes.probe = ask.score - best
        notes.played = vec.dot(self.estimate.mean, x, self.estimate.dim) + notes.probe
        return 0

    cdef void draw_probe(self, Ask *ask, Notes *notes, double doubt) noexcept nogil:
        cdef int draw = <int>(4 * ask.uniforms[0])
        cdef double radius = (FAR if draw & 2 else NEAR) * (1 if draw & 1 else -1)
        cdef Py_ssize_t waiting = self.tickets.open_count
        notes.doubt = min(doubt, self.ceiling) if 1e-200 < doubt < 1e250 else 0
        cdef double spread = sqrt(notes.doubt), probe = radius * spread
        if self.refusals > LOST:
            probe = WIDEST_SEARCH * (2 * ask.uniforms[0] - 1) * spread
        elif not self.scout.done:
            probe = self.scout.next_probe(self.rounds + waiting, ask.notes + NOTES, spread, waiting)
        notes.scouted = 0 if self.scout.done else fabs(probe)
        notes.probe = probe * (1 + JITTER * (ask.uniforms[1] - 0.5))

    cdef int update(self, double loss, const double *context, const double *memo) except -1 nogil:
        cdef const Notes *notes = <const Notes *>memo
        cdef const double *x = memo + NOTES
        cdef double units
        if not notes.doubt or not self.estimate.covariance.aim(x) > 1e-250:
            return 0  # no weights would have played differently
        # The belief may have moved since the ask.
        cdef double offset = notes.played - vec.dot(self.estimate.mean, x, self.estimate.dim)
        if loss == INFINITY:
            return self.retreat(x, notes, offset)
        loss = min(max(loss, -LARGEST_LOSS), LARGEST_LOSS)
        if self.refusals > LOST:
            self.estimate.plan(x, offset)
            self.estimate.leap()
            if not self.scout.done:
                self.scout.count = self.scout.suspect = self.scout.owed = 0
        elif not self.scout.done:
            self.scout.record(notes.scouted, offset, x, sqrt(notes.doubt), loss, self.others_open())
            if self.scout.done:
                self.begin()
        elif not notes.scouted and (loss != self.last_loss or self.repeats < MOST_REPEATS):
            units = (loss - self.scout.level) / self.scout.unit
            self.filter(min(max(units, -LARGEST_UNITS), LARGEST_UNITS), context, x, notes, offset)
        if notes.scouted or self.rounds % SAMPLE_EVERY == 0:
            self.bearings.sample(x)
        self.repeats = self.repeats + 1 if loss == self.last_loss else 0
        self.last_loss = loss
        if self.refusals:
            self.refusals = self.refusals * (1 - REFUSAL_RATE) if self.refusals > 1e-9 else 0
        return 0

    cdef inline Py_ssize_t others_open(self) noexcept nogil:
        """While a loss is told. In `run` not even its own ask counts as open."""
        return max(self.tickets.open_count - 1, 0)

    cdef void begin(self) noexcept nogil:
        """Take the units, and a first shape, from the scouting rounds."""
        cdef Py_ssize_t i
        self.ceiling = self.scout.ceiling
        self.doubt = min(self.scout.doubt, self.ceiling)
        self.unit = sqrt(self.doubt)
        for i in range(max(self.scout.count - SEEDS, 0), self.scout.count):
            self.shape.seed(self.scout.offsets[i] / self.unit, 1,
                            (self.scout.trimmed(i) - self.scout.level) / self.scout.unit,
                            SEED_WEIGHT)
        self.shape.fit()

    cdef int filter(self, double loss, const double *context, const double *x, const Notes *notes,
                    double offset) except -1 nogil:
        """Learn from a finite loss, given in the scout's units."""
        cdef double square = self.unit * self.unit, uncapped = self.estimate.covariance.aimed
        cdef double doubt = min(uncapped, self.ceiling) / square
        offset /= self.unit
        if not 1 / LARGEST_UNITS**2 < doubt < LARGEST_UNITS or offset**2 > STALE**2 * doubt:
            return 0
        cdef Forecast forecast = self.shape.forecast(offset, doubt)
        cdef double residual = loss - forecast.loss - self.baseline.predict(context)
        cdef double height = self.baseline.height(), cost = self.shape.cost(self.doubt / square)
        cdef double noise = self.noise.variance(height, cost), variance = noise + forecast.variance
        cdef double clip = CLIP + CLIP_GROWTH * sqrt(self.shape.age / self.estimate.dim)
        cdef double surprise = residual * residual / variance
        cdef double trust = 1 if surprise <= clip * clip else clip / sqrt(surprise)
        cdef double freedom = FIRST_FREEDOM + FREEDOM_PER_ROUND * self.noise.count
        cdef double heed = min(trust, (freedom + 1) / (freedom + surprise))
        cdef double room = self.room(), back = 0
        cdef bint is_astray = (trust < 1 and min(residual, loss) > 0
                               and doubt * square > RARE * self.doubt)
        if is_astray:
            heed, back = 0, self.fall_back(x, self.shape.doubt_for(residual) * square, room)
        heed *= min(room / (doubt * square), 1.0)
        cdef double step = -forecast.slope * heed * residual / variance  # the shift, over `doubt`
        self.estimate.plan(x, step * doubt * self.unit + back)
        # Nothing can fail from here on.

        cdef double added = self.watch.added_loss(loss - self.baseline.from_context(), residual,
                                                  variance, clip)
        if added and self.reopen(self.shape.doubt_for(added) * square, variance):
            return 0
        cdef double gain = forecast.slope**2 * doubt / variance
        self.doubt += max(1 / (self.noise.count + 2), DOUBT_RATE) * (doubt * square - self.doubt)
        self.gain += max(1 / (self.noise.count + 6), GAIN_RATE) * (gain - self.gain)
        cdef double overrun = offset * self.unit - notes.probe if self.shape.evidence > SURE else 0
        self.advance(x, step / self.unit, gain * heed, WIDENING if is_astray else 1,
                     min(OVERRUN * overrun * overrun, MOST_HELD * notes.doubt))
        surprise = min(surprise, CLIP_FOR_NOISE * clip * clip)
        cdef double kept = self.noise.learn(surprise, noise / variance, height, cost)
        if kept < 1:
            self.shape.discount(kept)
            self.shape.weight *= kept
        self.shape.learn(forecast.terms, contrast(notes.probe / self.unit, notes.doubt / square),
                         trust * residual, 1 / variance)
        self.shape.level += self.baseline.learn(context, residual, variance, clip)
        self.shape.level += self.watch.level_step(residual, variance)
        return 0

    cdef double room(self) noexcept nogil:
        """The square of the shift in the aimed score that the other contexts can bear."""
        cdef double doubt = self.estimate.covariance.aimed
        if self.estimate.covariance.is_full and doubt > UNSEEN * self.ceiling:
            return 0
        cdef double leverage = self.bearings.leverage()
        return LEVER * self.ceiling / leverage if leverage else INFINITY

    cdef double fall_back(self, const double *x, double squared_miss, double room) noexcept nogil:
        """The shift towards w0's score, if leaving it is what explains the miss."""
        cdef double travel = self.bearings.travel(x)
        if not squared_miss / BLAME**2 < travel * travel < squared_miss * BLAME**2:
            return 0
        return -copysign(min(FALL_BACK * fabs(travel), sqrt(room)), travel)

    cdef void advance(self, const double *x, double step, double gain, double widening,
                      double held) noexcept nogil:
        """Take the planned step. Doubt falls along x, and may grow in all directions."""
        cdef Py_ssize_t dim = self.estimate.dim
        cdef double breadth = self.estimate.covariance.breadth, pace = self.gain / breadth
        cdef double agreement = step * vec.dot(self.estimate.momentum, x, dim)
        cdef double growth = self.watch.follow(agreement, pace, breadth)
        cdef double search, evidence = self.shape.evidence
        if evidence < VISIBLE:
            search = max(pace, SEARCH_HASTE / self.shape.age, LEAST_SEARCH / breadth)
            growth += SEARCH * search * (1 - evidence / VISIBLE)
        growth = exp(growth)
        cdef double before = self.estimate.covariance.aimed
        cdef double kept = 1 - CAUTION * gain * evidence / (evidence + HALF_SURE)
        cdef double after = max(
            min(before * widening, self.ceiling) * kept,
            min(held, min(before, self.ceiling) * (1 + OVERRUN_HASTE * gain)),
            before * min(1 / LARGEST_CUT, self.ceiling / self.scout.doubt),
            LEAST_DOUBT * self.estimate.covariance.prior * vec.dot(x, x, dim),
        )
        self.estimate.move(MOMENTUM_FADING * pace)
        self.estimate.covariance.update(x, after / before, growth)
        if self.ceiling < min(PRESSED * self.doubt, self.scout.widest()):
            self.ceiling = max(self.ceiling * growth, self.doubt)

    cdef bint reopen(self, double doubt, double variance) noexcept nogil:
        """Raise the typical doubt to this, if that is a large rise which the prior allows."""
        if self.watch.count < PROBATION * self.estimate.covariance.breadth:
            doubt = min(doubt, self.ceiling)
        doubt = min(doubt, self.scout.doubt, self.scout.widest())
        cdef double growth = min(doubt / self.doubt, MOST_REOPENING)
        if not growth > LEAST_REOPENING:
            return False
        self.estimate.covariance.reopen(growth)
        self.shape.reopen(growth, 1 / variance)
        self.watch.reopened(growth, self.estimate.covariance.breadth)
        self.noise.count = min(self.noise.count, REOPENED_NOISE)
        self.doubt *= growth
        self.ceiling, self.gain = max(self.ceiling, self.doubt), max(self.gain, FRESH_GAIN)
        return True

    cdef int retreat(self, const double *x, const Notes *notes, double offset) except -1 nogil:
        """Move away from a number whose loss was infinite."""
        cdef bint is_lost = self.refusals > LOST
        cdef double length = min(REPULSION * sqrt(self.gain), LONGEST_RETREAT) * sqrt(notes.doubt)
        # Scouting compares losses about one point. And a number that the belief has already left
        # far behind needs no further retreat.
        if not self.scout.done or fabs(offset) > fabs(notes.probe) + length:
            length = 0
        self.estimate.plan(x, -copysign(length, offset if offset else notes.played))
        self.estimate.leap()
        self.refusals += REFUSAL_RATE * (1 - self.refusals)
        if not self.scout.done:
            self.scout.climb(notes.scouted, self.others_open())
        elif is_lost:
            self.estimate.covariance.update(x, 1, LOST_GROWTH)
            self.ceiling *= LOST_GROWTH
        return 0

    cdef int guess(self, double *point) except -1 nogil:
        self.map.apply(self.estimate.mean, point)
        return 0


cdef inline Pair contrast(double probe, double doubt) noexcept nogil:
    """A probe's terms, less their mean over the two radii."""
    cdef Pair terms = expected_terms(probe, doubt)
    cdef Pair near = expected_terms(NEAR, 1), far = expected_terms(FAR, 1)
    return Pair(terms.kink - sqrt(doubt) * (near.kink + far.kink) / 2,
                terms.bowl - doubt * (near.bowl + far.bowl) / 2)
