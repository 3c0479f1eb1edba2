cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from bcofast.core.state cimport Stateful


@cython.final
cdef class TwoValues(Stateful):
    # The latest loss and the latest other one, and how often they have swapped: -1 after a third.
    cdef double latest, other
    cdef int64_t swaps

    # Take in a loss that is news. Returns the least noise to assume, or 0 for an ordinary loss.
    cdef double note(self, double loss) noexcept nogil

    cdef inline bint is_news(self, double loss) noexcept nogil:
        return self.swaps >= 0 and loss < INFINITY and loss != self.latest
