"""Schnorr–Euchner enumeration of a lattice's points near a target, pruned by linear programs.

The first point tried is Babai's. The simplex method keeps each coordinate to the values that the
bounds and the rows still allow, so a target in a corner costs little more than one in the middle.
Without a lattice this is plain branch and bound.
"""

cimport cython
from libc.math cimport INFINITY, ceil, fabs, floor, rint
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from bcofast.core.linalg cimport factor_cholesky

from bcofast.tuning._layout import Layout

# The error allowed in a lattice coordinate, and in a position or a sum that is whole.
cdef double COORDINATE_ERROR = 1e-9, WHOLE_ERROR = 1e-3
# The error allowed in any other sum, and the slack to leave in it, as shares of its size.
cdef double ERROR = 2.0**-47, MARGIN = 2.0**-44
# A coordinate that stops this short of a whole number is taken to have reached it.
cdef double SLIP = 1e-7
cdef double LARGEST = 2.0**62

cdef enum:
    WORK = 300_000  # for each radius, and more for each entry of the tableau
    WORK_PER_ENTRY = 20
    IMPROVING_WORK = 10_000  # for nearer points, once there is one
    ATTEMPTS = 4  # a search ends when it has done the work of this many radii


@cython.final
cdef class Enumeration(Stateful):
    def __init__(self, program, inside):
        layout = Layout(program)
        self.tableau, self.is_reduced = Tableau(layout.matrix), layout.is_reduced
        self.size, self.rank, self.row_count = len(program.lb), layout.rank, len(program.rows)
        self.dependent, self.positions = len(layout.basis), self.hold_ints(layout.positions)
        self.origin, self.basis = self.hold_ints(layout.origin), self.hold_ints(layout.basis)
        self.forms, self.inside = self.hold(layout.forms), self.constant(inside)
        self.row_low, self.row_high = self.hold(program.low), self.hold(program.high)
        self.row_sizes, self.is_whole = self.hold(program.sizes), self.hold_ints(program.exact)
        self.reaches, self.metric = self.hold(layout.reaches), self.hold(layout.metric)
        self.goal, self.point = self.scratch(self.size), self.scratch(self.size)
        self.base, self.center = self.keep_ints(None, self.size), self.scratch(self.rank)
        self.chosen, self.best = self.scratch(self.rank), self.scratch(self.rank)
        self.diagonal, self.partners = self.scratch(self.rank), self.hold_ints(layout.partners)
        if self.is_reduced:
            self.factor = self.scratch(self.rank * self.rank)
        self.factorise()

    cdef void factorise(self) noexcept nogil:
        cdef Py_ssize_t i, k, m, rank = self.rank, width = self.tableau.width
        cdef const double *row
        cdef double weight
        if not self.is_reduced:
            memcpy(self.diagonal, self.metric, rank * sizeof(double))
            return
        for i in range(self.tableau.height):
            row = self.tableau.matrix + i * width
            for k in range(rank):
                weight = self.metric[width + i] * row[k]
                for m in range(k + 1 if weight else 0):
                    self.factor[k * rank + m] += weight * row[m]
        for k in range(rank):
            # The ridge keeps every pivot positive.
            self.factor[k * rank + k] = (self.factor[k * rank + k] + self.metric[k]) * (1 + 1e-12)
        factor_cholesky(self.factor, rank, rank)
        # The transpose has the Gram–Schmidt coefficients in the order that the search reads them.
        for k in range(rank):
            weight = self.factor[k * rank + k]
            self.diagonal[k] = weight * weight
            for m in range(k + 1, rank):
                self.factor[k * rank + m] = self.factor[m * rank + k] / weight

    cdef bint search(self, const double *target, const double *lb, const double *ub, int64_t effort,
                     double *point) noexcept nogil:
        """Set the constrained entries of `point`, and return whether that was possible."""
        cdef int64_t entries = (self.tableau.height + 4) * self.tableau.width
        cdef int64_t work = effort * WORK + WORK_PER_ENTRY * entries
        cdef int64_t left = ATTEMPTS * work
        cdef double radius = 1, pull = 0
        cdef bint is_whole_range
        self.lb, self.ub = lb, ub
        if not self.aim(target, 0):
            return False
        # A small box keeps the search out of long slivers that have no lattice point.
        while left > 0:
            self.tableau.work_left, self.least_distance = work, INFINITY
            is_whole_range = self.set_bounds(radius, 0)
            self.tableau.restart()
            if self.tableau.make_feasible():
                self.branch(self.rank - 1, 0)
            left -= work - self.tableau.work_left
            if self.least_distance < INFINITY:
                self.shift(self.best)
                self.tableau.work_left = work
                return self.settle(MARGIN, point) or self.settle(0, point)
            if self.tableau.work_left <= 0:  # solutions are scarce near the boundary
                pull = min(max(4 * pull, 1.0 / 16), 1.0)
                if not self.aim(target, pull):
                    return False
            elif is_whole_range:
                return False
            radius *= 4 if radius < 64 else radius / 4
        return False

    cdef bint neighbour(self, const double *point, Py_ssize_t position, bint is_upwards,
                        double *target) noexcept nogil:
        """Set `target` one basis vector from `point`, if the position has such a partner."""
        cdef Py_ssize_t i, j, entry = self.partners[position], width = self.tableau.width
        if entry < 0:
            return False
        cdef double sign = 1 if (self.basis[entry] > 0) == is_upwards else -1
        for i in range(self.dependent):
            j = self.positions[width + i]
            target[j] = point[j] + sign * self.basis[i * width + entry % width]
        return True

    cdef bint aim(self, const double *target, double pull) noexcept nogil:
        """Set the goal, and make `base` Babai's point, so that all offsets are small."""
        cdef Py_ssize_t j, k, v, width = self.tableau.width
        for j in range(self.size):
            self.goal[j] = target[j] + pull * (self.inside[j] - target[j])
            self.point[j] = self.goal[j] = min(max(self.goal[j], self.lb[j]), self.ub[j])
        for v in range(width + self.dependent):
            j = self.positions[v]
            if j >= 0 and not self.rank <= v < width:
                self.base[j] = self.origin[j]
                self.point[j] = self.origin[j]
        # A far goal leaves rounding error for a second pass.
        for _ in range(3):
            self.find_center()
            for k in range(self.rank - 1, -1, -1):
                self.chosen[k] = rint(self.center_at(k))
                if not fabs(self.chosen[k]) < LARGEST:
                    return False
            self.shift(self.chosen)
            if all_within(self.chosen, self.rank, 1e4):
                break
        self.find_center()
        return True

    cdef void find_center(self) noexcept nogil:
        """Solve the normal equations for the coordinates that come nearest to the goal."""
        cdef Py_ssize_t i, j, k, m, rank = self.rank, width = self.tableau.width
        cdef const double *form
        cdef double gap
        for k in range(rank):
            j = self.positions[k]
            self.center[k] = self.goal[j] - self.point[j] if j >= 0 else 0
        if not self.is_reduced:
            return
        for k in range(rank):
            self.center[k] *= self.metric[k]
        for i in range(self.tableau.height):
            if i < self.dependent:
                j = self.positions[width + i]
                gap = self.goal[j] - self.point[j]
            elif self.metric[width + i]:
                gap, form = 0, self.forms + (i - self.dependent) * self.size
                for j in range(self.size):
                    gap += form[j] * (self.goal[j] - self.point[j])
            else:
                continue
            gap *= self.metric[width + i]
            for k in range(rank):
                self.center[k] += gap * self.tableau.matrix[i * width + k]
        for k in range(rank):
            for m in range(k + 1, rank):
                self.center[m] -= self.factor[k * rank + m] * self.center[k]
            self.center[k] /= self.diagonal[k]

    cdef double center_at(self, Py_ssize_t level) noexcept nogil:
        """The best value of one coordinate, given those that are chosen after it."""
        cdef Py_ssize_t k
        cdef double center = self.center[level]
        for k in range(level + 1, self.rank if self.is_reduced else 0):
            center -= self.factor[level * self.rank + k] * self.chosen[k]
        return center

    cdef void shift(self, const double *coordinates) noexcept nogil:
        """Move `base`. The sums are exact even if a term overflows, since they wrap around."""
        cdef Py_ssize_t i, j, k, width = self.tableau.width
        cdef uint64_t total
        for k in range(self.rank):
            j = self.positions[k]
            if j >= 0:
                self.base[j] = <int64_t>(<uint64_t>self.base[j] + <uint64_t><int64_t>coordinates[k])
                self.point[j] = self.base[j]
        for i in range(self.dependent):
            j = self.positions[width + i]
            total = <uint64_t>self.base[j]
            for k in range(self.rank):
                total += <uint64_t>self.basis[i * width + k] * <uint64_t><int64_t>coordinates[k]
            self.base[j] = <int64_t>total
            self.point[j] = self.base[j]

    cdef bint set_bounds(self, double radius, double margin) noexcept nogil:
        """Keep within this many basis vectors of the goal. Returns whether that is no limit."""
        cdef Py_ssize_t i, j, v, width = self.tableau.width
        cdef const double *form
        cdef double low, high, span, error, total, size
        cdef bint is_whole_range = True
        for v in range(width + self.dependent):
            j, span = self.positions[v], radius * self.reaches[v]
            if j < 0:
                low, high, error = -INFINITY, INFINITY, COORDINATE_ERROR
            elif self.rank <= v < width:
                low, high = self.lb[j] - self.point[j], self.ub[j] - self.point[j]
                span, error = high - low, ERROR * fabs(self.point[j])
            else:
                low = max(self.lb[j], ceil(self.goal[j] - span))
                high = min(self.ub[j], floor(self.goal[j] + span))
                is_whole_range &= low == self.lb[j] and high == self.ub[j]
                low, high = low - self.point[j], high - self.point[j]
                error = COORDINATE_ERROR if v < width else WHOLE_ERROR + ERROR * (high - low)
            self.tableau.low[v], self.tableau.high[v], self.tableau.values[v] = low, high, 0
            self.tableau.spans[v], self.tableau.tolerances[v] = span, error
        for i in range(self.tableau.height - self.dependent):
            low, high, error = -INFINITY, INFINITY, 0
            if i < self.row_count:
                total, size, form = 0, 0, self.forms + i * self.size
                for j in range(self.size):
                    total += form[j] * self.point[j]
                    size += fabs(form[j] * self.point[j])
                low, high, error = self.row_low[i] - total, self.row_high[i] - total, WHOLE_ERROR
                if not self.is_whole[i] or size >= 2.0**53:
                    size = max(size, self.row_sizes[i])
                    error = ERROR * size
                    if low < high:
                        high -= margin * size
            v = width + self.dependent + i
            self.tableau.low[v], self.tableau.high[v], self.tableau.tolerances[v] = low, high, error
        self.tableau.work_left -= self.row_count * self.size // 4
        return is_whole_range

    cdef void branch(self, Py_ssize_t level, double distance) noexcept nogil:
        """Choose the coordinates from this one down, in order of their distance from the goal."""
        if level < 0:
            if self.is_solution():
                if self.least_distance == INFINITY:
                    self.tableau.work_left = IMPROVING_WORK
                self.least_distance = distance
                memcpy(self.best, self.chosen, self.rank * sizeof(double))
            return
        cdef double low = self.tableau.low[level], high = self.tableau.high[level]
        cdef double center = self.center_at(level), value, reached, further
        cdef double least = max(low, -LARGEST), most = min(high, LARGEST)
        cdef double down = floor(center), up = down + 1
        while self.tableau.work_left > 0:
            self.tableau.work_left -= 16 + (self.rank - level) // 4 * self.is_reduced
            up, down = max(up, least), min(down, most)
            if up <= most and (down < least or up - center < center - down):
                value, up = up, up + 1
            elif down >= least:
                value, down = down, down - 1
            else:
                break
            further = distance + self.diagonal[level] * (value - center) * (value - center)
            if not further < self.least_distance:
                break
            self.tableau.push(level, value)
            reached = self.tableau.values[level]
            if fabs(reached - value) <= SLIP:
                self.chosen[level] = value
                self.tableau.low[level] = self.tableau.high[level] = reached
                self.branch(level - 1, further)
                self.tableau.low[level], self.tableau.high[level] = low, high
            elif reached < value:
                most = floor(reached + SLIP)
            else:
                least = ceil(reached - SLIP)

    cdef bint is_solution(self) noexcept nogil:
        """Check the chosen coordinates afresh, free of the error that the pivots have gathered."""
        cdef Py_ssize_t i, k, v, width = self.tableau.width
        cdef const double *row
        cdef double total, error
        self.tableau.work_left -= self.tableau.height * width // 2
        for i in range(self.dependent + self.row_count):
            row, v, total = self.tableau.matrix + i * width, width + i, 0
            for k in range(self.rank):
                total += row[k] * self.chosen[k]
            for k in range(self.rank, width):
                if row[k]:  # the reals are left to `settle`
                    break
            else:
                error = self.tableau.tolerances[v]
                if not self.tableau.low[v] - error <= total <= self.tableau.high[v] + error:
                    return False
        return True

    cdef bint settle(self, double margin, double *point) noexcept nogil:
        """Fix the discrete variables at `base`, and move the reals from their goals as needed."""
        cdef Py_ssize_t j, v, width = self.tableau.width
        if self.rank < width:
            self.set_bounds(INFINITY, margin)
            for v in range(self.rank):
                self.tableau.low[v] = self.tableau.high[v] = self.tableau.spans[v] = 0
            self.tableau.restart()
            if not self.tableau.make_feasible():
                return False
        for v in range(width + self.dependent):
            j = self.positions[v]
            if self.rank <= v < width:
                point[j] = min(max(self.point[j] + self.tableau.values[v], self.lb[j]), self.ub[j])
            elif j >= 0:
                point[j] = self.point[j]
                if not self.lb[j] <= point[j] <= self.ub[j]:
                    return False
        return True


cdef inline bint all_within(const double *values, Py_ssize_t n, double limit) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if fabs(values[i]) > limit:
            return False
    return True
