"""Step limits and seeds, which both tie an ask to the one before it."""

cimport cython
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.matrices cimport clamp


@cython.final
cdef class Pacing(Stateful):
    def __init__(self, start):
        self.size = len(start)
        self.previous = self.keep_doubles("previous", self.size)
        memcpy(self.previous, self.hold(start), self.size * sizeof(double))
        self.lowest, self.highest = self.scratch(self.size), self.scratch(self.size)
        self.keep_int("seed", &self.seed, 0, 2**53)
        self.keep_int("uses", &self.uses, 0)
        self.keep_int("losses", &self.losses, 0)

    cdef double shorten(self, double *action, Py_ssize_t count, bint is_separable) noexcept nogil:
        """Bring the first `count` entries within reach. Returns the least share that one keeps.

        All keep that share, unless they are separable. So the step stays in any convex set.
        """
        cdef Py_ssize_t i
        cdef double near, share = 1
        cdef const double *previous = self.previous
        for i in range(count):
            near = clamp(action[i], self.lowest[i], self.highest[i])
            if near != action[i]:
                share = min(share, (near - previous[i]) / (action[i] - previous[i]), 1 - 1e-15)
        for i in range(count if share < 1 else 0):
            near = action[i] if is_separable else previous[i] + share * (action[i] - previous[i])
            near = clamp(near, min(previous[i], action[i]), max(previous[i], action[i]))
            action[i] = clamp(near, self.lowest[i], self.highest[i])
        return share

    cdef int64_t next_seed(self, const double *action, Py_ssize_t group) noexcept nogil:
        """A seed serves a group of asks, but the same action twice would teach nothing."""
        if self.uses >= group + min(self.losses, 2) or (
            self.uses > self.losses and not vec.squared_distance(action, self.previous, self.size)
        ):
            self.seed, self.uses, self.losses = self.seed + 1, 0, 0
        self.uses += 1
        return self.seed

    cdef void lose(self, double seed) noexcept nogil:
        """An ask has failed or been cancelled, so another may take its place in the group."""
        self.losses += seed == self.seed
