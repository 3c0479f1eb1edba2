"""Projection onto a polyhedron, by Goldfarb and Idnani's dual active-set method.

The iterate x is always the projection of the query y onto the tight constraints, with multipliers
of the right sign: y - x is the multipliers' sum of the tight normals. Each step makes one broken
constraint tight, and drops those whose multipliers reach zero on the way. The face is kept between
calls, so a nearby query needs few steps or none. No answer is returned until the optimality
conditions have been checked against the original rows.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from bcofast.core.kernels cimport vec
from bcofast.sets._face cimport Face
from bcofast.sets._maps cimport AffineMap
from bcofast.sets._projectors cimport Projector
from bcofast.sets._rows cimport Rows

import numpy as np

# Relative sizes. A constraint holds if it is broken by less than NOISE.
cdef double NOISE = 2.0**-48
cdef double VERIFIED = 32 * NOISE  # the error allowed in the optimality conditions
cdef double DEPENDENT = 16 * NOISE  # a normal this close to the tight ones' span is in it
cdef double PIVOT = 1e-11  # a smaller share of a dependent normal is taken for zero
cdef double FAR_SHARE = 1e-9  # of a far query's length, counted in the answer's
cdef double FINEST_SHARE = 1e-10  # of the smallest limit in the data; caps the tolerance

cdef enum:
    ATTEMPTS = 8
    COLD_ATTEMPT = 4  # repairs keep the face until this one
    STEPS_PER_SIGNAL_CHECK = 256

cdef enum Outcome:
    INTERRUPTED = -1
    SOLVED
    UNVERIFIED
    INCONSISTENT


class InconsistentError(ArithmeticError):
    """The solver found that the constraints exclude each other."""


cdef struct Constraint:
    Py_ssize_t index  # a row, or rows.count plus a variable; -1 for none
    double side
    double excess
    double distance  # from x to where the constraint holds


@cython.final
cdef class ActiveSetProjector(Projector):
    """Projects onto `constraints`, whose data carry the rounding error of numbers like `blur`."""

    cdef Rows rows
    cdef Face face
    cdef const double *y
    cdef double *x
    cdef double blur, finest, looseness
    cdef double query_length, scale
    cdef double drift  # how far x has moved since it was last put back on its face
    cdef double *row_rates  # how fast each multiplier falls as the new one rises
    cdef double *bound_rates
    cdef double *work
    # A constraint is ignored while its entry equals `epoch`, which advances as x moves.
    cdef int64_t *excused
    cdef int64_t epoch
    cdef readonly int64_t steps

    def __init__(self, constraints, double blur=0):
        self.rows = Rows(constraints)
        self.face = Face(self.rows)
        Projector.__init__(self, self.rows.dim)
        self.keep_part("rows", self.rows)
        self.keep_part("face", self.face)
        self.x = self.keep_doubles("x", self.rows.stride)
        self.row_rates, self.bound_rates = self.scratch(self.dim + 1), self.scratch(self.dim)
        self.work = self.scratch(self.rows.stride)
        self.excused = self.keep_ints(None, self.rows.count + self.dim)
        limits = abs(np.r_[constraints.low, constraints.high, constraints.lb, constraints.ub])
        self.blur = blur
        self.finest = max(FINEST_SHARE * limits[limits > 0].min(initial=np.inf), NOISE * blur)

    cdef int project(self, const double *y, double *x) except -1 nogil:
        cdef Outcome outcome = UNVERIFIED
        cdef int attempt
        if self.rows.surely_holds(y):
            memcpy(x, y, self.dim * sizeof(double))
            return 0
        self.y, self.query_length = y, sqrt(vec.dot(y, y, self.dim))
        if not self.query_length < 1e150:
            raise ValueError("y is too far away to project onto a polytope: the limit is 1e150")
        self.looseness = 1
        for attempt in range(ATTEMPTS):
            outcome = self.solve()
            if outcome == SOLVED:
                vec.clip(x, self.x, self.rows.lb, self.rows.ub, self.dim)
                return 0
            if attempt + 1 == COLD_ATTEMPT or attempt + 1 == ATTEMPTS:
                self.face.clear()
            self.face.refactor()
            if attempt:
                self.looseness *= 3
        if outcome == INCONSISTENT:
            raise InconsistentError("the projection failed: the rows are too ill-conditioned")
        raise ArithmeticError("the projection could not be verified: the rows are ill-conditioned")

    cdef Outcome solve(self) except INTERRUPTED nogil:
        cdef Constraint broken
        cdef Outcome outcome
        cdef Py_ssize_t step
        cdef bint verified = self.start()
        self.epoch += 1
        self.rows.broken_count = 0
        for step in range(1, 100 + 10 * (self.dim + self.rows.count)):
            broken = self.most_broken()
            # A small excess may be only the error that long moves have left in x.
            if self.drift and broken.excess <= 1e3 * NOISE * self.drift:
                if not self.settle():
                    return UNVERIFIED
                continue
            if broken.index < 0:
                return SOLVED if verified or self.is_optimal() else UNVERIFIED
            outcome, verified = self.enforce(broken), False
            if outcome != SOLVED:
                return outcome
            if step % STEPS_PER_SIGNAL_CHECK == 0:
                with gil:
                    PyErr_CheckSignals()
        return UNVERIFIED

    cdef bint start(self) noexcept nogil:
        """Find a face on which y's multipliers have the right signs. True if x is verified."""
        cdef Py_ssize_t i, wrong
        cdef double error, least = -NOISE * self.query_length
        while self.face.size:
            self.move_along_face()
            if not self.settle():
                break
            error = self.find_bound_multipliers()
            wrong = self.count_wrong_signs(least)
            if not wrong:
                return error <= VERIFIED * self.multiplier_scale()
            # Past this share, undoing the old face costs more than building a new one.
            if wrong > 2 and 2 * wrong > self.face.size + self.face.fixed_count:
                break
            for i in range(self.face.size - 1, -1, -1):
                if self.face.row_sides[i] * self.face.row_multipliers[i] < least:
                    self.face.drop_row(i)
            for i in range(self.face.fixed_count - 1, -1, -1):
                if self.face.bound_sides[i] * self.face.bound_multipliers[i] < least:
                    self.face.free_axis(i)
        self.start_from_bounds()
        return True

    cdef void start_from_bounds(self) noexcept nogil:
        """Project onto the bounds alone, which is exact."""
        cdef Py_ssize_t i
        cdef double pull
        self.face.clear()
        vec.clip(self.x, self.y, self.rows.lb, self.rows.ub, self.dim)
        if self.rows.has_bounds:
            for i in range(self.dim):
                pull = self.y[i] - self.x[i]
                if self.rows.lb[i] == self.rows.ub[i]:
                    self.face.fix_axis(i, 0, pull)
                elif pull != 0:
                    self.face.fix_axis(i, 1 if pull > 0 else -1, pull)
        self.measure()

    cdef void move_along_face(self) noexcept nogil:
        """Take x, which is on the face, to y's projection on it; and find the rows' multipliers."""
        cdef Py_ssize_t i, k = self.face.size, n = self.face.q_stride
        cdef double *gap = self.work
        cdef double *multipliers = self.face.row_multipliers
        for i in range(self.dim):
            gap[i] = (self.y[i] - self.x[i]) * self.face.is_free[i]
        vec.multiply(multipliers, self.face.Q, n, NULL, k, gap, n)
        if k + self.face.fixed_count < self.dim:
            vec.add_rows(gap, -1, multipliers, self.face.Q, n, NULL, k, n)
            vec.add_scaled(self.x, 1, gap, self.dim)
        self.face.solve(multipliers)

    cdef void measure(self) noexcept nogil:
        self.drift = 0
        self.scale = self.looseness * (
            sqrt(vec.dot(self.x, self.x, self.dim)) + FAR_SHARE * self.query_length + self.blur
        )

    cdef bint settle(self) noexcept nogil:
        """Put x back on the tight rows by iterative refinement. False if that fails."""
        cdef Py_ssize_t i, row, k = self.face.size
        cdef double *residuals = self.row_rates
        cdef double worst = 0, limit
        cdef int refinement
        for refinement in range(4):
            self.measure()
            worst = 0
            self.rows.evaluate(residuals, self.face.tight, k, self.x)
            for i in range(k):
                row = self.face.tight[i]
                limit = self.rows.low[row] if self.face.row_sides[i] < 0 else self.rows.high[row]
                residuals[i] -= limit
                worst = max(fabs(residuals[i]), worst)
            if worst <= NOISE / 8 * self.scale or (refinement and worst <= NOISE * self.scale):
                break
            self.epoch += 1
            self.face.solve_transposed(residuals)
            vec.add_rows(self.x, -1, residuals, self.face.Q, self.face.q_stride, NULL, k, self.dim)
            self.face.solve(residuals)
            vec.add_scaled(self.face.row_multipliers, 1, residuals, k)
        return worst <= NOISE * self.scale

    cdef double find_bound_multipliers(self) noexcept nogil:
        """They take up what the rows leave of y - x. Returns the length of what is still left."""
        cdef Py_ssize_t i
        vec.combine(self.work, 1, self.y, -1, self.x, self.dim)
        self.rows.subtract(self.work, self.face.row_multipliers, self.face.tight, self.face.size)
        for i in range(self.face.fixed_count):
            self.face.bound_multipliers[i] = self.work[self.face.fixed[i]]
            self.work[self.face.fixed[i]] = 0
        return sqrt(vec.dot(self.work, self.work, self.dim))

    cdef Py_ssize_t count_wrong_signs(self, double least) noexcept nogil:
        cdef Py_ssize_t i, wrong = 0
        for i in range(self.face.size):
            wrong += self.face.row_sides[i] * self.face.row_multipliers[i] < least
        for i in range(self.face.fixed_count):
            wrong += self.face.bound_sides[i] * self.face.bound_multipliers[i] < least
        return wrong

    cdef double multiplier_scale(self) noexcept nogil:
        cdef double *multipliers = self.face.row_multipliers
        cdef double length = sqrt(vec.dot(multipliers, multipliers, self.face.size))
        return self.scale + self.looseness * (self.query_length + length)

    cdef bint is_optimal(self) noexcept nogil:
        cdef double allowed = VERIFIED * self.multiplier_scale()
        return self.find_bound_multipliers() <= allowed and not self.count_wrong_signs(-allowed)

    cdef Constraint most_broken(self) noexcept nogil:
        """Rows that were broken before are tried first, as a search of all rows costs most."""
        cdef double tolerance = NOISE * self.scale
        if self.looseness == 1:
            tolerance = min(tolerance, self.finest)
        cdef Constraint worst = Constraint(-1, 0, 0, tolerance)
        cdef double *x = self.x
        cdef double excess, side
        cdef Py_ssize_t i, count = self.rows.count
        if self.rows.broken_count:
            self.rows.recheck_broken(x, self.face.is_tight)
            self.pick_row(&worst)
        if worst.index < 0:
            self.rows.find_broken(x, self.face.is_tight)
            self.pick_row(&worst)
        if self.rows.has_bounds:
            for i in range(self.dim):
                excess = max(x[i] - self.rows.ub[i], self.rows.lb[i] - x[i])
                if excess > worst.distance and self.excused[count + i] != self.epoch:
                    side = 1 if x[i] > self.rows.ub[i] else -1
                    worst = Constraint(count + i, side, excess, excess)
        return worst

    cdef void pick_row(self, Constraint *worst) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef double value, excess, distance, side
        for i in range(self.rows.broken_count):
            row, value = self.rows.broken[i], self.rows.values[i]
            excess = max(value - self.rows.high[row], self.rows.low[row] - value)
            distance = excess * self.rows.inverse_lengths[row]
            if distance > worst.distance and self.excused[row] != self.epoch and (
                excess > NOISE * self.scale
                or excess > NOISE * (self.rows.magnitude(row, self.x) + self.blur)
            ):
                side = 1 if value > self.rows.high[row] else -1
                worst[0] = Constraint(row, side, excess, distance)

    cdef double find_rates(self, Constraint new) noexcept nogil:
        """Write the new normal in terms of the tight ones. Returns the size of those weights."""
        cdef Py_ssize_t i, k = self.face.size, fixed = self.face.fixed_count
        cdef const double *normal
        cdef bint is_row = new.index < self.rows.count
        if is_row:
            self.face.split_row(new.index)
        else:
            self.face.split_axis(new.index - self.rows.count)
        vec.combine(self.row_rates, new.side, self.face.along, 0, self.face.along, k)
        self.face.solve(self.row_rates)
        if fixed:
            if is_row:
                normal = self.rows.dense + new.index * self.rows.stride
                vec.combine(self.work, new.side, normal, 0, normal, self.rows.stride)
            else:
                memset(self.work, 0, self.dim * sizeof(double))
            self.rows.subtract(self.work, self.row_rates, self.face.tight, k)
            for i in range(fixed):
                self.bound_rates[i] = self.work[self.face.fixed[i]]
        return 1 + sqrt(vec.dot(self.row_rates, self.row_rates, k))

    cdef Outcome enforce(self, Constraint new) noexcept nogil:
        """Raise the new constraint's multiplier until it is tight."""
        cdef double multiplier = 0, weight, length, rise, pivot
        cdef Py_ssize_t row, bound
        cdef bint dependent
        while True:
            self.steps += 1
            weight = self.find_rates(new)
            length = self.face.across_length
            # NaN must count as dependent, or the face could outgrow its memory.
            dependent = not length > DEPENDENT * weight * self.face.free_length
            rise = 1e300 if dependent else new.excess / (length * length)
            pivot = PIVOT * weight if dependent else 0
            row = first_to_vanish(self.face.row_multipliers, self.face.row_sides, self.row_rates,
                                  self.face.size, pivot, &rise)
            bound = first_to_vanish(self.face.bound_multipliers, self.face.bound_sides,
                                    self.bound_rates, self.face.fixed_count, pivot, &rise)
            if dependent:
                if not multiplier and self.is_rounding(new.excess, weight, row < 0 and bound < 0):
                    self.excused[new.index] = self.epoch
                    return SOLVED
                if row < 0 and bound < 0:
                    return INCONSISTENT
            else:
                vec.add_scaled(self.x, -rise * new.side, self.face.across, self.dim)
                new.excess -= rise * length * length
                self.drift += rise * length
            multiplier += rise
            vec.add_scaled(self.face.row_multipliers, -rise, self.row_rates, self.face.size)
            vec.add_scaled(self.face.bound_multipliers, -rise, self.bound_rates,
                           self.face.fixed_count)
            self.epoch += 1
            if bound >= 0:
                self.face.free_axis(bound)
            elif row >= 0:
                self.face.drop_row(row)
            else:
                self.make_tight(new, multiplier)
                return SOLVED

    cdef bint is_rounding(self, double excess, double weight, bint last_resort) noexcept nogil:
        """Whether the tight rows' own rounding explains an implied constraint's excess."""
        cdef double explained = 4 * VERIFIED if last_resort else min(NOISE * weight, VERIFIED)
        return excess <= explained * self.scale

    cdef void make_tight(self, Constraint new, double multiplier) noexcept nogil:
        cdef Py_ssize_t axis = new.index - self.rows.count
        cdef bint is_equality
        if axis < 0:
            is_equality = self.rows.low[new.index] == self.rows.high[new.index]
            self.face.add_row(new.index, 0 if is_equality else new.side, new.side * multiplier)
        else:
            self.face.fix_axis(axis, new.side, new.side * multiplier)
            self.x[axis] = self.rows.ub[axis] if new.side > 0 else self.rows.lb[axis]


