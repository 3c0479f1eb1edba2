"""The least point of a quadratic within the set, the trust region and a few half-spaces."""

cimport cython
from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.failures cimport MOST_BORDERS
from bcofast.estimation.matrices cimport clamp, clear, scale

cdef double VIOLATION = 1e-11  # in widths
# A normal this close to the span of the working ones, as a squared sine, depends on them.
cdef double DEPENDENT = 1e-11
# The splitting method's over-relaxation, and its final squared residual over the squared step.
cdef double RELAXATION = 1.6, SETTLED = 1e-3

cdef enum:
    CENTRAL_TURNS = 30
    PROBE_TURNS = 8
    MOST_EXACT = 100  # coordinates of a box, for which limits call for the exact planner


def new_planner(frame, Curvature curvature not None, Py_ssize_t limits):
    cdef bint is_small = curvature.axes != NULL or (limits and curvature.dim <= MOST_EXACT)
    if frame.rows is not None and (len(frame.rows) or is_small):
        return ActiveSetPlanner(curvature, frame.rows, frame.low, frame.high, limits)
    projector = None if frame.chart is None else frame.chart.domain._new_projector()
    return SplittingPlanner(curvature, projector, frame.unit, limits)


cdef class Planner(Stateful):
    def __init__(self, Curvature curvature not None, Py_ssize_t rows, Py_ssize_t limits):
        self.curvature, self.dim = curvature, curvature.dim
        self.most_half_spaces = limits + MOST_BORDERS
        self.lower = self.scratch(self.dim + rows + self.most_half_spaces)
        self.upper = self.scratch(self.dim + rows + self.most_half_spaces)
        self.sides, self.prices = self.upper + self.dim + rows, self.scratch(self.most_half_spaces)

    cdef void release(self, Py_ssize_t count) noexcept nogil:
        pass

    cdef bint keeps_rows(self, const double *before, const double *after) noexcept nogil:
        return True

    cdef void prepare(self, bint keeps_start) noexcept nogil:
        pass

    cdef int solve(self, double *u, const double *slopes, const double *inside,
                   bint is_central) except -1 nogil:
        raise NotImplementedError


