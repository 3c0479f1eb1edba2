"""The asks that wait for their losses."""

cimport cython
from libc.string cimport memcpy, memmove

from bcofast.core.arrays cimport view
from bcofast.core.state cimport fits

import operator

import numpy as np

cdef size_t MAX_MEMO_BYTES = 2**31


cdef int refuse(object ticket, int64_t issued) except -1:
    if not 0 <= ticket < issued:
        raise ValueError(f"unknown ticket {ticket}: this learner never issued it")
    raise ValueError(f"ticket {ticket} is not open: it was already told or cancelled")


@cython.final
cdef class Tickets(Stateful):
    def __init__(self, Py_ssize_t memo_size):
        self.memo_size = memo_size
        self.keep_int("issued", &self.issued, 0)
        self.resize(1)

    cdef int resize(self, Py_ssize_t capacity) except -1:
        cdef Py_ssize_t blocks = len(self.owned)
        cdef int64_t *numbers = self.keep_ints(None, capacity)
        cdef char *is_open = <char *>self.allocate(None, capacity, np.int8)
        cdef double *memos = self.scratch(capacity * self.memo_size)
        if self.length:
            memcpy(numbers, self.numbers, self.length * sizeof(int64_t))
            memcpy(is_open, self.is_open, self.length)
            memcpy(memos, self.memos, self.length * self.memo_size * sizeof(double))
        self.numbers, self.is_open, self.memos, self.capacity = numbers, is_open, memos, capacity
        del self.owned[:blocks]

    cdef int make_room(self) except -1 nogil:
        """Squeeze out closed entries, and grow if that frees less than half."""
        cdef Py_ssize_t entry, kept = 0
        if (
            self.open_count == MAX_OPEN_ASKS
            or self.open_count * self.memo_size * sizeof(double) >= MAX_MEMO_BYTES
        ):
            with gil:
                raise RuntimeError(
                    f"{self.open_count:,} asks are open, which is the limit; tell or cancel some"
                )
        for entry in range(self.length):
            if self.is_open[entry]:
                self.numbers[kept], self.is_open[kept] = self.numbers[entry], True
                memmove(self.memo(kept), self.memo(entry), self.memo_size * sizeof(double))
                kept += 1
        self.length = kept
        if 2 * kept > self.capacity:
            with gil:
                self.resize(2 * self.capacity)
        return 0

    cdef Py_ssize_t find(self, object ticket) except -1:
        """The entry of an open ticket; or of the only open ask, for None."""
        if ticket is None:
            if self.open_count == 1:
                return self.length - 1
            if self.open_count == 0:
                raise RuntimeError("tell needs an ask first: no ask is open")
            raise RuntimeError(
                f"{self.open_count} asks are open, so tell needs a ticket: read `learner.ticket` "
                "after each ask, and pass it as tell(loss, ticket=...)"
            )
        if type(ticket) is not int:
            if isinstance(ticket, bool) or not hasattr(ticket, "__index__"):
                raise TypeError(f"a ticket is an int, not {type(ticket).__name__}")
            ticket = operator.index(ticket)
        if not 0 <= ticket < self.issued:
            refuse(ticket, self.issued)
        return self.entry(ticket)

    cdef Py_ssize_t search(self, int64_t ticket) except -1 nogil:
        cdef Py_ssize_t middle, low = 0, high = self.length
        while low < high:
            middle = (low + high) // 2
            if self.numbers[middle] < ticket:
                low = middle + 1
            else:
                high = middle
        if low == self.length or self.numbers[low] != ticket or not self.is_open[low]:
            with gil:
                refuse(ticket, self.issued)
        return low

    cdef double *open_neighbour(self, const double *memo, bint later) noexcept nogil:
        """The memo next to this one in the log, or NULL unless both are there and it is open."""
        cdef size_t own = (<size_t>memo - <size_t>self.memos) // (self.memo_size * sizeof(double))
        cdef size_t other = own + 1 if later else own - 1
        if max(own, other) < <size_t>self.length and self.is_open[other]:
            return self.memo(other)
        return NULL

    cdef dict snapshot(self):
        chosen = view(self.is_open, self.length, np.dtype(bool))
        memos = view(self.memos, self.length * self.memo_size, np.dtype(np.float64))
        return Stateful.snapshot(self) | {
            "numbers": view(self.numbers, self.length, np.dtype(np.int64))[chosen],
            "memos": memos.reshape(self.length, self.memo_size)[chosen],
        }

    cdef int restore(self, dict state) except -1:
        state = state.copy()
        numbers, memos = state.pop("numbers"), state.pop("memos")
        cdef Py_ssize_t count = len(numbers)
        Stateful.restore(self, state)
        if not (fits(numbers, np.int64, (count,)) and count <= MAX_OPEN_ASKS
                and fits(memos, np.float64, (count, self.memo_size))):
            raise ValueError("the saved open asks do not fit this learner")
        if not (np.r_[-1, numbers] < np.r_[numbers, self.issued]).all():
            raise ValueError("the saved tickets are out of order, or were never issued")
        self.length = self.open_count = 0
        self.resize(count + 1)
        view(self.numbers, count, np.dtype(np.int64))[:] = numbers
        view(self.memos, count * self.memo_size, np.dtype(np.float64))[:] = memos.ravel()
        view(self.is_open, count, np.dtype(bool))[:] = True
        self.length = self.open_count = count
