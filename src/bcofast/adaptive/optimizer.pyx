"""The default learner: Thompson sampling on a local model, within a trust region.

docs/method.md states the method, and `estimation` holds the model.
"""

from libc.math cimport INFINITY, NAN, copysign, fabs, isfinite, isnan, nextafter, sqrt
from libc.string cimport memcpy

from bcofast.core.arrays cimport address, all_finite, new_vector, read_vector
from bcofast.core.kernels cimport vec
from bcofast.core.learner cimport ONE_CONTEXT, expect_context, read_loss, read_number
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.failures cimport PATIENCE
from bcofast.estimation.limit cimport Estimate, Limit
from bcofast.estimation.matrices cimport clamp, clear
from bcofast.estimation.model cimport DiagonalModel
from bcofast.estimation.observations cimport bounded_loss
from bcofast.estimation.policy cimport PolicyModel
from bcofast.estimation.polynomial cimport PolynomialModel
from bcofast.estimation.regression cimport Terms

import warnings

import numpy as np

from bcofast.adaptive.frame import frame_of
from bcofast.core import checks
from bcofast.estimation.polynomial import MOST_REGRESSED
from bcofast.sets.base import checked_domain

#: Raise it whenever the kept state changes. A file of another revision is rebuilt from `STABLE`.
REVISION = 3
STABLE = ("rounds", "failed", "tickets", "observations", "pacing")
#: The most numbers in a context, and the most coordinates that may depend on one.
MOST_FEATURES, MOST_OUTPUTS = 1_000, 128

# With nothing to go by, the search widens by the first in each round, up to the second.
cdef double WIDENING = 1.3, WIDEST = 1e12
cdef double REACHED = 0.5  # a draw is played again until a limited step covers this share of it
cdef double ZOOM = 0.1  # of the widths, when the model has failed at their scale

cdef enum:
    LEAST_SPACING = 4  # rounds between two moves of the centre, or two probes of a border
    MOST_DELAY = 32  # rounds that the centre waits for open asks, as some are never told
    LEAST_AXIS_SPACING = 10  # rounds between two probes of an axis
    CANDIDATES = 64  # of the latest successes, for a recommendation among measured points
    MOST_LIMITS = 32
    REBUILDING_FITS = 4
    ROUNDINGS = 4  # tries at rounding within the limits
    LARGEST_GROUP = 8  # asks with one seed
    EXTRA_NORMALS = 3  # in a draw, for its length and its margin
    PADDING = 9  # the filter reads and writes whole rows


def warn_of_breach(name):
    warnings.warn(f"no point has been found that keeps the limit {name}. The recommendation is the "
                  "least breach so far.", RuntimeWarning, stacklevel=2)


def checked_limits(limits):
    bounds = checks.set_data([] if limits is None else limits, "limits", ndim=1)
    if len(bounds) > MOST_LIMITS:
        raise ValueError(f"there are {len(bounds):,} limits; the most is {MOST_LIMITS}")
    return bounds


def checked_steps(max_step, dim):
    steps = checks.set_data(max_step, "max_step", ndim=1, infinite=True)
    if np.ndim(max_step) and len(steps) != dim:
        raise ValueError(f"max_step must be one number or {dim}, not {len(steps)}")
    if not (steps > 0).all():
        raise ValueError(f"max_step must be positive, not {steps.min():g}")
    return checks.frozen(np.full(dim, steps))


cdef list read_measured(object measured, Py_ssize_t count, double loss):
    if measured is None:
        if count and isfinite(loss):
            raise TypeError(f"tell needs measured=, with a value for each of the {count} limits")
        return [NAN] * count
    values = measured.tolist() if isinstance(measured, np.ndarray) else measured
    if not isinstance(values, (list, tuple)):
        values = list(values) if np.ndim(values) else [values]
    if len(values) != count:
        raise ValueError(f"measured has {len(values)} values, but there are {count} limits")
    return [
        value if type(value) is float else read_number(value, f"measured[{k}]")
        for k, value in enumerate(values)
    ]