cdef inline Py_ssize_t first_to_vanish(
    const double *multipliers, const double *sides, const double *rates, Py_ssize_t count,
    double pivot, double *rise
) noexcept nogil:
    """The multiplier that first reaches zero, if one does before `rise`, which is then lowered."""
    cdef Py_ssize_t i, first = -1
    cdef double least = rise[0], rate, room
    for i in range(count):
        rate, room = sides[i] * rates[i], max(sides[i] * multipliers[i], 0.0)
        if room < least * rate and rate > pivot:
            first, least = i, room / rate
    rise[0] = least
    return first


@cython.final
cdef class ReducedProjector(Projector):
    """Projects within the solutions of the equalities, in the orthonormal coordinates `hull`."""

    cdef readonly ActiveSetProjector inner
    cdef AffineMap hull
    cdef double *lb
    cdef double *ub
    cdef double *local_query
    cdef double *local_nearest
    cdef double *work

    def __init__(self, ActiveSetProjector inner not None, AffineMap hull not None, lb, ub):
        Projector.__init__(self, hull.dim)
        self.inner, self.hull = inner, hull
        self.keep_part("inner", inner)
        self.lb, self.ub = self.constant(lb), self.constant(ub)
        self.local_query, self.local_nearest = self.scratch(inner.dim), self.scratch(inner.dim)
        self.work = self.scratch(hull.dim)

    cdef int project(self, const double *y, double *x) except -1 nogil:
        self.hull.invert(y, self.local_query, self.work)
        self.inner.project(self.local_query, self.local_nearest)
        self.hull.apply(self.local_nearest, self.work)
        vec.clip(x, self.work, self.lb, self.ub, self.dim)
        return 0
