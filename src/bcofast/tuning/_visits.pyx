"""How often each value of a discrete parameter has been tried.

A model can be sure of a value that it has never seen, and never learns of one that always fails.
These counts make up for both.
"""

cimport cython
from libc.string cimport memset

import numpy as np

# Over n trials, each of m moves is made at least √(n / (PATIENCE m)) times.
cdef double PATIENCE = 40
# A value may go unanswered this often before it is shunned, and then ever more so.
cdef double TOLERATED = 2

cdef enum:
    NUMBER_SLOTS = 16


@cython.final
cdef class Visits(Stateful):
    def __init__(self, is_stepped, choice_sizes):
        moves = [(j, change) for change in (1, -1) for j in np.flatnonzero(is_stepped)]
        for j, size in enumerate(choice_sizes, len(is_stepped)):
            moves += [(j, index) for index in range(size)]
        slots = np.cumsum([0, *(NUMBER_SLOTS * is_stepped), *choice_sizes])
        self.size, self.move_count, self.slot_count = len(slots) - 1, len(moves), slots.max()
        variables, changes = np.reshape(moves, (-1, 2)).T
        self.variables, self.changes = self.hold_ints(variables), self.hold(changes)
        self.first_slots = self.hold_ints(slots)
        self.keep_int("turn", &self.turn, 0, self.move_count)
        self.keep_int("trials", &self.trials)
        self.asked = self.keep_doubles("asked", self.slot_count)
        self.unanswered = self.keep_doubles("unanswered", self.slot_count)

    cdef Py_ssize_t next_move(self) noexcept nogil:
        self.turn = self.turn % self.move_count + 1
        return self.turn - 1

    cdef Py_ssize_t slot(self, Py_ssize_t variable, double position) noexcept nogil:
        cdef size_t count = self.first_slots[variable + 1] - self.first_slots[variable]
        return self.first_slots[variable] + <size_t><int64_t>position % count

    cdef void note_ask(self, const double *positions) noexcept nogil:
        cdef Py_ssize_t j, slot
        self.trials += 1
        for j in range(self.size):
            if self.first_slots[j] < self.first_slots[j + 1]:
                slot = self.slot(j, positions[j])
                self.asked[slot] += 1
                self.unanswered[slot] += 1

    cdef void note_answer(self, const double *positions) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.size):
            if self.first_slots[j] < self.first_slots[j + 1]:
                self.unanswered[self.slot(j, positions[j])] = 0

    cdef void forget(self) noexcept nogil:
        memset(self.asked, 0, self.slot_count * sizeof(double))
        self.trials = 0

    cdef bint is_overdue(self, Py_ssize_t variable, double position) noexcept nogil:
        return PATIENCE * self.move_count * self.asked[self.slot(variable, position)] ** 2 <= (
            self.trials
        )

    cdef bint is_shunned(self, Py_ssize_t variable, double position, double uniform) noexcept nogil:
        return uniform * self.unanswered[self.slot(variable, position)] ** 2 > TOLERATED**2