cdef class Optimizer(PointLearner):
    """The default learner: the least mean loss, with no horizon, bound or step size to supply.

    It fits a local model to the losses that it has seen, and plays the least point of a plausible
    version of it. It follows drift and jumps. It keeps out of regions that give NaN or +inf, and
    is not put off by failures that strike at random. Its regret does not depend on the loss's
    scale or offset, or on a coordinate's units.

    It has no worst-case theorem, so `regret_bound` is infinite.

    Parameters
    ----------
    domain : ConvexSet
    x0 : array_like, optional
        The first point to play, such as today's settings; the set's centre by default. Its
        distance from the nearer end of a wide range sets the size of the first steps.
    context_size : int, optional
        How many numbers are known before each round, such as the load. `ask` then takes them as
        they come, and the best point may depend on them.
    rng : seed or Generator, optional
    """

    def __init__(self, domain, x0=None, *, context_size=0, limits=None, max_step=None,
                 seeded=False, rng=None):
        checked_domain(domain, may_be_open=True)
        self.context_size = checks.count(context_size, "context_size", least=0, most=MOST_FEATURES)
        self.seeded, limits = checks.flag(seeded, "seeded"), checked_limits(limits)
        if x0 is None and not domain.is_bounded:
            raise ValueError(f"coordinate {domain._open_coordinate} has an open range, so it needs "
                             "a start: give x0")
        if x0 is None:
            start = domain.center
        else:
            x0 = read_vector(x0, domain.dim, "x0").copy()
            nearest = domain.project(x0)
            if not domain.contains(x0):
                raise ValueError(f"x0 is outside the set, whose nearest point is {nearest}")
            # The settings keep the projection, as its last bits depend on the set's warm start.
            start = x0 = x0 if domain.contains(x0, tol=0) else nearest
        start = np.clip(start, *domain._bounds)
        if max_step is not None:
            max_step = checked_steps(max_step, domain.dim)
            self.max_steps = self.hold(max_step)
        frame = frame_of(domain, start)
        self.warp = Warp(frame, self.seeded)
        self.set_up(domain, frame, start, 0, limits, rng)
        self.begin()
        settings = dict(domain=domain, x0=x0, context_size=self.context_size, limits=limits,
                        max_step=max_step, seeded=self.seeded)
        self.build(settings, self.store.action_size + self.seeded)

    cdef int set_up(self, object domain, object frame, object action, Py_ssize_t categories,
                    object limits, object rng) except -1:
        """`action` is the first to play."""
        self.action_size, self.curved = len(action), self.warp.dim
        self.size = self.curved + categories
        self.model = self.new_model()
        if self.seeded:
            self.model.use_seeds()
        self.store, self.region = self.model.store, TrustRegion(frame, self.warp, self.model)
        self.limiting, self.pacing = Limits(limits, self.region), Pacing(action)
        self.measured_size, self.feedback_size = len(limits), 1 + len(limits)
        self.is_comparable = not (self.context_size or self.seeded or len(limits))
        self.is_box = frame.chart is None
        self.control = Control(self.store, np.r_[action, np.zeros(self.context_size)])
        self.drawn = border_dim = self.size
        if self.context_size:
            self.steering = Steering(self.model, self.region)
            self.drawn = self.model.filter.size
            border_dim += self.steering.model.steering
        self.failures = Failures(self.store, border_dim)
        self.solver = Solver(domain, frame, self.limiting, self.failures)
        self.planner = self.solver.planner
        if self.context_size:
            self.adviser = Solver(domain, frame, self.limiting, self.failures)
        self.sphere = Sphere(rng, self.drawn + EXTRA_NORMALS)
        self.keep_state()
        self.slopes = self.scratch(self.size + PADDING)
        self.step = self.scratch(self.drawn + PADDING)
        self.coefficients = self.scratch(self.drawn + PADDING) if self.context_size else self.slopes
        self.point, self.rounded = self.scratch(self.model.dim), self.scratch(self.model.dim)
        self.planned, self.spare = self.scratch(self.store.action_size), self.scratch(len(action))
        self.scales = self.scratch(border_dim)
        self.accepts_infinity, self.rebuilt_at = True, -1

    cdef LossModel new_model(self):
        if not self.context_size:
            if self.size > MOST_REGRESSED:
                return DiagonalModel(self.size, self.curved, self.action_size)
            return PolynomialModel(Terms(self.size, self.curved), self.action_size)
        if self.size > MOST_OUTPUTS:
            raise ValueError(f"with a context the limit is {MOST_OUTPUTS} free coordinates, "
                             f"counting each value of a choice, and there are {self.size}")
        return PolicyModel(self.size, self.curved, self.action_size, self.context_size)

    cdef int keep_state(self) except -1:
        self.keep_part("observations", self.store)
        self.keep_part("model", self.model)
        self.keep_part("failures", self.failures)
        self.keep_part("region", self.region)
        self.keep_part("limits", self.limiting)
        self.keep_part("pacing", self.pacing)
        self.keep_part("solver", self.solver)
        if self.context_size:
            self.keep_part("steering", self.steering)
        self.keep_part("control", self.control)
        self.keep_part("sphere", self.sphere)
        self.normals = self.keep_doubles("normals", self.drawn + EXTRA_NORMALS)
        self.best = self.keep_doubles("best", self.action_size)
        self.keep_double("last_loss", &self.last_loss)
        self.keep_int("has_asked", &self.has_asked)
        self.keep_int("has_drawn", &self.has_drawn)
        self.keep_int("axis_probes", &self.axis_probes, 0)
        self.keep_int("hold_until", &self.hold_until)
        self.keep_int("rebuilt_at", &self.rebuilt_at)
        self.keep_int("plan_due", &self.plan_due)
        self.keep_int("axis_probe_due", &self.axis_probe_due)
        self.keep_int("border_probe_due", &self.border_probe_due)

    cdef void begin(self) noexcept nogil:
        """Finish the set-up, once a subclass's overrides are ready to be called."""
        memcpy(self.best, self.control.start, self.action_size * sizeof(double))
        self.find_least_steps()
        self.locate(self.best, self.point)
        self.region.begin(self.point)
        self.limiting.begin()
        if self.context_size:
            memcpy(self.steering.least_played, self.point, self.curved * sizeof(double))
            memcpy(self.steering.most_played, self.point, self.curved * sizeof(double))
        self.solver.prepare(False)

    def tell(self, loss, *, ticket=None, measured=None, played=None):
        """Report the loss of an open ask.

        Parameters
        ----------
        loss : float
            NaN for a failed measurement, and +inf for a point that is unacceptable.
        ticket : int, optional
            The ask's `ticket`. Without it, exactly one ask must be open.
        measured : list of float
            A value for each of the `limits`. It may be left out if the loss is not finite.
        played : array_like, optional
            The point of the set that was used in place of the one asked.
        """
        cdef double value = read_loss(loss)
        if measured is None and played is None and not self.measured_size:
            self.close_ask(&value, ticket)
            return
        if played is not None:
            played = read_vector(played, self.dim, "played")
            if not self.domain.contains(played):
                raise ValueError(f"what was played, {played}, is outside the set")
        self.close_played(value, read_measured(measured, self.measured_size, value), played, ticket)

    def recommend(self, context=None):
        """The best guess now, without exploration. It warns if that is over a limit.

        Parameters
        ----------
        context : array_like, mapping or pandas row, optional
            As for `ask`. Without one, the guess is for a typical context.
        """
        point = PointLearner.recommend(self, context)
        if self.measured_size:
            for k in np.flatnonzero(self.estimate_limits(point, context)[:, 1] > self.limits):
                warn_of_breach(f"limits[{k}], which is {self.limits[k]:g}")
        return point

    def estimate_limits(self, x, context=None):
        """The mean of each measured quantity at a point, as a row of (estimate, low, high).

        The last two are a 95% interval from the local model, which holds near recent asks.
        A row is NaN before the first measurement.

        Parameters
        ----------
        x : array_like
        context : array_like, mapping or pandas row, optional
            As for `recommend`.
        """
        cdef Py_ssize_t k
        cdef Estimate found
        cdef bint takes_hold = not self.is_in_own_run()
        x, rows = read_vector(x, self.action_size, "x"), []
        if not self.is_allowed(<double *>address(x)):
            raise ValueError(f"{x} is out of range")
        if takes_hold:
            self.acquire()
        try:
            self.locate(<double *>address(x), self.point)
            if context is not None:
                expect_context(self)
                context = self.read_contexts(context, ONE_CONTEXT)
                self.check_context(<double *>address(context))
            if self.context_size:
                self.steering.model.locate(self.point,
                                           NULL if context is None else <double *>address(context))
            for k in range(self.measured_size):
                found = (<Limit>self.limiting.limits[k]).estimate(self.point)
                error = 1.96 * found.sd + found.misfit
                rows.append([(<Limit>self.limiting.limits[k]).value(found.mean + shift)
                             for shift in (0, -error, error)])
        finally:
            if takes_hold:
                self.release()
        return np.reshape(rows, (self.measured_size, 3))

    @property
    def limits(self):
        """The upper bounds on the means of the measured quantities."""
        return self.settings["limits"]

    cdef int close_played(self, double loss, object measured, object played,
                          object ticket) except -1:
        """`measured` has been checked, and so has the action `played`, which may be None."""
        cdef Py_ssize_t k, entry
        cdef double[1 + MOST_LIMITS] feedback
        feedback[0] = loss
        for k in range(self.measured_size):
            feedback[1 + k] = measured[k]
        self.acquire()
        try:
            entry = self.tickets.find(ticket)
            if played is not None and loss != -INFINITY:
                memcpy(self.tickets.memo(entry), address(played), self.action_size * sizeof(double))
            self.redeem(entry, feedback)
        finally:
            self.release()

    # Saving. The stable part is in the user's terms, and the rest can be rebuilt from it.

    cdef dict snapshot(self):
        recommendation = new_vector(self.action_size)
        self.guess_for(NULL, <double *>address(recommendation))
        internal = PointLearner.snapshot(self)
        state = {name: internal.pop(name) for name in STABLE}
        return state | dict(recommendation=recommendation, revision=REVISION, internal=internal)

    cdef int restore(self, dict state) except -1:
        cdef Py_ssize_t row
        if state["revision"] != REVISION:
            return self.rebuild(state)
        PointLearner.restore(self, state["internal"] | {name: state[name] for name in STABLE})
        for row in range(self.store.count):
            self.place(self.store.action(row), self.store.point(row))
        for row in range(self.limiting.count):
            (<Limit>self.limiting.limits[row]).write_responses()
        if self.seeded:
            self.model.contrasts.update()
        self.solver.prepare(True)

    cdef int rebuild(self, dict state) except -1:
        """Learn from the saved observations again, and go on from the saved recommendation."""
        cdef Py_ssize_t row
        best = read_vector(state["recommendation"], self.action_size, "the saved recommendation")
        fresh = PointLearner.snapshot(self) | {n: state[n] for n in STABLE if n in state}
        PointLearner.restore(self, fresh | {"best": best})
        saved = self.store.snapshot()
        cdef const double *actions = <double *>address(saved["actions"])
        cdef const double *losses = <double *>address(saved["losses"])
        seeds = saved["seeds"] if self.seeded else np.zeros(self.store.count)
        columns = [saved[f"measured_{k}"] for k in range(self.measured_size)]
        cdef const double *measured = self.hold(np.transpose(columns))
        self.store.inferred = self.store.row_of(self.store.inferred)
        self.store.count = self.store.dropped = 0
        self.locate(self.best, self.point)
        self.find_least_steps()
        self.region.move_to(self.point)
        for row in range(len(saved["losses"])):
            if self.context_size:  # the policy is in no file, so it is learnt along the way
                self.plan_for_refit()
            self.record(actions + row * self.store.action_size, losses[row], seeds[row],
                        measured + row * self.measured_size)
        self.locate(<double *>address(best), self.region.center)
        for _ in range(REBUILDING_FITS):
            if self.context_size and self.model.has_fit():
                self.steering.plan_policy(self.solver, self.point, 1)
            self.refit(True)
        memcpy(self.best, address(best), self.action_size * sizeof(double))
        self.rebuilt_at, self.has_asked = self.store.total(), self.tickets.issued > 0
        self.plan_due, self.hold_until = self.rebuilt_at + 1, 2 * self.rebuilt_at

    cdef bint is_consistent(self) except -1:
        cdef Py_ssize_t i
        for i in range(self.store.count):
            if not self.is_allowed(self.store.action(i)):
                return False
            self.check_record(self.store.action(i))
        for i in range(self.tickets.length):
            if not self.is_allowed(self.tickets.memo(i)):
                return False
            self.check_record(self.tickets.memo(i))
        return (self.is_allowed(self.best) and self.is_allowed(self.control.challenger)
                and self.is_allowed(self.control.incumbent)
                and self.is_allowed(self.pacing.previous) and PointLearner.is_consistent(self))

    cdef int check_record(self, const double *record) except -1:
        if not all_finite(record, self.action_size):
            raise ValueError("a saved action is not finite")
        return self.check_context(record + self.action_size)

    # Actions and points.

    cdef bint is_allowed(self, const double *action) noexcept nogil:
        """Whether an action from a file is safe to use."""
        return True

    cdef void locate(self, const double *action, double *point) noexcept nogil:
        self.warp.to_model(action, point)

    cdef void place(self, const double *record, double *point) noexcept nogil:
        """Locate an action, and the context that follows it."""
        self.locate(record, point)
        if self.context_size:
            self.steering.model.locate(point, record + self.action_size)

    cdef int realise(self, Solver solver, const double *point, double *action) except -1 nogil:
        """The action at this point, or the nearest that is allowed."""
        return solver.to_set(point, action)

    cdef void leave(self, const double *best, double *action, Py_ssize_t axis,
                    double sign) noexcept nogil:
        """Make sure that the latest realised action differs from `best` on this axis."""

    cdef void find_least_steps(self) noexcept nogil:
        """Write the trust region's `least_steps`, as they are near `best`."""

    cdef void pick_categories(self, double *point, double margins) noexcept nogil:
        """Write the point's coordinates after the curved ones, for the present `slopes`."""

    cdef double shorten(self, double *action) noexcept nogil:
        """Keep the step limits. Returns the share of the step that is left."""
        cdef Py_ssize_t i
        cdef double value, step, low, high
        for i in range(self.action_size):
            value, step = self.pacing.previous[i], self.max_steps[i]
            low, high = value - step, value + step
            self.pacing.lowest[i] = nextafter(low, value) if value - low > step else low
            self.pacing.highest[i] = nextafter(high, value) if high - value > step else high
        return self.pacing.shorten(action, self.action_size,
                                   self.is_box and not self.planner.half_spaces)

    # Planning.

    cdef bint has_plan(self) noexcept nogil:
        """Whether the models say where to go."""
        return self.model.has_fit() and not self.limiting.is_unknown()

    cdef int realise_safely(self, Solver solver, double *action, double margins) except -1 nogil:
        """Realise `point`. Where that breaks a limit, round more of its values the safe way."""
        cdef Py_ssize_t i, turn
        self.realise(solver, self.point, action)
        for turn in range(1, ROUNDINGS + 1 if self.is_discrete and self.limiting.count else 0):
            memcpy(self.rounded, self.point, self.model.dim * sizeof(double))
            self.locate(action, self.rounded)
            if not self.limiting.write_retreat(self.step, self.rounded, margins):
                break
            for i in range(self.curved):
                self.rounded[i] = self.point[i] + copysign(
                    self.region.least_steps[i] * turn / (2 * ROUNDINGS), self.step[i]
                )
            self.realise(solver, self.rounded, action)
        return 0

    cdef int solve(self, double margins, bint is_central) except -1 nogil:
        """Write the best `point` for `slopes`, this many margins inside each border and limit."""
        cdef Py_ssize_t i
        self.pick_categories(self.point, margins)
        self.solver.solve(self.point, self.slopes, margins, is_central)
        for i in range(self.curved if self.tickets.open_count and not is_central else 0):
            self.point[i] += self.region.nudge(i, min(fabs(self.normals[i]), 1.0))
        return 0

    cdef int plan(self) except -1 nogil:
        """Move the centre, if that is due. `learn` puts it off, because a projection may raise."""
        cdef int64_t now = self.store.total()
        if now < self.plan_due or self.limiting.is_unknown() or not (
            self.model.has_fit() or (self.limiting.count and self.model.age() > PATIENCE // 2)
        ):
            return 0
        # It waits until a run of outliers, or of failures, has been explained.
        if self.model.changes.is_suspicious() or self.failures.run > 1 and not self.failures.count:
            return 0
        if self.context_size:
            self.steering.aim(self.solver, self.point, NULL)
        memcpy(self.slopes, self.model.filter.slopes, self.size * sizeof(double))
        if not self.model.has_fit():  # a flat loss leaves only the limits to go by
            clear(self.slopes, self.size)
        self.region.bound_center(self.planner)
        self.solve(1, True)
        self.realise_safely(self.solver, self.planned, 1)
        memcpy(self.region.center, self.point, self.size * sizeof(double))
        if now >= self.hold_until or not self.is_comparable or self.is_clearly_better():
            memcpy(self.best, self.planned, self.action_size * sizeof(double))
            self.hold_until = 0
        if self.is_comparable and self.control.is_due(self.model.epoch_start,
                                                      self.tickets.open_count):
            memcpy(self.control.incumbent, self.planned, self.action_size * sizeof(double))
        # With asks open, the next move waits until most of the losses from before this one are in.
        cdef double spacing = min(0.8 * self.tickets.open_count, MOST_DELAY)
        spacing = max(spacing, clamp(self.model.memory() / 100, LEAST_SPACING, 64))
        self.plan_due = now + <int64_t>spacing
        return 0

    cdef int plan_for_refit(self) except -1 nogil:
        """Plan the centre, and also the policy if the next loss will bring a refit."""
        self.plan()
        if self.context_size and self.model.has_fit() and (
            self.store.total() + 1 >= self.model.due or self.store.count + 1 == self.store.capacity
        ):
            self.steering.plan_policy(self.solver, self.point, 1)
        return 0

    cdef bint is_clearly_better(self) noexcept nogil:
        """Whether the centre beats `best` by more than the luckiest of many directions would."""
        cdef double gain = self.predict(self.best) - self.model.predict(self.region.center)
        cdef Py_ssize_t i
        for i in range(self.size):
            self.step[i] = (self.point[i] - self.region.center[i]) / self.model.widths[i]
        self.step[self.size] = 0
        return self.model.memory() > self.size + 4 and (
            gain > (3 + sqrt(self.size)) / 2 * sqrt(self.model.filter.variance(self.step))
        )

    # Asking.

    cdef bint is_lost(self) noexcept nogil:
        return self.failures.is_lost(self.tickets.open_count)

    cdef int propose(self, const double *context, double *action, double *memo) except -1 nogil:
        cdef size_t action_bytes = self.action_size * sizeof(double)
        self.plan()
        # While everything fails, the start and the best guess are each tried now and then.
        cdef int64_t turn = self.failures.run % PATIENCE if self.is_lost() else -1
        if not self.has_asked or not self.size or turn == 0:
            memcpy(action, self.control.start, action_bytes)
        elif turn == PATIENCE // 2:
            memcpy(action, self.best, action_bytes)
        elif self.control.to_ask:
            self.replay(action)
        else:
            self.probe(context, action)
        if self.max_steps != NULL:
            self.shorten(action)
        if self.seeded:
            memo[self.store.action_size] = self.pacing.next_seed(action, self.group_size())
        self.has_asked = True
        memcpy(self.pacing.previous, action, action_bytes)
        memcpy(memo, action, action_bytes)
        if self.context_size:
            memcpy(memo + self.action_size, context, self.context_size * sizeof(double))
        return 0

    cdef void replay(self, double *action) noexcept nogil:
        memcpy(action, self.control.next_replay(), self.action_size * sizeof(double))
        if self.max_steps != NULL and self.shorten(action) < 1:
            self.control.to_ask += 1

    cdef Py_ssize_t group_size(self) noexcept nogil:
        if self.model.noise.now.nugget_share > tuned.x3:
            return LARGEST_GROUP
        return min(self.size + 1, 3)

    cdef int probe(self, const double *context, double *action) except -1 nogil:
        """Thompson sampling: play the least point for slopes that the model finds plausible."""
        cdef Py_ssize_t i, n = self.size, axis = self.axis_probes % n
        cdef int64_t now = self.store.total() + self.tickets.open_count
        cdef const double *extra = self.normals + self.drawn
        cdef const double *best = self.best
        cdef const float *normals
        cdef double size, margins = 1, sign = 0
        cdef Py_ssize_t breaches = self.limiting.flat_breaches()
        if not self.has_drawn:
            normals, self.has_drawn = self.sphere.draw(&size), True
            for i in range(self.drawn + EXTRA_NORMALS):
                self.normals[i] = normals[i]
        if self.context_size:
            self.steering.aim(self.solver, self.point, context)
            if self.model.has_fit():
                self.steering.advance(self.solver, self.point, 1)
            if self.is_discrete and now >= self.axis_probe_due:
                self.realise(self.solver, self.point, self.planned)
                best = self.planned
        if self.is_lost():
            size = self.failures.widening() * min(1.0, extra[0] ** 2)
            self.probe_blindly(size * self.region.radius)
        elif breaches > PATIENCE:
            size = WIDENING ** min(breaches - PATIENCE, 100) * min(1.0, extra[0] ** 2)
            self.probe_blindly(size * self.region.radius)
        elif not self.has_plan():
            self.probe_blindly(self.region.radius)
        elif (self.failures.is_due_a_test() and now >= self.border_probe_due
              and self.region.has_own_axes and axis < self.curved and not self.limiting.count):
            sign = self.probe_border(axis)
            self.border_probe_due = now + self.tickets.open_count + LEAST_SPACING
        else:
            self.draw_slopes()
            self.region.bound(self.planner, self.region.radius)
            if now >= self.axis_probe_due:
                sign = self.force_step(axis)
            # A margin that varies shows where a border or a limit lies.
            margins = 1 + (extra[1] ** 2 + extra[2] ** 2) / 2
            self.solve(margins, False)
        self.realise_safely(self.solver, action, margins)
        if sign and axis < self.curved and self.is_discrete:
            memcpy(self.spare, action, self.action_size * sizeof(double))
            self.leave(best, self.spare, axis, sign)
            self.locate(self.spare, self.point)
            if not self.limiting.shortfall(self.point, tuned.x4, False):
                memcpy(action, self.spare, self.action_size * sizeof(double))
        self.has_drawn = self.max_steps != NULL and 0 < self.shorten(action) < REACHED + tuned.x5
        if sign and not self.has_drawn:
            self.axis_probes += 1
            self.axis_probe_due = now + <int64_t>clamp(
                self.model.memory() / (tuned.axis_probes * n * (tuned.x1 if axis < self.curved and self.region.hints[axis] and not self.region.has_effect[axis] else 1)), LEAST_AXIS_SPACING, 1e9
            )
        return 0

    cdef void draw_slopes(self) noexcept nogil:
        """Write `slopes` with a draw of their error: equation (11)."""
        cdef Py_ssize_t n = self.drawn
        cdef double share = self.model.draw_share()
        vec.affine(self.step, 0, share, self.normals, n)
        self.step[n] = 0
        memcpy(self.coefficients, self.model.filter.slopes, n * sizeof(double))
        self.model.filter.draw(self.coefficients, self.step)
        if self.context_size:
            self.steering.write_slopes(self.slopes, self.coefficients)
        if self.limiting.count:
            vec.affine(self.step, 0, 1, self.normals, n)
            self.limiting.add_draws(self.slopes, self.step, self.point)
        # Only steps along the stiff direction can show that it points the wrong way.
        if self.model.curvature.axes == NULL:
            share *= self.normals[n] * sqrt(tuned.stiff_probes * self.model.scales.draw_cost)
            vec.add_scaled(self.slopes, share, self.model.curvature.stiff, self.curved)

    cdef double force_step(self, Py_ssize_t axis) noexcept nogil:
        """Explore an axis that Thompson sampling may have given up. Returns the step's sign."""
        cdef double sign = 1 if self.axis_probes // self.size % 2 else -1
        if axis >= self.curved:
            self.slopes[axis] = -INFINITY
        if axis >= self.curved or not self.region.has_own_axes:
            return sign
        self.region.open_up(self.planner, axis)
        cdef double inside = self.region.inside[axis]
        cdef double above = self.planner.upper[axis] - inside
        cdef double below = inside - self.planner.lower[axis]
        # It costs about as much as a draw may, but is long enough to reach another value.
        cdef double stake = tuned.stake * self.model.whole_noise()
        cdef double length = sqrt(2 * stake / self.planner.curvature.diagonal(axis))
        length = max(length * stake / self.model.rise_along(axis, length),
                     0.6 * self.region.least_steps[axis] / self.model.widths[axis])
        length = min(length, 0.7 * max(above, below))
        if below < length or (above >= length and sign > 0):
            self.planner.lower[axis] = inside + length
            return 1
        self.planner.upper[axis] = inside - length
        return -1

    cdef double probe_border(self, Py_ssize_t axis) noexcept nogil:
        """A step downhill on one axis, whatever the borders say. Returns its sign."""
        cdef bint is_upwards = self.model.filter.slopes[axis] < 0
        self.region.bound(self.planner, self.region.radius)
        cdef double end = self.planner.upper[axis] if is_upwards else self.planner.lower[axis]
        cdef double share = clamp(self.normals[self.drawn] ** 2, 0.02, 1)
        memcpy(self.point, self.region.focus, self.size * sizeof(double))
        self.point[axis] += share * (end - self.region.inside[axis]) * self.model.widths[axis]
        return 1 if is_upwards else -1

    cdef int probe_blindly(self, double radius) except -1 nogil:
        """A random step of about this length, for when there is no model to go by."""
        cdef Py_ssize_t i, n = self.curved
        cdef double size = radius / sqrt(self.size), inside, step, lower, upper
        if self.is_lost() or radius > 1:
            self.region.bound_by_set(self.planner)
        else:
            self.region.bound(self.planner, WIDEST)
        for i in range(n):
            inside, step = self.region.inside[i], size * self.normals[i]
            lower, upper = self.planner.lower[i], self.planner.upper[i]
            self.step[i] = clamp(inside + (step if lower <= inside + step <= upper else -step),
                                 lower, upper)
        # These slopes make that step the least point, which the planner then keeps in the set.
        self.planner.curvature.apply(self.slopes, self.step)
        for i in range(self.size):
            self.slopes[i] = -self.slopes[i] if i < n else self.normals[i]
        return self.solve(1, False)

    # Learning.

    cdef int observe_unusual(self, const double *feedback, const double *memo) except -1 nogil:
        if isnan(feedback[0]):  # the point may be its cause
            self.learn(feedback, memo)
        return PointLearner.observe_unusual(self, feedback, memo)

    cdef int learn(self, const double *feedback, const double *memo) except -1 nogil:
        cdef Py_ssize_t k
        cdef double loss = feedback[0]
        for k in range(0 if isnan(loss) else self.measured_size):
            if bounded_loss(feedback[1 + k]) == INFINITY:  # such a point is refused
                loss = INFINITY
        if self.size:
            self.plan_for_refit()
            self.record(memo, loss, memo[self.memo_size - 1], feedback + 1)
        if not isfinite(loss):
            self.abandon(memo)
        return 0

    cdef void abandon(self, const double *memo) noexcept nogil:
        if self.seeded:
            self.pacing.lose(memo[self.memo_size - 1])

    cdef void record(self, const double *record, double loss, double seed,
                     const double *measured) noexcept nogil:
        loss = bounded_loss(loss)
        cdef Py_ssize_t breaches = self.limiting.flat_breaches()
        cdef bint was_lost = self.is_lost() or 0 < self.failures.run == self.store.total()
        cdef double *point = self.store.append(record, loss)
        self.place(record, point)
        if self.seeded:
            self.model.contrasts.seeds[self.store.count - 1] = seed
            self.model.contrasts.update()
        self.limiting.note(measured if isfinite(loss) else NULL)
        if breaches > PATIENCE and self.limiting.flat_breaches() < breaches:
            # The search has left the plateau, on which the models would only be misled.
            was_lost = True
            self.limiting.restart()
            self.model.restart(self.store.total() - 1, False)
        self.failures.note(not isfinite(loss))
        if isfinite(loss):
            self.note_success(point, loss, was_lost)
        elif self.failures.run == 2 < self.store.count and not (
            self.failures.count or self.context_size
        ):
            memcpy(self.region.center, point - 2 * self.size, self.size * sizeof(double))
        if self.model.is_due() or self.limiting.is_due():
            self.refit(True)
        elif not isfinite(loss) and self.failures.is_due():
            self.refit(False)

    cdef void note_success(self, const double *point, double loss, bint was_lost) noexcept nogil:
        cdef int64_t now = self.store.total(), epoch = now - self.model.epoch_start
        cdef bint moves_here = was_lost
        if self.region.radius > 4 * tuned.radius and not self.model.has_fit() and (
            loss != self.last_loss
        ):
            # The loss may have been flat in time and not in space, so the plateau is left out.
            moves_here |= loss < self.last_loss and not self.model.epoch_start
            self.model.restart(now - 1, False)
            self.region.radius = tuned.radius
        if moves_here and self.has_asked:
            self.region.move_to(point)
            self.model.due = 0
        self.control.start_is_due |= was_lost
        if self.context_size:
            self.steering.note(point)
        self.last_loss = loss
        if self.control.observe(self.model.whole_noise()):
            memcpy(self.best, self.control.challenger, self.action_size * sizeof(double))
            self.locate(self.best, self.point)
            if self.control.has_won_twice:  # the model has had its chance to learn from the first
                self.model.restart(now, False)
                self.region.zoom = max(ZOOM * self.region.zoom, 1 / WIDEST)
            self.region.move_to(self.point)
            self.model.due, self.hold_until = 0, now + epoch
        elif isfinite(self.model.responses[self.store.count - 1]) and self.model.observe():
            self.hold_until = now + epoch

    cdef void refit(self, bint with_model) noexcept nogil:
        """Fit the borders again, and first the model if that is wanted."""
        if with_model:
            if self.model.has_fit():
                self.find_least_steps()
                self.region.extend(self.model)
                self.region.adapt()
            if not self.model.refit(self.region.center, self.region.widths, self.region.radius):
                if self.model.age() > PATIENCE // 2 and not self.failures.run:  # a plateau
                    self.region.radius = min(WIDENING * self.region.radius, WIDEST)
            self.limiting.refit()
        memcpy(self.point, self.model.origin, self.failures.dim * sizeof(double))
        memcpy(self.point, self.region.center, self.size * sizeof(double))
        # A feature's width may move a border by about one radius.
        vec.affine(self.scales, 0, 1 / tuned.radius, self.model.widths, self.failures.dim)
        memcpy(self.scales, self.region.widths, self.size * sizeof(double))
        self.failures.refit(self.point, self.scales, tuned.radius)
        self.solver.prepare(False)
        if self.tickets.open_count < LEAST_SPACING:
            self.plan_due = 0

    # Recommending.

    cdef double predict(self, const double *action) noexcept nogil:
        """Leaves the action's point in `point`."""
        self.locate(action, self.point)
        return self.model.predict(self.point)

    cdef bint blend_measured(self, double *action) noexcept nogil:
        """The mean of the recent successes that the model likes best. False if there is none.

        Where the acceptable region is convex, that mean is acceptable too.
        """
        cdef Py_ssize_t i, best, row, count = 0, used = 0
        cdef Py_ssize_t[CANDIDATES] rows
        cdef double[CANDIDATES] values
        for row in range(self.store.count - 1, self.store.row_of(self.store.inferred) - 1, -1):
            if count < CANDIDATES and isfinite(self.store.losses[row]) and (
                not count or self.failures.log_odds(self.store.point(row)) < 0
            ) and not self.limiting.shortfall(self.store.point(row), 1, False):
                rows[count], values[count] = row, self.store.losses[row]
                if self.model.has_fit():
                    values[count] = self.model.predict(self.store.point(row))
                count += 1
        while used < min(count, 1 if self.is_discrete else 1 + count // 12):
            best = 0
            for i in range(count):
                if values[i] < values[best]:
                    best = i
            used, values[best] = used + 1, INFINITY
            for i in range(self.action_size):
                action[i] = self.store.action(rows[best])[i] if used == 1 else (
                    action[i] + (self.store.action(rows[best])[i] - action[i]) / used
                )
        return used > 0

    cdef int guess_for(self, const double *context, double *action) except -1 nogil:
        if not self.context_size:
            return self.guess(action)
        self.plan()
        if not self.size or (context == NULL and self.store.total() == self.rebuilt_at):
            memcpy(action, self.best, self.action_size * sizeof(double))
            return 0
        self.adviser.prepare(False)
        self.steering.aim(self.adviser, self.point, context)
        if self.model.has_fit():
            self.steering.write_slopes(self.slopes, self.model.filter.slopes)
            self.pick_categories(self.point, 1)
            self.steering.advance(self.adviser, self.point, 1)
        elif not self.model.epoch_start:
            memcpy(action, self.best, self.action_size * sizeof(double))
            return 0
        return self.realise_safely(self.adviser, action, 1)

    cdef int guess(self, double *action) except -1 nogil:
        """The centre, unless the measurements speak against it. It changes nothing that follows."""
        cdef const double *chosen = self.best
        cdef bint has_model = self.model.has_fit()
        self.plan()
        if self.store.total() != self.rebuilt_at:
            if self.failures.is_recent():
                if self.blend_measured(self.planned):
                    chosen = self.planned
            elif self.is_discrete and has_model and not self.hold_until:
                # Rounding the centre can miss the best of its neighbours.
                if self.blend_measured(self.planned):
                    if self.predict(self.planned) < self.predict(self.best) or (
                        self.limiting.shortfall(self.point, 1, False)
                    ):
                        chosen = self.planned
            if has_model and self.is_comparable and not self.model.noise.now.level_drift:
                chosen = self.control.best_by_evidence(chosen, self.model.epoch_start,
                                                       self.model.whole_noise())
        memcpy(action, chosen, self.action_size * sizeof(double))
        return 0
