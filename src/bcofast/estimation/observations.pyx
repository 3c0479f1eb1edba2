"""The store of recent observations, and their differences within a seed."""

cimport cython
from libc.math cimport NAN, isfinite, isnan, sqrt
from libc.string cimport memcpy, memmove

from bcofast.core.arrays cimport view
from bcofast.core.kernels cimport vec
from bcofast.core.state cimport fits
from bcofast.estimation.constants cimport tuned

import numpy as np


@cython.final
cdef class Observations(Stateful):
    def __init__(self, Py_ssize_t dim, Py_ssize_t action_size, Py_ssize_t capacity):
        self.dim, self.action_size, self.capacity = dim, action_size, capacity
        self.actions = self.scratch(capacity * action_size)
        self.points, self.named_columns = self.scratch(capacity * dim), {}
        self.losses = self.add_column("losses")
        self.keep_int("dropped", &self.dropped, 0)
        self.keep_int("inferred", &self.inferred, 0)

    cdef double *add_column(self, str name) except NULL:
        cdef double *column = self.scratch(self.capacity)
        if self.column_count == MOST_COLUMNS:
            raise MemoryError("the store has no room for another column")
        self.columns[self.column_count], self.column_count = column, self.column_count + 1
        if name is not None:
            self.named_columns[name] = view(column, self.capacity, np.dtype(np.float64))
        return column

    cdef double *append(self, const double *action, double loss) noexcept nogil:
        """Returns where to write its point. A full store first drops its older half."""
        cdef Py_ssize_t k, half = self.capacity // 2
        if self.count == self.capacity:
            self.count -= half
            self.dropped += half
            memmove(self.actions, self.action(half), self.count * self.action_size * sizeof(double))
            memmove(self.points, self.point(half), self.count * self.dim * sizeof(double))
            for k in range(self.column_count):
                memmove(self.columns[k], self.columns[k] + half, self.count * sizeof(double))
        memcpy(self.action(self.count), action, self.action_size * sizeof(double))
        self.losses[self.count] = loss
        self.count += 1
        return self.point(self.count - 1)

    cdef dict snapshot(self):
        actions = view(self.actions, self.count * self.action_size, np.dtype(np.float64))
        columns = {name: each[:self.count].copy() for name, each in self.named_columns.items()}
        return Stateful.snapshot(self) | columns | {
            "actions": actions.reshape(self.count, self.action_size).copy(),
        }

    cdef int restore(self, dict state) except -1:
        """Of more rows than there is room for, the latest are kept."""
        state = state.copy()
        actions, losses = state.pop("actions"), state["losses"]
        columns = {name: state.pop(name) for name in self.named_columns}
        cdef Py_ssize_t count = len(losses), first = max(0, count - self.capacity)
        Stateful.restore(self, state)
        if not (all([fits(column, np.float64, (count,)) for column in columns.values()])
                and fits(actions, np.float64, (count, self.action_size))
                and (losses != -np.inf).all()
                and not np.isinf(actions).any()):
            raise ValueError("the saved observations do not fit this learner")
        self.count, self.dropped = count - first, self.dropped + first
        flat = actions[first:].ravel()
        view(self.actions, len(flat), np.dtype(np.float64))[:] = flat
        for name, column in columns.items():
            self.named_columns[name][:self.count] = column[first:]


@cython.final
cdef class Contrasts(Stateful):
    def __init__(self, Observations store not None):
        self.store, self.seeds = store, store.add_column("seeds")
        self.values, self.gaps = store.add_column(None), store.add_column(None)
        self.dropped, self.steps = -1, self.scratch(MOST_PARTNERS * store.dim)

    cdef void update(self) noexcept nogil:
        """Link the new rows, or all of them if some partners have left the store."""
        if self.dropped != self.store.dropped:
            self.dropped, self.linked, self.highest_seed = self.store.dropped, 0, -1
        while self.linked < self.store.count:
            self.link(self.linked)
            self.linked += 1

    cdef void link(self, Py_ssize_t row) noexcept nogil:
        cdef const double *losses = self.store.losses
        cdef double seed = self.seeds[row], total = 0, count = 0
        cdef Py_ssize_t other = row - 1
        self.values[row], self.gaps[row] = NAN, 0
        if not isfinite(losses[row]) or isnan(seed):
            return
        if seed > self.highest_seed:
            self.highest_seed = seed
            return
        while other >= 0 and not (self.seeds[other] == seed and isfinite(losses[other])):
            other -= 1
        self.gaps[row] = row - other if other >= 0 else 0
        while other >= 0:
            total, count = total + (losses[row] - losses[other]), count + 1
            other = self.partner(other)
        self.values[row] = total / count if count else NAN

    cdef double krige(self, Py_ssize_t row, const double *widths, Py_ssize_t outputs,
                      double nugget) noexcept nogil:
        """Blend the partners so as to cancel the seed's noise. Returns the variance that is left.

        That noise is a level, a slope and the nugget.
        """
        cdef Py_ssize_t i, j, k, n = 0, other = self.partner(row)
        cdef double[MOST_PARTNERS * MOST_PARTNERS] L
        cdef double *weights = self.weights
        cdef const double *point = self.store.point(row)
        cdef const double *losses = self.store.losses
        cdef double *step
        cdef double total = 0, value
        while other >= 0 and n < MOST_PARTNERS:
            step, self.partners[n] = self.steps + n * outputs, other
            for i in range(outputs):
                step[i] = (self.store.point(other)[i] - point[i]) / (tuned.radius * widths[i])
            weights[n] = 1
            for j in range(n + 1):
                value = (1 - nugget) * vec.dot(step, self.steps + j * outputs, outputs)
                for k in range(j):
                    value -= L[n * MOST_PARTNERS + k] * L[j * MOST_PARTNERS + k]
                if j < n:
                    L[n * MOST_PARTNERS + j] = value = value / L[j * MOST_PARTNERS + j]
                    weights[n] -= value * weights[j]
            L[n * MOST_PARTNERS + n] = sqrt(nugget + max(value, 0.0))
            weights[n] /= L[n * MOST_PARTNERS + n]
            total += weights[n] * weights[n]
            n, other = n + 1, self.partner(other)
        self.count, self.value = n, 0
        for j in range(n - 1, -1, -1):
            weights[j] /= L[j * MOST_PARTNERS + j]
            for k in range(j):
                weights[k] -= L[j * MOST_PARTNERS + k] * weights[j]
            weights[j] /= total
            self.value += weights[j] * (losses[row] - losses[self.partners[j]])
        return nugget + 1 / total
