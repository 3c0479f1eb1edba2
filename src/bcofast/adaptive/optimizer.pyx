"""The default learner's interface: its arguments, its feedback and its saved state."""

from libc.math cimport INFINITY, NAN, isfinite
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from bcofast.adaptive.tables cimport ROUND, Table
from bcofast.adaptive.warping cimport Warp
from bcofast.core.arrays cimport (
    address,
    all_finite,
    copy_vector,
    new_vector,
    read_points,
    read_vector,
)
from bcofast.core.learner cimport (
    ONE_CONTEXT,
    TABLE,
    PointLearner,
    expect_context,
    read_loss,
    read_number,
)
from bcofast.estimation.limit cimport Estimate, Limit
from bcofast.estimation.observations cimport bounded_loss

import warnings

import numpy as np

from bcofast.adaptive.frame import frame_of
from bcofast.core import checks
from bcofast.sets.base import checked_domain

#: Raise it whenever the kept state changes. A file of another revision is rebuilt from `STABLE`.
REVISION = 3
STABLE = ("rounds", "failed", "tickets", "observations", "pacing", "first_allowed", "journal",
          "past", "confirmation", "cells")
MOST_FEATURES = 1_000
#: The most rounds in a confirmation, and the most numbers that it may keep.
MOST_CONFIRMING, MOST_CONFIRMING_NUMBERS = 1_000_000, 100_000_000

cdef enum:
    MOST_LIMITS = 32
    REBUILDING_FITS = 4


def warn_of_breach(name):
    warnings.warn(f"no point has been found that keeps the limit {name}. The recommendation is the "
                  "least breach so far.", RuntimeWarning, stacklevel=2)


def checked_limits(limits):
    if np.asarray(limits).dtype.kind == "U":
        raise ValueError("limits must be numbers, the upper bounds; Tuner takes them as text")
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


def read_column(values, rows, width, name):
    """As a matrix of this shape. An axis of length one may be left out."""
    array = checks.real_array(values, name)
    if [n for n in array.shape if n != 1] != [n for n in (rows, width) if n != 1]:
        wanted = (rows,) if width == 1 else (width,) if rows == 1 else (rows, width)
        raise ValueError(f"{name} must have shape {wanted}, not {array.shape}")
    return array.reshape(rows, width)


cdef list read_measured(object measured, Py_ssize_t count, double loss):
    if measured is None:
        if count and isfinite(loss):
            raise TypeError(f"tell needs measured=, with a value for each of the {count} limits")
        return [NAN] * count
    values = measured
    if not isinstance(values, (list, tuple)):
        if isinstance(values, (dict, set)):
            raise TypeError("measured must be a list in the order of the limits; Tuner takes names")
        values = list(values) if np.ndim(values) else [values]
    if len(values) != count:
        raise ValueError(f"measured has {len(values)} values, but there are {count} limits")
    numbers = [
        value if isinstance(value, float) else read_number(value, f"measured[{k}]")
        for k, value in enumerate(values)
    ]
    if -INFINITY in numbers:
        raise ValueError(f"measured[{numbers.index(-INFINITY)}] is -inf; give NaN if it failed")
    return numbers