@cython.final
cdef class ActiveSetPlanner(Planner):
    """Goldfarb and Idnani's dual method, started from the last working set. It is exact."""

    def __init__(self, Curvature curvature, rows, low, high, Py_ssize_t limits=0):
        Planner.__init__(self, curvature, len(rows), limits)
        cdef Py_ssize_t k, d = self.dim
        self.row_count = len(rows)
        self.given_rows = self.hold(rows)
        self.given_low, self.given_high = self.hold(low), self.hold(high)
        self.rows = self.scratch((self.row_count + self.most_half_spaces) * d)
        self.normals = self.rows + self.row_count * d
        for k in range(self.most_half_spaces):
            self.lower[d + self.row_count + k] = -INFINITY
        self.inverse = self.scratch(d * d)
        self.keep_int("size", &self.size, 0, d)
        self.working = self.keep_ints("working", d + 1)
        self.responses, self.triangle = self.scratch((d + 1) * d), self.scratch((d + 1) * d)
        self.multipliers, self.shift = self.scratch(d + 1), self.scratch(d + 1)
        self.activities = self.scratch(self.row_count + self.most_half_spaces)

    cdef bint is_consistent(self) except -1:
        constraints, count = self.kept["working"] // 2, self.row_count + self.most_half_spaces
        return ((0 <= constraints) & (constraints < self.dim + count)).all()

    cdef bint keeps_rows(self, const double *before, const double *after) noexcept nogil:
        cdef Py_ssize_t i, d = self.dim
        cdef double value
        for i in range(self.row_count):
            value = vec.dot(self.given_rows + i * d, after, d)
            if value != vec.dot(self.given_rows + i * d, before, d) and not (
                self.given_low[i] < value < self.given_high[i]
            ):
                return False
        return True

    cdef void release(self, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size - 1, -1, -1):
            if 0 <= (self.working[i] >> 1) - self.dim - self.row_count < count:
                self.remove(i)

    cdef void prepare(self, bint keeps_start) noexcept nogil:
        cdef Py_ssize_t i, j, d = self.dim
        cdef double length, level
        cdef double *row
        clear(self.shift, d)
        for i in range(d):
            self.shift[i] = 1
            self.curvature.solve(self.inverse + i * d, self.shift, 0)
            self.shift[i] = 0
        for i in range(self.row_count):
            row, level = self.rows + i * d, vec.dot(self.given_rows + i * d, self.origin, d)
            for j in range(d):
                row[j] = self.given_rows[i * d + j] * self.widths[j]
            length = sqrt(vec.dot(row, row, d))
            scale(row, 1 / length if length else 0, d)
            self.lower[d + i] = (self.given_low[i] - level) / length if length else -INFINITY
            self.upper[d + i] = (self.given_high[i] - level) / length if length else INFINITY
        if not keeps_start:
            self.size = 0
        for i in range(self.size):
            self.triangle[i * d + i] = sqrt(max(self.extend(i), 1e-300))

    cdef double along(self, int64_t entry, const double *x) noexcept nogil:
        """The entry's outward normal times x."""
        cdef Py_ssize_t j = entry >> 1, d = self.dim
        cdef double value = x[j] if j < d else vec.dot(self.rows + (j - d) * d, x, d)
        return value if entry & 1 else -value

    cdef double side(self, int64_t entry) noexcept nogil:
        return self.upper[entry >> 1] if entry & 1 else -self.lower[entry >> 1]

    cdef bint is_equality(self, int64_t entry) noexcept nogil:
        return self.lower[entry >> 1] == self.upper[entry >> 1]

    cdef double extend(self, Py_ssize_t at) noexcept nogil:
        """Write this entry's response and its row of the factor. Returns its squared pivot."""
        cdef Py_ssize_t i, k, d = self.dim, j = self.working[at] >> 1
        cdef double *response = self.responses + at * d
        cdef double *row = self.triangle + at * d
        cdef double sign = 1 if self.working[at] & 1 else -1, total
        if j < d:
            for i in range(d):
                response[i] = sign * self.inverse[j * d + i]
        else:
            vec.multiply(response, self.inverse, d, NULL, d, self.rows + (j - d) * d, d)
            scale(response, sign, d)
        cdef double whole = self.along(self.working[at], response), pivot = whole
        for i in range(at):
            total = self.along(self.working[i], response)
            for k in range(i):
                total -= self.triangle[i * d + k] * row[k]
            row[i] = total / self.triangle[i * d + i]
            pivot -= row[i] * row[i]
        return pivot if at < d and pivot > DEPENDENT * whole else 0

    cdef void remove(self, Py_ssize_t at) noexcept nogil:
        cdef Py_ssize_t i
        self.size -= 1
        for i in range(at, self.size):
            self.working[i], self.multipliers[i] = self.working[i + 1], self.multipliers[i + 1]
            self.triangle[i * self.dim + i] = sqrt(max(self.extend(i), 1e-300))

    cdef void back_substitute(self, double *x) noexcept nogil:
        cdef Py_ssize_t i, k
        for i in range(self.size - 1, -1, -1):
            x[i] /= self.triangle[i * self.dim + i]
            for k in range(i):
                x[k] -= self.triangle[i * self.dim + k] * x[i]

    cdef int64_t most_violated(self, const double *u) noexcept nogil:
        cdef Py_ssize_t j, d = self.dim, rows = self.row_count + self.half_spaces
        cdef double value, most = VIOLATION
        cdef int64_t entry = -1
        if rows:
            vec.multiply(self.activities, self.rows, d, NULL, rows, u, d)
        for j in range(d + rows):
            value = u[j] if j < d else self.activities[j - d]
            if value - self.upper[j] > most:
                most, entry = value - self.upper[j], 2 * j + 1
            elif self.lower[j] - value > most:
                most, entry = self.lower[j] - value, 2 * j
        return entry

    cdef bint add(self, int64_t entry, double *u) noexcept nogil:
        """Move u until this constraint holds. Returns whether the others allow that."""
        cdef Py_ssize_t i, blocking, d = self.dim
        cdef double pivot, step, multiplier = 0
        while True:
            self.working[self.size] = entry
            pivot = self.extend(self.size)
            memcpy(self.shift, self.triangle + self.size * d, self.size * sizeof(double))
            self.back_substitute(self.shift)
            step = (self.along(entry, u) - self.side(entry)) / pivot if pivot else INFINITY
            blocking = -1
            for i in range(self.size):
                if self.shift[i] > 0 and self.multipliers[i] < step * self.shift[i]:
                    if not self.is_equality(self.working[i]):
                        blocking, step = i, self.multipliers[i] / self.shift[i]
            if not step < INFINITY:
                return False
            multiplier += step
            for i in range(self.size):
                self.multipliers[i] -= step * self.shift[i]
            if pivot:
                self.shift[self.size] = -1
                vec.add_rows(u, step, self.shift, self.responses, d, NULL, self.size + 1, d)
            if blocking < 0:
                self.triangle[self.size * d + self.size] = sqrt(pivot)
                self.multipliers[self.size] = multiplier
                self.size += 1
                return True
            self.remove(blocking)

    cdef int solve(self, double *u, const double *slopes, const double *inside,
                   bint is_central) except -1 nogil:
        cdef Py_ssize_t i, k, worst, d = self.dim
        cdef double *multipliers = self.multipliers
        cdef int64_t entry = -1
        clear(u, d)
        vec.add_rows(u, -1, slopes, self.inverse, d, NULL, d, d)
        while self.size:
            for i in range(self.size):
                multipliers[i] = self.along(self.working[i], u) - self.side(self.working[i])
                for k in range(i):
                    multipliers[i] -= self.triangle[i * d + k] * multipliers[k]
                multipliers[i] /= self.triangle[i * d + i]
            self.back_substitute(multipliers)
            worst = -1
            for i in range(self.size):
                if not multipliers[i] >= (0 if worst < 0 else multipliers[worst]):
                    if not self.is_equality(self.working[i]):
                        worst = i
            if worst < 0:
                vec.add_rows(u, -1, multipliers, self.responses, d, NULL, self.size, d)
                break
            self.remove(worst)
        for _ in range(4 * d + 8 + 2 * self.row_count):
            entry = self.most_violated(u)
            if entry < 0 or not self.add(entry, u):
                break
        cdef bint has_conflict = entry >= 0
        clear(self.prices, self.half_spaces)
        for i in range(self.size):
            entry = self.working[i]
            if entry >> 1 < d:  # a bound holds exactly
                u[entry >> 1] = self.side(entry) if entry & 1 else -self.side(entry)
            elif entry >> 1 >= d + self.row_count:
                self.prices[(entry >> 1) - d - self.row_count] = multipliers[i]
        for i in range(d):
            u[i] = clamp(u[i], self.lower[i], self.upper[i])
        return has_conflict


