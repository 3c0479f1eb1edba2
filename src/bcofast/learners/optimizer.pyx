"""The default learner: a local quadratic model, played by Thompson sampling within a trust region.

`_surrogate` is the model, and `_opening` finds its scales. `_planner` and `_prober` choose points.
`_drift` and `_sentry` detect slow and sudden change, and `_two_values` a hit-or-miss loss.
Everything works in the set's rounded coordinates, as `_lens` magnifies them. A *surprise* is a
residual in units of its predicted standard deviation.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memmove

from bcofast.core.arrays cimport read_vector
from bcofast.core.kernels cimport vec
from bcofast.learners._opening cimport learn_from, least_noise, residual_variance
from bcofast.learners._sentry cimport (
    AUDIT_HOME,
    CHECK_ANCHOR,
    CHECK_BEST,
    CHECK_FACE,
    CHECK_HOME,
    CHECK_SCALE,
    CHECK_START,
    CHECK_WIDTH,
    LEARN,
    OUTLIER,
    PROBE,
    RESTART_AT_ANCHOR,
    RESTART_AT_HOME,
    RESTART_HERE,
    ZOOM_IN,
)
from bcofast.learners._surrogate cimport LEVEL, SLOPES, Forecast

from bcofast.sets.base import checked_domain

cdef double LARGEST_LOSS = 1e100  # any more counts as infinite
cdef double CENTER_STEP = 0.34  # the most that a plan moves the centre, in trust radii
cdef double INWARD = 0.1  # a check of the scale starts this far in, so that no face can stop it
cdef double FACE_STAKE = 3  # in noises: the expected cost of a step off a face
cdef double NEAR = 0.1  # in trust radii: ordinary probes cover any longer step off a face
cdef double SCATTER_MARGIN = 2  # the noise is at most this many times the sentry's scatter
cdef double PLAN_SHARE = 0.02  # a plan lasts this share of the model's memory
cdef double MIRRORING_RATE = 0.1  # a level that drifts faster gets probes in mirrored pairs

# Surprises are clipped here before they adapt anything. A normal one then has this mean square.
cdef double CLIP = 2.5, CLIPPED_MEAN = 0.977
# The share by which one surprise moves a scale, once the opening is over.
cdef double NOISE_GAIN = 0.006, MISFIT_GAIN = 0.009
cdef double YOUNG_NOISE_GAIN = 0.7  # over the age, while that is more
cdef double LEAST_MISFIT = 1e-3, MOST_MISFIT = 1

cdef enum:
    CENTER_TURNS = 30  # of the planner's solver
    LONGEST_PLAN = 16  # rounds
    LONGEST_SHAPE = 64  # rounds between analyses of the curvature
    SHAPE_SHARE = 32  # or the age over this, while that is less
    SURVEY_PATIENCE = 4  # rounds for each open ask, before a survey gives up on an answer
    BORDER_MEMORY = 100  # rounds after an infinite loss, in which a border is taken to be near
    FIRST_FIT = 3  # observations
    PLATEAU = 4  # equal losses in a row that make one
    PATIENCE = 20  # infinite losses in a row, before there is a model, that condemn the start


cdef class Optimizer(PointLearner):
    """The default learner: little regret, with no horizon, bound or step size to supply.

    It fits a quadratic to the losses near its best guess, and plays the least point of a plausible
    version of it. It follows drift and jumps, and shrugs off outliers. A loss of +inf means that
    the point is unacceptable, and it moves away from a region that keeps giving it. Its regret does
    not depend on the loss's scale or offset, or on a coordinate's units.

    It has no worst-case theorem, so `regret_bound` is infinite.

    Parameters
    ----------
    domain : ConvexSet
    x0 : array_like, optional
        The first point to play, such as today's settings; the set's centre by default. The learner
        comes back to it if a change makes it the better place.
    rng : seed or Generator, optional

    Notes
    -----
    Up to 16 dimensions the model has all its curvatures, and a round costs O(d⁴). Up to 128 it has
    one for each axis, at O(d²). Beyond that it has a single one, at O(d).
    """

    def __init__(self, domain, *, x0=None, rng=None):
        checked_domain(domain)
        if x0 is None:
            start = domain.center
        else:
            x0 = read_vector(x0, domain.dim, "x0").copy()
            nearest = domain.project(x0)
            if not domain.contains(x0):
                raise ValueError(f"x0 is outside the set, whose nearest point is {nearest}")
            # The settings keep the projection, as its last bits depend on the set's warm start.
            start = x0 = x0 if domain.contains(x0, tol=0) else nearest
        self.build(dict(domain=domain, x0=x0), self.set_up(domain, start, domain, rng))

    cdef Py_ssize_t set_up(self, object domain, object start, object region, object rng) except -1:
        """Returns the memo's size. `region`, the set's first factor, alone has curvature."""
        chart = domain.rounded()
        cdef Py_ssize_t d = chart.domain.dim
        self.map, self.local_dim = chart._map, d
        self.x0, self.home = self.constant(start), self.keep_doubles("home", d)
        self.kept["home"][:] = chart.domain.project(chart.forward(start))
        self.model = Surrogate(d, region.affine_dim, chart.domain._spread)
        self.lens = Lens(chart.domain._new_projector(), self.model, region.rounded().domain)
        self.opening, self.drift, self.sentry = Opening(self.model), Drift(self.model), Sentry(d)
        self.planner = Planner(self.model, self.lens)
        self.prober, self.two_values = Prober(self.planner, rng), TwoValues()
        self.keep_state()
        self.step, self.work = self.scratch(domain.dim), self.scratch(domain.dim)
        self.restart(self.home, INFINITY)
        self.has_asked, self.accepts_infinity = False, True
        return POINT + 2 * d

    cdef int keep_state(self) except -1:
        self.keep_part("model", self.model)
        self.keep_part("opening", self.opening)
        self.keep_part("planner", self.planner)
        self.keep_part("drift", self.drift)
        self.keep_part("sentry", self.sentry)
        self.keep_part("prober", self.prober)
        self.keep_part("two_values", self.two_values)
        self.center = self.keep_doubles("center", self.local_dim)
        self.keep_double("slope", &self.scales.slope)
        self.keep_double("noise", &self.scales.noise)
        self.keep_double("misfit", &self.scales.misfit)
        self.keep_double("bend", &self.scales.bend)
        self.keep_int("era", &self.era)
        self.keep_int("retreats", &self.retreats)
        self.keep_int("age", &self.age)
        self.keep_int("has_asked", &self.has_asked)
        self.keep_int("planned_at", &self.planned_at)
        self.keep_int("shaped_at", &self.shaped_at)
        self.keep_int("plan_is_due", &self.plan_is_due)

    cdef void restart(self, const double *point, double loss) noexcept nogil:
        """Begin a new era. Only the noise and the drift's rates are remembered."""
        self.planner.clear()
        self.drift.clear()
        self.drift.strictness = self.lens.axes_left = 0
        self.era += 1
        self.scales.slope = self.planned_at = self.shaped_at = self.plan_is_due = 0
        self.begin_at(point, loss)

    cdef void refocus(self, const double *point, double loss) noexcept nogil:
        """Restart, with the widths that the lens wants."""
        memcpy(self.work, point, self.local_dim * sizeof(double))
        self.lens.turn(self.work, self.home)
        self.restart(self.work, loss)

    cdef void begin_at(self, const double *point, double loss) noexcept nogil:
        """Make this the era's first point, with its loss if that is finite."""
        memmove(self.center, point, self.local_dim * sizeof(double))
        self.opening.restart(self.center, self.scales.noise)
        self.sentry.restart(self.center, loss)
        self.prober.radius, self.age = self.prober.first_radius, loss < INFINITY
        if self.age:
            self.opening.record(self.center, loss)

    cdef bint is_due_home(self) noexcept nogil:
        return not self.has_asked or self.sentry.wanted in (CHECK_HOME, AUDIT_HOME)

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        cdef double *point = memo + POINT
        cdef int purpose = self.sentry.wanted
        cdef bint at_home = self.is_due_home()
        if self.plan_is_due:
            self.plan()
        if at_home:
            memcpy(point, self.home, self.local_dim * sizeof(double))
        elif purpose == CHECK_ANCHOR or purpose == CHECK_START:
            memcpy(point, self.sentry.anchor if purpose == CHECK_ANCHOR else self.opening.start,
                   self.local_dim * sizeof(double))
        elif purpose == CHECK_BEST:
            memcpy(point, self.sentry.best, self.local_dim * sizeof(double))
        elif purpose == CHECK_WIDTH and self.lens.axes_left:
            self.lens.survey_point(point, self.sentry.best, self.step)
        elif purpose != CHECK_FACE or not self.step_off_face(point):
            purpose = CHECK_SCALE if purpose == CHECK_SCALE else PROBE
            self.explore(point, purpose)
        vec.combine(point + self.local_dim, 1, point, -1, self.center, self.local_dim)
        memo[PURPOSE], memo[ERA], memo[RETREATS] = purpose, self.era, self.retreats
        self.sentry.wanted, self.has_asked = PROBE, True
        if not at_home:
            self.map.apply(self.lens.to_set(point, self.step), self.work)
        vec.clip(action, self.x0 if at_home else self.work, self.lb, self.ub, self.dim)
        return 0

    cdef int explore(self, double *point, int purpose) except -1 nogil:
        cdef bint is_second = (self.rounds + self.tickets.open_count) % 2
        self.prober.draw(is_second and self.drift.level_rate > MIRRORING_RATE)
        if purpose == CHECK_SCALE:
            vec.combine(self.step, 1, self.center, -INWARD * self.lens.narrowest, self.center,
                        self.local_dim)
            self.prober.blind(point, self.step, self.prober.first_radius)
        elif self.scales.slope:
            self.prober.guided(point, self.center, self.scales.noise)
        else:
            self.prober.blind(point, self.center, self.prober.radius)
        self.prober.finish(point, self.lens.narrowest if self.tickets.open_count else 0)
        return 0

    cdef bint step_off_face(self, double *point) noexcept nogil:
        """Probes that a face stops would miss a valley at its foot. False if none can hide."""
        cdef Py_ssize_t d = self.local_dim
        cdef double rise = vec.dot(self.planner.pressure, self.center, d)
        cdef double stake = FACE_STAKE * self.plain_noise()
        cdef double length = sqrt(vec.dot(self.center, self.center, d))
        if stake * max(length / (NEAR * self.prober.radius), 1.0) >= rise:
            return False
        vec.combine(point, 1, self.center, -stake / rise, self.center, d)
        return True

    cdef bint may_beat(self, double *point, double *other, double luck) noexcept nogil:
        """Whether `point` is the better if the model errs by `luck` deviations. Spoils both."""
        vec.add_scaled(point, -1, self.center, self.local_dim)
        vec.add_scaled(other, -1, self.center, self.local_dim)
        cdef Forecast excess = self.model.compare(point, other)
        return excess.mean < luck * sqrt(excess.doubt)

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef double loss = max(feedback[0], -LARGEST_LOSS)
        if loss > LARGEST_LOSS:
            loss = INFINITY
        if memo[ERA] != self.era or not self.local_dim:
            return 0
        if self.plan_is_due:  # first, because it is the only part that can raise
            self.plan()
        if self.two_values.is_news(loss):
            self.model.coarseness = self.two_values.note(loss)
            self.scales.noise = max(self.scales.noise, self.model.coarseness)
        if memo[PURPOSE] == CHECK_WIDTH:
            self.survey(memo + POINT, loss)
        elif self.scales.slope:
            self.learn_with_model(memo, loss)
        elif loss == INFINITY:
            self.search_on()
        else:
            self.learn_without_model(memo + POINT, loss)
        if self.lens.narrowest < 1 and not self.lens.axes_left and loss < INFINITY:
            self.zoom_out(loss)
        return 0

    cdef void zoom_out(self, double loss) noexcept nogil:
        """If the valley has been left, or flooded."""
        cdef double noise = self.plain_noise() if self.opening.is_over() else 0
        if self.lens.want_room(self.opening.start, self.sentry.anchor):
            self.refocus(self.sentry.anchor, self.sentry.anchor_loss)
        elif self.lens.want_overview(loss, noise):
            self.refocus(self.sentry.anchor, INFINITY)

    cdef void search_wider(self) noexcept nogil:
        if self.prober.widen() and self.lens.narrowest < 1:
            self.lens.want_whole()
            self.refocus(self.center, INFINITY)

    cdef void search_on(self) noexcept nogil:
        """An infinite loss before there is a model: stay nearer a good point, or look for one."""
        self.sentry.refusals += 1
        if not self.age:
            self.search_wider()
        elif self.sentry.refusals <= PATIENCE:
            self.prober.shrink()
        else:
            self.restart(self.center, INFINITY)

    cdef void learn_without_model(self, const double *point, double loss) noexcept nogil:
        if not self.age:
            if self.era == 1 and not self.sentry.refusals:
                self.sentry.home_loss = loss
            self.begin_at(point, loss)
        elif self.age <= PLATEAU or loss == self.sentry.anchor_loss or self.model.coarseness:
            self.age, self.sentry.refusals = self.age + 1, 0
            self.opening.record(point, loss)
            if self.age >= FIRST_FIT and not self.refit():
                self.search_wider()
        # A plateau has ended. It may have been a spell and not a place, so the model leaves it out.
        elif loss < self.sentry.anchor_loss:
            self.restart(point, loss)
        else:
            self.restart(self.center, INFINITY)

    cdef bint refit(self) noexcept nogil:
        self.plan_is_due = self.opening.fit(&self.scales, self.center, self.drift.level_rate)
        self.shaped_at = 0
        return self.plan_is_due

    cdef void learn_with_model(self, const double *memo, double loss) noexcept nogil:
        cdef const double *point = memo + POINT
        cdef int purpose = <int>memo[PURPOSE]
        cdef double noise = self.scales.noise, bowl
        vec.combine(self.step, 1, point, -1, self.center, self.local_dim)
        self.model.loosen(LEVEL, LEVEL + 1, (self.drift.level_rate * noise) ** 2)
        cdef double rise = self.model.rise(self.step)
        cdef Forecast expected = self.model.weigh()
        cdef double variance = residual_variance(expected, self.scales, rise)
        cdef double residual = loss - expected.mean, sd = sqrt(variance)
        if purpose != PROBE:
            bowl = 0.5 * self.planner.typical * vec.dot(self.step, self.step, self.local_dim)
            if not self.obey(self.sentry.judge(purpose, loss, residual / sd, noise, bowl), purpose,
                             point, loss):
                return
        if loss == INFINITY:
            self.back_away(memo)
            return
        if self.sentry.is_overwhelmed(residual / sd) and self.tickets.open_count > 1:
            self.restart(self.sentry.anchor, INFINITY)
            self.era -= 1  # the open asks are measured after the change, so they still count
            return
        self.age += 1
        learn_from(self.model, residual, variance)
        self.sentry.follow(point, loss, residual / sd, noise,
                           purpose == PROBE and self.age > self.local_dim + 2)
        if 2 * (self.local_dim + 2) < self.age < 3 * self.opening.capacity:
            self.sentry.doubt_start(noise)
        if self.model.coarseness:
            self.sentry.wanted = PROBE  # one such loss is too coarse to check anything
        self.planner.relax(self.step)
        self.prober.adjust(self.step, residual / sd)
        self.adapt(point + self.local_dim, residual, sd, rise)
        if self.opening.record(point, loss):
            self.refit()
        elif self.sentry.until_review <= 0 and self.sentry.wanted == PROBE:
            self.review()

    cdef void review(self) noexcept nogil:
        if self.lens.axes_left:
            self.survey(NULL, INFINITY)  # its ask has failed, or is lost
        elif not self.model.coarseness:
            vec.combine(self.step, 1, self.sentry.best, -1, self.center, self.local_dim)
            self.sentry.review(min(self.model.forecast(self.step).mean, self.model.terms[LEVEL]),
                               self.plain_noise())

    cdef double plain_noise(self) noexcept nogil:
        """The noise, less what the model's own error may have added."""
        return max(min(self.scales.noise, SCATTER_MARGIN * self.sentry.scatter),
                   least_noise(self.model, self.scales))

    cdef void survey(self, const double *point, double loss) noexcept nogil:
        if self.lens.axes_left:
            self.lens.note_rise(loss - self.sentry.best_loss)
            if loss < self.sentry.best_loss:
                self.sentry.note_best(point, loss)
            self.survey_on()

    cdef void survey_on(self) noexcept nogil:
        if self.lens.axes_left:
            self.sentry.wanted = CHECK_WIDTH
            self.sentry.until_review = SURVEY_PATIENCE * (self.tickets.open_count + 1)
        else:
            self.scales.noise = 0  # it has been standing in for the model's error
            self.lens.bottom, self.lens.high_run = self.sentry.best_loss, 0
            self.refocus(self.sentry.best, self.sentry.best_loss)

    cdef bint obey(self, Verdict verdict, int purpose, const double *point,
                   double loss) noexcept nogil:
        """Act on a check's verdict. Returns whether the model should learn from the check."""
        if verdict == RESTART_AT_HOME:
            self.restart(self.home, loss)
        elif verdict == RESTART_AT_ANCHOR:
            self.restart(self.sentry.anchor, self.sentry.suspect_loss)
        elif verdict == ZOOM_IN:
            self.sentry.note_best(point, loss)
            self.lens.begin_survey(self.sentry.depth())
            self.survey_on()
        elif verdict == RESTART_HERE:
            if self.era == 1:
                self.sentry.home_loss = loss if purpose == CHECK_START else INFINITY
            self.scales.noise = 0
            self.restart(point, loss)
            # A steady trend would otherwise restart it for ever.
            self.sentry.start_is_trusted = purpose == CHECK_START
        return verdict == LEARN

    cdef void back_away(self, const double *memo) noexcept nogil:
        if memo[RETREATS] != self.retreats:  # asked before the last retreat, so the same mistake
            return
        self.retreats += 1
        vec.combine(self.step, 1, memo + POINT, -1, self.sentry.anchor, self.local_dim)
        self.planner.repel(self.step)
        self.sentry.note_refusal()
        if self.sentry.refusals > 1:
            self.prober.shrink()
        self.plan_is_due = True

    cdef void adapt(self, const double *offset, double residual, double sd,
                    double rise) noexcept nogil:
        """Follow the noise and the drift, and decide when to plan again."""
        cdef double surprise = min(max(residual / sd, -CLIP), CLIP)
        cdef bint has_stepped = self.drift.watch_level(surprise)
        if self.opening.is_over():
            # An outlier counts for less than a large surprise, or spikes would pass for noise.
            self.adapt_scales(
                (1 if fabs(residual) > OUTLIER * sd else surprise * surprise - CLIPPED_MEAN) / sd,
                rise,
            )
            if has_stepped:
                self.drift.reopen(residual, sd, self.planner.typical)
                self.plan_is_due = True
            self.drift.watch_slopes(offset, surprise, sd)
        cdef double memory = 1 / (1.0 / self.age + self.drift.slope_rate)
        if self.age - self.planned_at >= min(LONGEST_PLAN, PLAN_SHARE * memory):
            self.plan_is_due = True

    cdef void adapt_scales(self, double pull, double rise) noexcept nogil:
        """Each scale takes the blame for a surprise by its share of the standard deviation."""
        cdef Scales *scales = &self.scales
        scales.noise *= 1 + max(NOISE_GAIN, YOUNG_NOISE_GAIN / self.age) * pull * scales.noise
        scales.noise = max(scales.noise, least_noise(self.model, scales[0]))
        scales.misfit *= 1 + MISFIT_GAIN * pull * scales.misfit * rise
        scales.misfit = min(max(scales.misfit, LEAST_MISFIT), MOST_MISFIT)

    cdef int plan(self) except -1 nogil:
        """Move the centre towards the model's least point, and prepare for the next probes."""
        cdef Py_ssize_t d = self.local_dim
        cdef int64_t shape_lasts = min(LONGEST_SHAPE, self.age // SHAPE_SHARE)
        if not self.shaped_at or self.age - self.shaped_at >= shape_lasts:
            self.planner.find_curvatures(self.prober.radius)
            self.shaped_at = self.age
        self.planner.solve(self.step, self.center, self.model.terms + SLOPES, CENTER_TURNS)
        memcpy(self.planner.pressure, self.planner.held, d * sizeof(double))
        cdef double length = sqrt(vec.dot(self.step, self.step, d))
        cdef double share = min(1.0, CENTER_STEP * self.prober.radius / length) if length else 0
        vec.combine(self.work, share, self.step, 0, self.step, d)
        vec.add_scaled(self.center, 1, self.work, d)
        self.model.shift(self.work)
        self.model.blur(self.planner.bend(self.work), self.scales.misfit)
        if self.opening.is_over():
            self.drift.forget(self.age - self.planned_at, self.age)
        self.planner.find_root()
        self.planned_at, self.plan_is_due = self.age, False
        return 0

    cdef bint doubts_center(self) noexcept nogil:
        """Near a border the centre may be just beyond it, while the anchor is known to work."""
        return self.sentry.refusals or (
            self.planner.is_repelled() and self.planner.fine_steps < BORDER_MEMORY
        )

    cdef int guess(self, double *point) except -1 nogil:
        cdef const double *chosen = self.sentry.anchor if self.doubts_center() else self.center
        if self.lens.axes_left:
            chosen = self.sentry.best
        if self.age or self.era > 1:
            self.map.apply(self.lens.to_set(chosen, self.step), point)
        else:
            memcpy(point, self.x0, self.dim * sizeof(double))
        return 0
