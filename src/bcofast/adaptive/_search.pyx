"""The default learner's rounds: Thompson sampling on a local model, within a trust region.

docs/method.md states the method, and `estimation` holds the model.
"""

from libc.math cimport INFINITY, NAN, copysign, fabs, isfinite, isnan, nextafter, sqrt
from libc.string cimport memcpy

from bcofast.adaptive.tables cimport MEASURED
from bcofast.core.kernels cimport vec
from bcofast.estimation.constants cimport tuned
from bcofast.estimation.failures cimport PATIENCE
from bcofast.estimation.limit cimport Limit
from bcofast.estimation.matrices cimport clamp, clear
from bcofast.estimation.model cimport DiagonalModel
from bcofast.estimation.observations cimport bounded_loss
from bcofast.estimation.policy cimport PolicyModel
from bcofast.estimation.polynomial cimport PolynomialModel
from bcofast.estimation.regression cimport Terms

import numpy as np

from bcofast.estimation.polynomial import MOST_REGRESSED

#: The most coordinates that may depend on a context.
MOST_OUTPUTS = 128

# With nothing to go by, the search widens by the first in each round, up to the second.
cdef double WIDENING = 1.3, WIDEST = 1e12
cdef double REACHED = 0.5  # a draw is played again until a limited step covers this share of it
cdef double ZOOM = 0.1  # of the widths, when the model has failed at their scale

cdef enum:
    LEAST_SPACING = 4  # rounds between two moves of the centre, or two probes of a border
    MOST_DELAY = 32  # rounds that the centre waits for open asks, as some are never told
    LEAST_AXIS_SPACING = 10  # rounds between two probes of an axis
    SEARCH_PACE = 15  # steps along each open side, while the rounds grow e-fold
    ROUNDINGS = 4  # tries at rounding within the limits
    # The most asks with one seed, if it is useful, and otherwise. The first of each is no contrast.
    SMALL_GROUP = 8
    LARGE_GROUP = 12
    NEIGHBOURS = 4  # rounds on each side of the start's, which show the level at that time
    MOST_BLOCKS = 4  # of those, from one half of the store
    EXTRA_NORMALS = 3  # in a draw, for its length and its margin
    PADDING = 9  # the filter reads and writes whole rows


