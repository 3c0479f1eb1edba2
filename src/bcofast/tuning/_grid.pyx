"""Rounding that keeps linear constraints.

Plain rounding usually keeps them. Otherwise a depth-first search fixes one variable at a time, as
near its target as the rows allow, within ever wider ranges. What that cannot do, such as most
equalities among discrete variables, is left to an `Enumeration`. All of it has a limit on its work.
"""

cimport cython
from libc.math cimport INFINITY, ceil, fabs, floor, isnan, rint
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from bcofast.core.arrays cimport address, new_vector, read_vector

import numpy as np

# This share of slack keeps an inequality true in whichever order its terms are summed.
cdef double MARGIN = 2.0**-48
cdef double TOLERANCE = 2.0**-42
# Reals on a face are pulled inside by the first share, or by larger ones up to the last.
cdef double FIRST_PULL = 1e-13, LAST_PULL = 1e-6
cdef double WIDENING = 4

cdef enum:
    NODES = 2000  # for each width, and ten more for each variable
    SET_UP_EFFORT = 30


@cython.final
cdef class Grid(Stateful):
    def __init__(self, program, inside):
        self.program, self.size, self.row_count = program, len(program.lb), len(program.rows)
        self.discrete = self.hold_ints(program.discrete)
        self.lb, self.ub = self.hold(program.lb), self.hold(program.ub)
        self.inside = self.constant(inside)
        columns, rows = np.nonzero(program.rows.T)
        self.starts = self.hold_ints(np.searchsorted(columns, np.arange(self.size + 1)))
        self.row_of, self.weights = self.hold_ints(rows), self.hold(program.rows[rows, columns])
        self.low, self.high = self.hold(program.low), self.hold(program.high)
        errors = TOLERANCE * program.sizes * ~program.exact
        has_slack = (program.high - program.rows @ inside > errors) & (program.low < program.high)
        self.margins = self.hold(MARGIN * (has_slack & ~program.exact))
        self.tolerances = self.hold(errors * ~has_slack)

        linked = np.flatnonzero(program.rows.any(axis=0))  # np.unique would import numpy.ma
        self.linked, self.linked_discrete = len(linked), program.discrete[linked].sum()
        linked = linked[np.argsort(~program.discrete[linked], kind="stable")]
        self.constrained, self.order = self.hold_ints(linked), self.keep_ints(None, self.linked)
        self.goal = self.scratch(self.size)
        self.least, self.most = self.scratch(self.size), self.scratch(self.size)
        self.sums, self.extents = self.scratch(self.row_count), self.scratch(self.row_count)
        self.before = self.scratch(len(rows))
        self.least_after, self.most_after = self.scratch(len(rows)), self.scratch(len(rows))
        self.candidate, self.effort = self.scratch(self.size), 1
        if self.linked:
            self.enumeration = Enumeration(program, inside)

        large = [i for i in program.whole_sides if not program.exact[i]]
        residues = np.zeros((len(large), self.size + 1), np.uint64)
        for residue, i in zip(residues, large):
            entries = program.whole_rows[i][0] | {self.size: program.whole_sides[i]}
            for j, entry in entries.items():
                residue[j] = entry % 2**64
        self.large_count, self.large_rows = len(large), self.hold_ints(residues.view(np.int64))

    def nearest(self, target):
        """The rounded target, or None if no solution is found. It tries harder than a round."""
        target, point = read_vector(target, self.size, "target"), new_vector(self.size)
        cdef double *found = <double *>address(point)
        if self.round(<double *>address(target), found):
            return point
        self.effort = SET_UP_EFFORT
        is_found = self.round(<double *>address(target), found)
        self.effort = 1
        if not is_found and (solved := self.program.nearest(target)) is not None:
            is_found = self.round(<double *>address(solved), found)
        return point if is_found else None

    cdef bint round(self, const double *target, double *point) except -1 nogil:
        """Returns whether `point` is a solution."""
        self.round_plainly(target, point)
        return not self.linked or self.holds(point, True) or self.search(target, -1, 0, point)

    cdef void round_plainly(self, const double *target, double *point) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            point[j] = clamp(rint(target[j]) if self.discrete[j] else target[j], self.lb[j],
                             self.ub[j])

    cdef bint round_within(self, double *point, double *lowest, double *highest) noexcept nogil:
        """Round in place, within these narrower bounds. Returns whether that gave a solution."""
        cdef bint is_found = True
        self.lb, self.ub, lowest, highest = lowest, highest, self.lb, self.ub
        if self.linked:
            is_found = self.search(point, -1, 0, point)
        else:
            self.round_plainly(point, point)
        self.lb, self.ub = lowest, highest
        return is_found

    cdef bint move(self, const double *target, Py_ssize_t variable, double to,
                   double *point) noexcept nogil:
        """Change the solution `point` so that a discrete variable is at `to`, or beyond it."""
        cdef double further
        if not self.lb[variable] <= to <= self.ub[variable]:
            return False
        if self.starts[variable] == self.starts[variable + 1]:
            point[variable] = to
            return True
        self.is_upwards = to > point[variable]
        # The nearest solutions may all lie in a sublattice, which would hide the other directions.
        memcpy(self.candidate, target, self.size * sizeof(double))
        if self.enumeration.neighbour(point, variable, self.is_upwards, self.candidate):
            further = clamp(self.candidate[variable], self.lb[variable], self.ub[variable])
            further = max(further, to) if self.is_upwards else min(further, to)
            if self.search(self.candidate, variable, further, point):
                return True
        return self.search(target, variable, to, point)

    cdef bint holds(self, const double *point, bint with_margin) noexcept nogil:
        cdef Py_ssize_t i, j, at, row
        cdef double term, room
        memset(self.sums, 0, self.row_count * sizeof(double))
        memset(self.extents, 0, self.row_count * sizeof(double))
        for i in range(self.linked):
            j = self.constrained[i]
            for at in range(self.starts[j], self.starts[j + 1]):
                term = self.weights[at] * point[j]
                self.sums[self.row_of[at]] += term
                self.extents[self.row_of[at]] += fabs(term)
        for row in range(self.row_count):
            room = grown(self.tolerances[row], self.extents[row])
            if with_margin:
                room = min(room, MARGIN / 16 * self.extents[row])
                room -= self.margins[row] * self.extents[row]
            if not self.low[row] - room <= self.sums[row] <= self.high[row] + room:
                return False
        cdef const int64_t *weights = self.large_rows
        cdef uint64_t total
        for _ in range(self.large_count):
            total = 0
            for j in range(self.size):
                if weights[j]:
                    total += <uint64_t>weights[j] * <uint64_t><int64_t>point[j]
            if total != <uint64_t>weights[self.size]:
                return False
            weights += self.size + 1
        return True

    cdef bint search(self, const double *target, Py_ssize_t moved, double to,
                     double *point) noexcept nogil:
        """`target` may be `point`. The variable `moved`, unless that is -1, must reach `to`."""
        self.set_goal(target, moved, to)
        if self.enumeration.is_reduced:  # so solutions are too sparse for a long search by steps
            if self.search_steps(moved, to, 1, 4 * self.linked, point):
                return True
        elif self.search_steps(moved, to, INFINITY, NODES + 10 * self.linked, point):
            return True
        elif self.nodes_left > 0 and self.linked == self.linked_discrete:
            return False  # every value was tried
        return self.search_lattice(moved, to, point)

    cdef void set_goal(self, const double *target, Py_ssize_t moved, double to) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            self.goal[j] = clamp(to if j == moved else target[j], self.lb[j], self.ub[j])
            if isnan(self.goal[j]):  # no search from there would end
                self.goal[j] = clamp(self.inside[j], self.lb[j], self.ub[j])

    cdef bint search_steps(self, Py_ssize_t moved, double to, double widest, int64_t nodes,
                           double *point) noexcept nogil:
        """Search within ever more steps of the goal, up to `widest`, with these nodes for each."""
        cdef Py_ssize_t i, j
        cdef double width = min(widest, 1.0)
        cdef bint is_whole_range
        for j in range(self.size):
            self.least[j], self.most[j] = self.lb[j], self.ub[j]
            point[j] = rint(self.goal[j]) if self.discrete[j] else self.goal[j]
        self.sort(moved)
        while True:
            is_whole_range = True
            for i in range(self.linked_discrete):
                j = self.order[i]
                self.least[j] = max(self.lb[j], ceil(self.goal[j] - width))
                self.most[j] = min(self.ub[j], floor(self.goal[j] + width))
                is_whole_range &= self.least[j] == self.lb[j] and self.most[j] == self.ub[j]
            if moved >= 0:
                (self.least if self.is_upwards else self.most)[moved] = to
            self.sum_ranges()
            self.nodes_left = nodes
            if self.assign(0, point):
                return True
            if is_whole_range or width >= widest:
                return False
            width *= WIDENING

    cdef bint settle_reals(self, double *point) noexcept nogil:
        """Clear the reals of the simplex method's rounding error."""
        cdef Py_ssize_t i, j
        cdef double pull = 0
        memcpy(self.candidate, point, self.size * sizeof(double))
        # The search cannot trade margin among several tight rows, but a pull inwards helps all.
        while pull < LAST_PULL:
            memcpy(point, self.candidate, self.size * sizeof(double))
            for i in range(self.linked_discrete, self.linked):
                j = self.constrained[i]
                point[j] += pull * (self.inside[j] - point[j])
            self.set_goal(point, -1, 0)
            if self.search_steps(-1, 0, 0, NODES, point):
                return True
            pull = max(100 * pull, FIRST_PULL)
        return False

    cdef bint search_lattice(self, Py_ssize_t moved, double to, double *point) noexcept nogil:
        memcpy(self.least, self.lb, self.size * sizeof(double))
        memcpy(self.most, self.ub, self.size * sizeof(double))
        if moved >= 0:
            (self.least if self.is_upwards else self.most)[moved] = to
        if not self.enumeration.search(self.goal, self.least, self.most, self.effort, point):
            return False
        return self.holds(point, True) or self.settle_reals(point)

    cdef void sort(self, Py_ssize_t first) noexcept nogil:
        """The nearer a goal is to a whole number, the sooner it gets its way."""
        cdef Py_ssize_t i, at, j, other
        cdef double gap
        memcpy(self.order, self.constrained, self.linked * sizeof(int64_t))
        for i in range(1, self.linked_discrete):
            j, at = self.order[i], i
            gap = -1 if j == first else fabs(self.goal[j] - rint(self.goal[j]))
            while at:
                other = self.order[at - 1]
                if other == first or fabs(self.goal[other] - rint(self.goal[other])) <= gap:
                    break
                self.order[at], at = other, at - 1
            self.order[at] = j

    cdef void sum_ranges(self) noexcept nogil:
        cdef Py_ssize_t i, j, at, row
        cdef double first, second
        memset(self.sums, 0, self.row_count * sizeof(double))
        memset(self.extents, 0, self.row_count * sizeof(double))
        for i in range(self.linked - 1, -1, -1):
            j = self.order[i]
            for at in range(self.starts[j], self.starts[j + 1]):
                row = self.row_of[at]
                self.least_after[at], self.most_after[at] = self.sums[row], self.extents[row]
                first, second = self.weights[at] * self.least[j], self.weights[at] * self.most[j]
                self.sums[row] += min(first, second)
                self.extents[row] += max(first, second)
        memset(self.sums, 0, self.row_count * sizeof(double))

    cdef bint assign(self, Py_ssize_t depth, double *point) noexcept nogil:
        """Fix the variables from this depth on. On failure `sums` is as it was."""
        cdef Py_ssize_t at, row, j = self.order[depth]
        cdef double low = self.least[j], high = self.most[j], value = self.goal[j]
        cdef double under, over, weight, slack, side
        cdef int64_t turn = 0
        for at in range(self.starts[j], self.starts[j + 1]):
            row, weight = self.row_of[at], self.weights[at]
            self.before[at] = self.sums[row]
            under = (self.low[row] - self.sums[row] - self.most_after[at]) / weight
            over = (self.high[row] - self.sums[row] - self.least_after[at]) / weight
            if not self.discrete[j]:
                slack = fabs(self.high[row]) + fabs(self.sums[row]) + fabs(self.least_after[at])
                over -= 2 * self.margins[row] * slack / weight
                value = clamp(value, under, over) if weight > 0 else clamp(value, over, under)
                continue
            slack = grown(self.tolerances[row], fabs(self.sums[row])) / fabs(weight)
            low = max(low, ceil((under if weight > 0 else over) - slack))
            high = min(high, floor((over if weight > 0 else under) + slack))
        if not self.discrete[j]:
            return self.descend(depth, clamp(value, low, high), point)
        # Outwards from the nearest value, on alternate sides.
        value = clamp(rint(value), low, high)
        side = 1 if self.goal[j] < value else -1
        while low <= high and self.nodes_left > 0:
            over = value + (-side * ((turn + 1) // 2) if turn % 2 else side * (turn // 2))
            if low <= over <= high:
                if self.descend(depth, over, point):
                    return True
            elif turn // 2 > high - low:
                break
            turn += 1
        return False

    cdef bint descend(self, Py_ssize_t depth, double value, double *point) noexcept nogil:
        cdef Py_ssize_t at, j = self.order[depth]
        point[j] = value
        self.nodes_left -= 1
        if depth + 1 == self.linked:
            if self.holds(point, False):
                return True
            self.nodes_left -= self.linked // 8  # for the cost of that check
        else:
            for at in range(self.starts[j], self.starts[j + 1]):
                self.sums[self.row_of[at]] = self.before[at] + self.weights[at] * value
            if self.assign(depth + 1, point):
                return True
        for at in range(self.starts[j], self.starts[j + 1]):
            self.sums[self.row_of[at]] = self.before[at]
        return False


cdef inline double grown(double tolerance, double extent) noexcept nogil:
    """Far out on an open range, a row's terms outgrow the size that its tolerance was set for."""
    return max(tolerance, TOLERANCE * extent) if tolerance else 0


cdef inline double clamp(double x, double low, double high) noexcept nogil:
    return min(max(x, low), high)
