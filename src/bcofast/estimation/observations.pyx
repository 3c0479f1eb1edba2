"""The store of recent observations."""

cimport cython
from libc.string cimport memcpy, memmove

from bcofast.core.arrays cimport view
from bcofast.core.state cimport fits

import numpy as np


@cython.final
cdef class Observations(Stateful):
    def __init__(self, Py_ssize_t dim, Py_ssize_t action_size, Py_ssize_t capacity):
        self.dim, self.action_size, self.capacity = dim, action_size, capacity
        self.actions = self.scratch(capacity * action_size)
        self.points, self.losses = self.scratch(capacity * dim), self.scratch(capacity)
        self.keep_int("dropped", &self.dropped, 0)
        self.keep_int("inferred", &self.inferred, 0)

    cdef double *append(self, const double *action, double loss) noexcept nogil:
        """Returns where to write its point. A full store first drops its older half."""
        cdef Py_ssize_t half = self.capacity // 2
        if self.count == self.capacity:
            self.count -= half
            self.dropped += half
            memmove(self.actions, self.action(half), self.count * self.action_size * sizeof(double))
            memmove(self.points, self.point(half), self.count * self.dim * sizeof(double))
            memmove(self.losses, self.losses + half, self.count * sizeof(double))
        memcpy(self.action(self.count), action, self.action_size * sizeof(double))
        self.losses[self.count] = loss
        self.count += 1
        return self.point(self.count - 1)

    cdef dict snapshot(self):
        actions = view(self.actions, self.count * self.action_size, np.dtype(np.float64))
        return Stateful.snapshot(self) | {
            "actions": actions.reshape(self.count, self.action_size).copy(),
            "losses": view(self.losses, self.count, np.dtype(np.float64)).copy(),
        }

    cdef int restore(self, dict state) except -1:
        """Of more rows than there is room for, the latest are kept."""
        state = state.copy()
        actions, losses = state.pop("actions"), state.pop("losses")
        cdef Py_ssize_t count = len(losses), first = max(0, count - self.capacity)
        Stateful.restore(self, state)
        if not (fits(losses, np.float64, (count,)) and (losses != -np.inf).all()
                and fits(actions, np.float64, (count, self.action_size))
                and not np.isinf(actions).any()):
            raise ValueError("the saved observations do not fit this learner")
        self.count, self.dropped = count - first, self.dropped + first
        flat = actions[first:].ravel()
        view(self.actions, len(flat), np.dtype(np.float64))[:] = flat
        view(self.losses, self.count, np.dtype(np.float64))[:] = losses[first:]