cdef class Search(PointLearner):
    """How `Optimizer` asks and learns."""

    cdef int set_up(self, object domain, object frame, object action, object rivals,
                    object limits, object rng) except -1:
        """`action` is the first to play. For `rivals`, see `Significance`."""
        self.action_size, self.curved = len(action), self.warp.dim
        self.size = self.curved + len(rivals)
        self.model = self.new_model()
        if self.seeded:
            self.model.use_seeds()
        self.store, self.region = self.model.store, TrustRegion(frame, self.warp, self.model)
        self.limiting, self.pacing = Limits(limits, self.region), Pacing(action)
        self.measured_size, self.feedback_size = len(limits), 1 + len(limits)
        self.is_comparable = not (self.context_size or self.seeded or len(limits))
        self.is_box = frame.chart is None
        self.control = Control(self.store, np.r_[action, np.zeros(self.context_size)])
        self.significance, self.baseline = Significance(self.limiting, rivals), Baseline(self.model)
        rows = min(self.store.capacity, 1024) // 2
        self.journal, self.past, table = [
            Table(len(limits), self.store.action_size, size) for size in (rows, rows, 0)
        ]
        self.confirmation = Confirmation(table, action)
        if frame.rows is not None:
            self.variables = self.hold_ints(np.flatnonzero(frame.map._to_tree()["scale"]))
        self.drawn = border_dim = self.size
        if self.context_size:
            self.steering = Steering(self.model, self.region)
            self.drawn = self.model.filter.size
            border_dim += self.steering.model.steering
        self.failures = Failures(self.store, border_dim)
        self.solver = Solver(domain, frame, self.new_curves(frame), self.failures)
        self.planner = self.solver.planner
        if self.context_size:
            self.adviser = Solver(domain, frame, self.new_curves(frame), self.failures)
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
        self.keep_part("significance", self.significance)
        self.keep_part("baseline", self.baseline)
        self.keep_part("confirmation", self.confirmation)
        self.keep_part("journal", self.journal)
        self.keep_part("past", self.past)
        self.keep_int("has_news", &self.has_news)
        self.keep_int("first_allowed", &self.first_allowed, 0)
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
        self.keep_int("search_due", &self.search_due)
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

    cdef Curves new_curves(self, object frame):
        """The constraints that the set leaves out."""
        return Curves(self.limiting)

    cdef bint look_elsewhere(self, double *action) except -1 nogil:
        """Whether this ask is for another valley. If so, it is written."""
        return False

    cdef void prepare_refit(self) noexcept nogil:
        """The models' origin is about to move to the centre."""

    # Planning.

    cdef bint has_plan(self) noexcept nogil:
        """Whether the models say where to go."""
        return not self.limiting.is_unknown() and (
            self.model.has_fit() or self.limiting.is_breached
        )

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
        if self.region.ranges.count and self.has_plan():
            self.region.ranges.add_pull(self.slopes, self.model, self.region.center)
        self.pick_categories(self.point, margins)
        self.solver.solve(self.point, self.slopes, margins, is_central)
        for i in range(self.curved if self.tickets.open_count and not is_central else 0):
            self.point[i] += self.region.nudge(i, min(fabs(self.normals[i]), 1.0))
        return 0

    cdef int learn_from_past(self) except -1:
        raise NotImplementedError

    cdef int plan(self) except -1 nogil:
        """Move the centre, if that is due. `learn` puts it off, because a projection may raise."""
        cdef int64_t now = self.store.total()
        if self.has_news:
            with gil:
                self.learn_from_past()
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
        if self.limiting.count and self.max_steps != NULL and not self.context_size:
            if self.shorten(self.planned) < 1:  # or the centre would outrun the measurements
                self.locate(self.planned, self.point)
        memcpy(self.region.center, self.point, self.size * sizeof(double))
        self.limiting.is_breached = self.limiting.shortfall(self.point, 1, False) > 0
        if now >= self.hold_until or not self.is_comparable or self.is_clearly_better():
            memcpy(self.best, self.planned, self.action_size * sizeof(double))
            self.hold_until = 0
        if self.is_comparable and self.control.is_due(
            max(self.model.epoch_start, self.first_allowed), self.tickets.open_count
        ):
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

    cdef double predict(self, const double *action) noexcept nogil:
        """Leaves the action's point in `point`."""
        self.locate(action, self.point)
        return self.model.predict(self.point)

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
        cdef double tag = 0
        cdef Py_ssize_t group = self.group_size()
        if self.confirmation.is_asking():
            tag = self.confirm_next(context, action)
            group = 1 if self.confirmation.asked % 2 else LARGE_GROUP  # a pair shares its seed
        elif not self.has_asked or not self.size or turn == 0:
            memcpy(action, self.control.start, action_bytes)
        elif turn == PATIENCE // 2 or self.limiting.returned == self.store.total() > 0:
            memcpy(action, self.best, action_bytes)
        elif self.control.to_ask:
            self.replay(action)
        elif self.look_elsewhere(action):
            tag, group = -1, 1
        elif self.is_due_the_start():
            memcpy(action, self.control.start, action_bytes)
        else:
            self.probe(context, action)
        if self.max_steps != NULL:
            self.shorten(action)
        memo[self.store.action_size] = tag
        if self.seeded:
            self.pacing.losses *= not tag
            memo[self.store.action_size + 1] = self.pacing.next_seed(action, group)
        self.has_asked = True
        memcpy(self.pacing.previous, action, action_bytes)
        memcpy(memo, action, action_bytes)
        if self.context_size:
            memcpy(memo + self.action_size, context, self.context_size * sizeof(double))
        return 0

    cdef bint is_start(self, const double *action) noexcept nogil:
        return action[0] == self.control.start[0] and not vec.squared_distance(
            action, self.control.start, self.action_size
        )

    cdef bint is_due_the_start(self) noexcept nogil:
        if self.context_size or self.seeded or not self.baseline.is_due(self.region.center):
            return False
        memcpy(self.spare, self.control.start, self.action_size * sizeof(double))
        return self.max_steps == NULL or self.shorten(self.spare) == 1

    cdef double confirm_next(self, const double *context, double *action) except -1 nogil:
        """Returns the ask's tag, which is 0 for a step on the way under step limits."""
        cdef Py_ssize_t row = self.confirmation.next_row()
        cdef double size, share = 1
        if row % 2 == 0:
            memcpy(action, self.control.start, self.action_size * sizeof(double))
        else:
            self.guess_for(context, action)
        self.confirmation.expires = max(self.confirmation.expires, self.store.total() + 2)
        if self.max_steps != NULL:
            share = self.shorten(action)
        if 0 < share < 1:
            return 0
        self.confirmation.asked += 1
        if self.confirmation.asked % 2 == 0:
            self.confirmation.starts_first = self.sphere.draw(&size)[0] > 0
        return self.confirmation.first_tag + row if share else 0

    cdef void replay(self, double *action) noexcept nogil:
        memcpy(action, self.control.next_replay(), self.action_size * sizeof(double))
        if self.max_steps != NULL and self.shorten(action) < 1:
            self.control.to_ask += 1

    cdef Py_ssize_t group_size(self) noexcept nogil:
        if self.model.has_useful_seeds():
            return min(self.size + 1, SMALL_GROUP)
        return LARGE_GROUP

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
            if now >= self.axis_probe_due and self.model.has_fit():
                sign = self.force_step(axis)
            elif self.region.ranges.count and now >= self.search_due and (
                not self.model.has_useful_seeds()
            ):
                self.search_outwards()
                self.search_due = now + self.tickets.open_count + <int64_t>clamp(
                    now / (SEARCH_PACE * self.region.ranges.count), LEAST_SPACING, 1e9
                )
            elif not (self.context_size or self.failures.count or self.baseline.now.is_unsafe):
                self.significance.favour_starts(self.slopes, self.region.center, now)
            # A margin that varies shows where a border or a limit lies.
            margins = 1 + (extra[1] ** 2 + extra[2] ** 2) / 2
            self.solve(margins, False)
        self.realise_safely(self.solver, action, margins)
        if sign and axis < self.curved and self.is_discrete:
            memcpy(self.spare, action, self.action_size * sizeof(double))
            self.leave(best, self.spare, axis, sign)
            self.locate(self.spare, self.point)
            if not self.limiting.shortfall(self.point, 0, False):
                memcpy(action, self.spare, self.action_size * sizeof(double))
        self.has_drawn = self.max_steps != NULL and 0 < self.shorten(action) < REACHED
        if sign and not self.has_drawn:
            self.axis_probes += 1
            self.axis_probe_due = now + <int64_t>clamp(
                self.model.memory() / (tuned.axis_probes * n), LEAST_AXIS_SPACING, 1e9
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
        if not self.model.has_fit():
            clear(self.slopes, self.size)
            share = 0
        elif self.context_size:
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
        # It costs about as much as a draw may, but is long enough to reach another value.
        cdef double stake = tuned.stake * (self.model.whole_noise() + self.limiting.noise())
        cdef double inside = self.region.inside[axis]
        cdef double above = self.planner.upper[axis] - inside
        cdef double below = inside - self.planner.lower[axis]
        cdef double length = sqrt(2 * stake / self.planner.curvature.diagonal(axis))
        length = max(length * min(stake / self.model.rise_along(axis, length), 1.0),
                     0.6 * self.region.least_steps[axis] / self.model.widths[axis])
        length = min(length, 0.7 * max(above, below))
        if below < length or (above >= length and sign > 0):
            self.planner.lower[axis] = inside + length
            return 1
        self.planner.upper[axis] = inside - length
        return -1

    cdef void search_outwards(self) noexcept nogil:
        """Fix one open coordinate further out than it has been, as noise may hide its scale."""
        cdef double value
        cdef Py_ssize_t axis = self.region.ranges.choose_step(
            &value, self.region.focus, self.store.total(), self.model.whole_noise()
        )
        if axis >= 0:
            value = (value - self.model.origin[axis]) / self.model.widths[axis]
            self.planner.lower[axis] = self.planner.upper[axis] = value
            memcpy(self.slopes, self.model.filter.slopes, self.curved * sizeof(double))

    cdef void judge_search(self, const double *point) noexcept nogil:
        """Compare the latest loss with the centre's, without the model's curvature."""
        cdef double rise = self.model.responses[self.store.count - 1]
        memcpy(self.rounded, point, self.model.dim * sizeof(double))
        memcpy(self.rounded, self.region.focus, self.size * sizeof(double))
        if not self.seeded:
            rise -= self.model.predict(self.rounded)
        if not self.model.has_fit():
            rise = NAN
        if not isfinite(self.store.losses[self.store.count - 1]):
            rise = INFINITY
        cdef Py_ssize_t axis = self.region.ranges.note(point, rise, self.model.whole_noise())
        if axis >= 0 and not (self.limiting.count or self.seeded):
            self.region.center[axis], self.model.due = point[axis], 0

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
        cdef double seed = memo[self.memo_size - 1] if self.seeded else NAN
        cdef double row = memo[self.store.action_size] - self.confirmation.first_tag
        if 0 <= row < self.confirmation.table.count:  # the model stays as it was for those
            self.confirmation.table.write(self.confirmation.table.row(<Py_ssize_t>row),
                                          self.store.total(), bounded_loss(loss), seed,
                                          feedback + 1 if isfinite(loss) else NULL, memo)
        elif self.size:
            self.plan_for_refit()
            self.record(memo, loss, seed, feedback + 1)
        if not isfinite(loss):
            self.abandon(memo)
        return 0

    cdef void abandon(self, const double *memo) noexcept nogil:
        if self.seeded:
            self.pacing.lose(memo[self.memo_size - 1])

    cdef void record(self, const double *record, double loss, double seed,
                     const double *measured) noexcept nogil:
        loss = bounded_loss(loss)
        cdef bint was_flat = self.limiting.flat_breaches() > PATIENCE
        cdef bint was_lost = self.is_lost() or 0 < self.failures.run == self.store.total()
        if self.store.count == self.store.capacity:
            self.write_journal()
        cdef double *point = self.store_row(record, loss, seed, measured)
        if self.is_start(record):
            self.baseline.note(loss, self.region.center, not self.limiting.was_over())
        if was_flat and not self.limiting.flat_breaches():
            # The search has left the plateau, on which the models would only be misled.
            was_lost = True
            self.limiting.restart(self.store.total() - 1)
            self.model.restart(self.store.total() - 1, False)
        elif self.limiting.breaches > 2 * PATIENCE + self.tickets.open_count:
            self.return_to_safety()
        if self.region.ranges.target:
            self.judge_search(point)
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

    cdef void return_to_safety(self) noexcept nogil:
        """Beyond a limit a measurement may saturate, and then no model can show the way back."""
        cdef Py_ssize_t row = self.limiting.safe_row(self.store.row_of(self.first_allowed))
        if row >= 0 and not (self.seeded or self.context_size) and (
            self.limiting.is_unknown() or self.limiting.shortfall(self.region.center, 0, False)
        ):
            memcpy(self.best, self.store.action(row), self.action_size * sizeof(double))
            self.limiting.restart(self.store.total())
            self.region.zoom /= 2
            self.region.move_to(self.store.point(row))
            self.limiting.returned, self.limiting.breaches = self.store.total(), 0
            self.has_drawn = False

    cdef double *store_row(self, const double *record, double loss, double seed,
                           const double *measured) noexcept nogil:
        """Returns its point. The limits' models learn from it, but the loss's has yet to."""
        cdef double *point = self.store.append(record, loss)
        self.place(record, point)
        if self.seeded:
            self.model.contrasts.seeds[self.store.count - 1] = seed
            self.model.contrasts.update()
        self.limiting.note(measured if isfinite(loss) else NULL)
        return point

    cdef void copy_row(self, Table table, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t k
        cdef double *copy = table.append()
        table.write(copy, self.store.dropped + row, self.store.losses[row],
                    self.model.contrasts.seeds[row] if self.seeded else NAN, NULL,
                    self.store.action(row))
        for k in range(self.measured_size):
            copy[MEASURED + k] = (<Limit>self.limiting.limits[k]).measured[row]

    cdef void write_journal(self) noexcept nogil:
        """Of the rows that are about to leave the store, keep those that show the start's loss."""
        cdef Py_ssize_t row, half = self.store.capacity // 2, blocks = 0
        cdef Py_ssize_t first = self.store.row_of(self.store.inferred), end = 0
        if self.store.dropped + first == self.store.inferred:
            end = first + self.journal.capacity // 4
        for row in range(first, half):
            if row + NEIGHBOURS >= end and blocks < MOST_BLOCKS and self.is_start(
                self.store.action(row + NEIGHBOURS)
            ):
                end, blocks = row + 2 * NEIGHBOURS + 1, blocks + 1
            if row < end:
                self.copy_row(self.journal, row)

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
                self.region.ranges.extend(self.model, self.region.center)
                self.region.adapt()
            self.prepare_refit()
            if not self.model.refit(self.region.center, self.region.widths, self.region.radius):
                if self.limiting.is_breached:
                    self.region.radius = tuned.radius
                elif self.model.age() > PATIENCE // 2 and not self.failures.run:  # a plateau
                    self.region.radius = min(WIDENING * self.region.radius, WIDEST)
            self.limiting.refit()
            self.significance.update()
        memcpy(self.point, self.model.origin, self.failures.dim * sizeof(double))
        memcpy(self.point, self.region.center, self.size * sizeof(double))
        # A feature's width may move a border by about one radius.
        vec.affine(self.scales, 0, 1 / tuned.radius, self.model.widths, self.failures.dim)
        memcpy(self.scales, self.region.widths, self.size * sizeof(double))
        self.failures.refit(self.point, self.scales, tuned.radius)
        self.solver.prepare(False)
        if self.tickets.open_count < LEAST_SPACING:
            self.plan_due = 0
