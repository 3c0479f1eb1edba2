cimport cython
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


@cython.final
cdef class Tickets(Stateful):
    # The open asks, as a log in order of issue. Each entry has a memo: what the learner must
    # remember until the loss arrives. Closed entries stay until their room is needed.
    cdef Py_ssize_t memo_size, capacity, length, open_count
    cdef int64_t issued
    cdef int64_t *numbers
    cdef char *is_open
    cdef double *memos

    cdef int make_room(self) except -1 nogil
    cdef int resize(self, Py_ssize_t capacity) except -1
    cdef Py_ssize_t find(self, object ticket) except -1
    cdef Py_ssize_t search(self, int64_t ticket) except -1 nogil
    cdef double *open_neighbour(self, const double *memo, bint later) noexcept nogil

    cdef inline Py_ssize_t entry(self, int64_t ticket) except -1 nogil:
        """The entry of an open ticket. The log never ends in a closed one."""
        if self.length and self.numbers[self.length - 1] == ticket:
            return self.length - 1
        return self.search(ticket)

    cdef inline double *next_memo(self) except NULL nogil:
        """Where the next ask may write. It is no entry until `issue`."""
        if self.length == self.capacity or self.open_count == MAX_OPEN_ASKS:
            self.make_room()
        return self.memo(self.length)

    cdef inline int64_t issue(self) noexcept nogil:
        self.numbers[self.length], self.is_open[self.length] = self.issued, True
        self.length += 1
        self.open_count += 1
        self.issued += 1
        return self.issued - 1

    cdef inline double *memo(self, Py_ssize_t entry) noexcept nogil:
        return self.memos + entry * self.memo_size

    cdef inline void close(self, Py_ssize_t entry) noexcept nogil:
        self.is_open[entry] = False
        self.open_count -= 1
        while self.length and not self.is_open[self.length - 1]:
            self.length -= 1


cdef enum:
    MAX_OPEN_ASKS = 1_000_000