@cython.final
cdef class SplittingPlanner(Planner):
    """The alternating direction method of multipliers, which needs only the set's projection.

    It ends in the set, even where it has too few turns to converge. With a projector, the widths
    must be equal, as they are in a chart.
    """

    def __init__(self, Curvature curvature, Projector projector, double unit, Py_ssize_t limits=0):
        Planner.__init__(self, curvature, 0, limits)
        self.projector, self.unit = projector, unit
        if projector is not None:
            self.keep_part("projector", projector)
        self.normals = self.scratch(self.most_half_spaces * self.dim)
        self.central = self.keep_doubles("central", self.dim)
        self.multipliers, self.free = self.scratch(self.dim), self.scratch(self.dim)
        self.trial, self.work = self.scratch(self.dim), self.scratch(self.dim)
        self.nearest = self.scratch(self.dim)

    cdef void prepare(self, bint keeps_start) noexcept nogil:
        cdef Py_ssize_t i, d = self.dim
        cdef double total = 0, inverses = 0
        for i in range(d):
            total += self.curvature.values[i]
            inverses += 1 / self.curvature.values[i]
        self.damping = sqrt(total / inverses) if d else 1
        self.is_separable = self.projector is None and not self.half_spaces and (
            vec.dot(self.curvature.stiff, self.curvature.stiff, d) < 3 * self.damping
        )

    cdef int project(self, double *u, const double *y) except -1 nogil:
        cdef Py_ssize_t i
        if self.projector is None:
            vec.clip(u, y, self.lower, self.upper, self.dim)
            return 0
        for i in range(self.dim):
            self.work[i] = self.unit * (self.origin[i] + self.widths[i] * clamp(y[i], -1e6, 1e6))
        self.projector.project(self.work, self.nearest)
        for i in range(self.dim):
            u[i] = (self.nearest[i] / self.unit - self.origin[i]) / self.widths[i]
        return 0

    cdef void minimise(self, double *u, const double *force, double damping) noexcept nogil:
        """u = (H + damping)⁻¹ force, moved into each half-space in turn."""
        cdef Py_ssize_t k, d = self.dim
        cdef double excess
        self.curvature.solve(u, force, damping)
        for k in range(self.half_spaces):
            excess = vec.dot(self.normals + k * d, u, d) - self.sides[k]
            if excess > 0:
                self.curvature.solve(self.work, self.normals + k * d, damping)
                excess /= vec.dot(self.normals + k * d, self.work, d) + 1e-300
                vec.add_scaled(u, -excess, self.work, d)
            self.prices[k] = max(excess, 0.0)

    cdef int solve(self, double *u, const double *slopes, const double *inside,
                   bint is_central) except -1 nogil:
        cdef Py_ssize_t i, d = self.dim
        cdef double rho = self.damping, share = 1
        cdef double *multipliers = self.multipliers
        cdef double *trial = self.trial
        cdef double *free = self.free
        vec.affine(trial, 0, -1, slopes, d)
        self.minimise(free, trial, 0)
        self.project(u, free)
        clear(multipliers, d)
        if not self.is_separable and not vec.squared_distance(u, free, d) <= 1e-24:
            memcpy(multipliers, self.central, d * sizeof(double))
            memcpy(u, inside, d * sizeof(double))
            for _ in range(CENTRAL_TURNS if is_central else PROBE_TURNS):
                for i in range(d):
                    trial[i] = rho * u[i] - slopes[i] - multipliers[i]
                self.minimise(free, trial, rho)
                for i in range(d):
                    trial[i] = u[i] + RELAXATION * (free[i] - u[i]) + multipliers[i] / rho
                memcpy(multipliers, u, d * sizeof(double))
                self.project(u, trial)
                share = vec.squared_distance(u, multipliers, d) + vec.squared_distance(u, free, d)
                vec.combine(multipliers, rho, trial, -rho, u, d)
                if share <= SETTLED * vec.squared_distance(u, inside, d) + 1e-20:
                    break
        if is_central:
            memcpy(self.central, multipliers, d * sizeof(double))
        if self.projector is not None:  # the set is convex, so a shorter step stays in it
            share = 1
            for i in range(d):
                if u[i] != inside[i]:
                    share = min(share, (clamp(u[i], self.lower[i], self.upper[i]) - inside[i])
                                / (u[i] - inside[i]))
            for i in range(d):
                u[i] = inside[i] + clamp(share, 0, 1) * (u[i] - inside[i])
        return 0
