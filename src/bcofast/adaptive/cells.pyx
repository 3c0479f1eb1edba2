"""Measurements by place, which show without a model where the loss is clearly lower."""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, isfinite
from libc.string cimport memcpy

from bcofast.adaptive.tables cimport MEASURED

cdef double DOUBT = 6  # repeats, with which a range counts double


@cython.final
cdef class Cells(Stateful):
    def __init__(self, Py_ssize_t action_size, Py_ssize_t size, Py_ssize_t curved, bint is_used):
        cdef Py_ssize_t capacity = (MOST_LOCAL + MOST_REMOTE) * is_used
        self.table = Table(sizeof(Cell) // sizeof(double) - MEASURED, action_size, capacity)
        self.size, self.curved, self.points = size, curved, self.scratch(capacity * size)
        self.most_cells, self.tolerances = capacity, self.scratch(size)
        self.keep_part("table", self.table)

    cdef int restore(self, dict state) except -1:
        """A revised space may have no use for cells."""
        rows = state["table"]["rows"]
        Stateful.restore(self, {"table": {"rows": rows if self.most_cells else rows[:0]}})

    cdef bint is_consistent(self) except -1:
        cdef Py_ssize_t i, remote = 0
        for i in range(self.table.count):
            remote += self.cell(i).is_remote != 0
        return remote <= MOST_REMOTE and self.table.count - remote <= MOST_LOCAL

    cdef Py_ssize_t find(self, const double *point) noexcept nogil:
        """The cell of this point, or -1."""
        cdef Py_ssize_t i, j
        cdef const double *other
        for i in range(self.table.count):
            other = self.point(i)
            for j in range(self.size):
                if fabs(other[j] - point[j]) > self.tolerances[j]:
                    break
            else:
                return i
        return -1

    cdef Py_ssize_t add(self, const double *action, const double *point,
                        bint is_remote) noexcept nogil:
        """If its kind is full, it replaces the least measured of that kind, but not the best."""
        cdef Py_ssize_t i, best = -1, spare = -1, count = 0
        cdef Cell *cell
        for i in range(self.table.count):
            if (self.cell(i).is_remote != 0) == is_remote:
                count += 1
                if self.is_sound(i) and (best < 0 or self.cell(i).mean < self.cell(best).mean):
                    best = i
        if count < (MOST_REMOTE if is_remote else MOST_LOCAL):
            spare, self.table.count = self.table.count, self.table.count + 1
        else:
            for i in range(self.table.count):
                cell = self.cell(i)
                if (cell.is_remote != 0) == is_remote and i != best and (
                    spare < 0 or is_stale(cell, self.cell(spare))
                ):
                    spare = i
        self.cell(spare)[0] = Cell(0, 0, NAN, 0, 0, INFINITY, -INFINITY, is_remote)
        memcpy(self.table.record(spare), action, self.table.record_size * sizeof(double))
        memcpy(self.point(spare), point, self.size * sizeof(double))
        return spare

    cdef void note(self, Py_ssize_t i, double round, double loss, double seed,
                   bint is_fault) noexcept nogil:
        cdef Cell *cell = self.cell(i)
        if seed == cell.seed:  # it would pass for an independent repeat
            return
        cell.round, cell.seed, cell.faults = round, seed, cell.faults + is_fault
        if isfinite(loss):
            cell.count += 1
            cell.mean += (loss - cell.mean) / cell.count
            cell.least, cell.most = min(cell.least, loss), max(cell.most, loss)

    cdef double noise_range(self, double level) noexcept nogil:
        """How far two losses at one place may differ, where losses reach down to this level.

        It covers skewed noise and changes over time, as it rests on the widest range of any cell.
        """
        cdef Py_ssize_t i
        cdef double widest = 0, repeats = 0, all_widest = 0, all_repeats = 0
        cdef Cell *cell
        for i in range(self.table.count):
            cell = self.cell(i)
            if cell.count > 1:
                all_widest = max(all_widest, cell.most - cell.least)
                all_repeats += cell.count - 1
                if cell.least <= level:
                    widest, repeats = max(widest, cell.most - cell.least), repeats + cell.count - 1
        if repeats < DOUBT:
            widest, repeats = all_widest, all_repeats
        return widest * (1 + DOUBT / repeats) if repeats else INFINITY


cdef inline bint is_stale(const Cell *cell, const Cell *other) noexcept nogil:
    """Whether the first has less to show. Repeats count for more than age."""
    return (cell.round + 1) * (cell.count + cell.faults) < (other.round + 1) * (
        other.count + other.faults
    )