cdef class Optimizer(WarmStarter):
    """The default learner: the least mean loss, with no horizon, bound or step size to supply.

    It fits a local model to the losses that it has seen, and plays the least point of a plausible
    version of it. It follows drift and jumps. It keeps out of regions that give NaN or +inf, and
    is not put off by failures that strike at random. Its regret does not depend on the loss's
    scale or offset, or on a coordinate's units.

    It has no worst-case theorem, so `regret_bound` is infinite.

    Parameters
    ----------
    domain : ConvexSet
        It may be unbounded if there is an `x0`.
    x0 : array_like, optional
        The first point to play, such as today's settings; the set's centre by default. Its
        distance from the nearer end of a wide range sets the size of the first steps.
    context_size : int, optional
        How many numbers are known before each round, such as the load. `ask` then takes them as
        they come, and the best point may depend on them.
    limits : list of float, optional
        Upper bounds on the means of up to 32 quantities that are measured with the loss.
    max_step : float or array_like, optional
        The most by which each coordinate may differ from that of the ask before.
    seeded : bool, optional
        Whether each ask has a `seed` for a simulator. Losses that share one are compared.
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
        if not domain.is_bounded:
            checks.set_point(start, "x0")
        start = np.clip(start, *domain._bounds)
        if max_step is not None:
            max_step = checked_steps(max_step, domain.dim)
            self.max_steps = self.hold(max_step)
        frame = frame_of(domain, start)
        self.warp = Warp(frame, self.seeded)
        self.set_up(domain, frame, start, (), limits, rng)
        self.begin()
        settings = dict(domain=domain, x0=x0, context_size=self.context_size, limits=limits,
                        max_step=max_step, seeded=self.seeded)
        self.build(settings, self.store.action_size + 1 + self.seeded)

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

    def add(self, x, loss, *, context=None, measured=None):
        """Learn from a past measurement, or from a table of them, oldest first.

        They may lie outside the set, and do not count as rounds. They weigh less as rounds go by.

        Parameters
        ----------
        x : array_like, shape (dim,) or (rows, dim)
        loss : float or array_like, shape (rows,)
        context : array_like, mapping or table, optional
            As for `ask`, or with a row for each measurement.
        measured : array_like, shape (limits,) or (rows, limits), optional
            NaN, or leaving it out, means that a quantity was not measured.
        """
        cdef Py_ssize_t row, k
        cdef double value
        cdef double *given
        points = read_points(x, self.action_size, "x").reshape(-1, self.action_size)
        losses = read_column(loss, len(points), 1, "loss")
        if measured is None:
            measured = np.full((len(points), self.measured_size), NAN)
        measured = read_column(measured, len(points), self.measured_size, "measured")
        if (losses == -INFINITY).any():
            raise ValueError(f"loss[{losses.argmin()}] is -inf; give NaN for a failed measurement")
        if context is not None:
            expect_context(self)
        elif self.context_size:
            raise TypeError("this learner has a context, so add needs context=")
        for row in range(len(points)):
            if not self.is_allowed(<double *>address(points) + row * self.action_size):
                raise ValueError(f"row {row} is out of range")
        self.acquire()
        labels = self.context_labels
        try:
            if context is not None:
                contexts = self.read_contexts(context, TABLE).reshape(-1, self.context_size)
                points = np.hstack([points, read_column(contexts, len(points), self.context_size,
                                                        "context")])
            for row in range(len(points) if self.size else 0):
                value = bounded_loss((<double *>address(losses))[row])
                given = <double *>address(measured) + row * self.measured_size
                for k in range(self.measured_size):
                    value = INFINITY if bounded_loss(given[k]) == INFINITY else value
                self.past.write(self.past.append(), -1, value, NAN, given,
                                <double *>address(points) + row * self.past.record_size)
                self.has_news = True
        except BaseException:
            self.context_labels = labels
            raise
        finally:
            self.release()

    def confirm(self, rounds):
        """Spend the next asks on a randomised comparison of the recommendation with the start.

        They come in pairs, one of each in random order. `report` then rests on those losses.

        Parameters
        ----------
        rounds : int
            At least 4. An odd number is rounded up.
        """
        cdef double size
        most = min(MOST_CONFIRMING, MOST_CONFIRMING_NUMBERS // self.confirmation.table.width)
        rounds = checks.count(rounds, "rounds", least=4, most=most)
        action = new_vector(self.action_size)
        self.acquire()
        try:
            self.guess_for(NULL, <double *>address(action))
            is_same = self.is_confirming()
            self.confirmation.extend(<double *>address(action), (rounds + 1) // 2, is_same)
            if self.confirmation.asked % 2 == 0:
                self.confirmation.starts_first = self.sphere.draw(&size)[0] > 0
            if not is_same:  # a few more rounds would change it too little to matter
                self.confirmation.expires = self.store.total() + self.tickets.open_count + 2 + (
                    <int64_t>(self.model.memory() / 10)
                )
        finally:
            self.release()

    def report(self):
        """How much better the recommendation is than the start, as a `Report`."""
        from bcofast.reporting import report_on

        return report_on(self)

    def _evidence(self):
        """What a report rests on. Each table has a row for a round; see `tables.pxd`."""
        cdef Py_ssize_t row
        cdef Table recent = Table(self.measured_size, self.store.action_size, self.store.capacity)
        cdef bint takes_hold = not self.is_in_own_run()
        recommendation = new_vector(self.action_size)
        if takes_hold:
            self.acquire()
        try:
            self.guess_for(NULL, <double *>address(recommendation))
            for row in range(self.store.row_of(self.store.inferred), self.store.count):
                self.copy_row(recent, row)
            return dict(
                start=copy_vector(self.control.start, self.action_size),
                recommendation=recommendation,
                rounds=np.vstack([self.journal.snapshot()["rows"], recent.snapshot()["rows"]]),
                past=self.past.snapshot()["rows"],
                confirmation=self.confirmation.table.snapshot()["rows"],
                is_confirmed=bool(self.confirmation.table.count and self.is_confirming()),
                epoch_start=self.model.epoch_start,
                widths=copy_vector(self.model.widths, self.size),
                curved=self.curved,
                variables=[self.variables[row] for row in range(self.curved)]
                if self.region.has_own_axes else None,
            )
        finally:
            if takes_hold:
                self.release()

    def _locate(self, actions):
        """Each action's coordinates in the model."""
        cdef Py_ssize_t row
        cdef const double *action
        cdef bint takes_hold = not self.is_in_own_run()
        actions = read_points(actions, self.action_size, "actions").reshape(-1, self.action_size)
        points = np.empty((len(actions), self.size))
        if takes_hold:
            self.acquire()
        try:
            for row in range(len(actions)):
                action = <double *>address(actions) + row * self.action_size
                if not self.is_allowed(action):
                    raise ValueError(f"{actions[row]} is out of range")
                self.locate(action, <double *>address(points) + row * self.size)
        finally:
            if takes_hold:
                self.release()
        return points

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
            memo, size = self.tickets.memo(entry), self.action_size * sizeof(double)
            if played is not None and loss != -INFINITY and memcmp(memo, address(played), size):
                memcpy(memo, address(played), size)
                memo[self.store.action_size] = max(memo[self.store.action_size], 0.0)
            self.redeem(entry, feedback)
        finally:
            self.release()

    # Saving. The stable part is in the user's terms, and the rest can be rebuilt from it.

    cdef dict snapshot(self):
        recommendation = new_vector(self.action_size)
        self.guess_for(NULL, <double *>address(recommendation))
        internal = PointLearner.snapshot(self)
        state = {name: internal.pop(name) for name in STABLE if name in internal}
        return state | dict(recommendation=recommendation, revision=REVISION, internal=internal)

    cdef int restore(self, dict state) except -1:
        if state["revision"] != REVISION:
            return self.rebuild(state)
        PointLearner.restore(self, state["internal"] | {n: state[n] for n in STABLE if n in state})
        self.derive_columns()
        self.solver.prepare(True)

    cdef int rebuild(self, dict state) except -1:
        """Learn from the saved observations again, and go on from the saved recommendation."""
        cdef Py_ssize_t row
        cdef Table table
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
        self.first_allowed = self.store.row_of(self.first_allowed)
        # The rounds are numbered afresh, from the store's first.
        self.confirmation.expires -= self.store.dropped
        for table in self.journal, self.confirmation.table:
            for row in range(table.count):
                table.row(row)[<int>ROUND] -= self.store.dropped
        has_dropped, self.store.count, self.store.dropped = self.store.dropped > 0, 0, 0
        self.locate(self.best, self.point)
        self.find_least_steps()
        self.region.move_to(self.point)
        for row in range(len(saved["losses"])):
            if self.context_size:  # the policy is in no file, so it is learnt along the way
                self.plan_for_refit()
            self.record(actions + row * self.store.action_size, losses[row], seeds[row],
                        measured + row * self.measured_size)
        self.locate(<double *>address(best), self.region.center)
        for _ in range(REBUILDING_FITS if self.store.count else 0):
            if self.context_size and self.model.has_fit():
                self.steering.plan_policy(self.solver, self.point, 1)
            self.refit(True)
        memcpy(self.best, address(best), self.action_size * sizeof(double))
        self.locate(self.best, self.point)
        for row in range(self.size):  # the evidence for these moves may be in no file
            if self.point[row] != self.model.start[row]:
                self.significance.is_proven[row] = self.significance.is_needed[row] = True
        self.baseline.due = 2 * self.store.inferred  # stand-ins cannot show that the gain is clear
        self.has_news = self.past.count > 0 and not has_dropped
        self.rebuilt_at, self.has_asked = self.store.total(), self.tickets.issued > 0
        self.plan_due, self.hold_until = self.rebuilt_at + 1, 2 * self.rebuilt_at

    def _replan(self):
        """Plan a rebuilt learner's recommendation afresh, since the limits have changed."""
        cdef Py_ssize_t i
        categories, self.rebuilt_at = copy_vector(self.region.center, self.size), -1
        for _ in range(REBUILDING_FITS if self.store.count else 0):
            self.plan_due = 0
            self.plan()
            self.refit(True)
        self.plan()
        # A breach's high price can make noise pick a category, so one changes only if it must.
        memcpy(self.point, self.model.origin, self.model.dim * sizeof(double))
        memcpy(self.point, self.region.center, self.size * sizeof(double))
        cdef double most = self.limiting.shortfall(self.point, 1, False)
        for i in range(self.curved, self.size):
            self.point[i] = categories[i]
        if self.curved < self.size and self.limiting.shortfall(self.point, 0, False) <= most:
            memcpy(self.region.center, self.point, self.size * sizeof(double))
            self.realise_safely(self.solver, self.planned, 1)
            memcpy(self.best, self.planned, self.action_size * sizeof(double))

    cdef bint is_consistent(self) except -1:
        cdef Py_ssize_t i
        for i in range(self.past.count):
            if not self.is_allowed(self.past.record(i)) or 2 * i >= self.store.capacity:
                return False
            self.check_record(self.past.record(i))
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
                and self.is_allowed(self.confirmation.action)
                and self.is_allowed(self.pacing.previous) and PointLearner.is_consistent(self))

    cdef int check_record(self, const double *record) except -1:
        if not all_finite(record, self.action_size):
            raise ValueError("a saved action is not finite")
        return self.check_context(record + self.action_size)
