cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


@cython.final
cdef class Visits(Stateful):
    # A *move* sets one discrete variable: a stepped number one down or one up, or a choice to one
    # of its values. Moves take turns. Each value has a *slot* that counts its trials; a number's
    # slots wrap round, as one that travels so far needs no help to explore.
    cdef Py_ssize_t size, move_count, slot_count
    cdef int64_t *variables  # by move
    cdef double *changes  # by move: -1 or 1, or a choice's index
    cdef int64_t *first_slots  # by variable, and one more
    cdef int64_t turn, trials
    cdef double *asked
    cdef double *unanswered  # asks since the value's latest finite loss

    cdef Py_ssize_t next_move(self) noexcept nogil
    cdef Py_ssize_t slot(self, Py_ssize_t variable, double position) noexcept nogil
    cdef void note_ask(self, const double *positions) noexcept nogil
    cdef void note_answer(self, const double *positions) noexcept nogil
    cdef void forget(self) noexcept nogil
    cdef bint is_overdue(self, Py_ssize_t variable, double position) noexcept nogil
    cdef bint is_shunned(self, Py_ssize_t variable, double position, double uniform) noexcept nogil
