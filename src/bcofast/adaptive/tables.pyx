"""Tables of rounds, for what the model's own store does not hold."""

cimport cython
from libc.math cimport NAN
from libc.string cimport memcpy

from bcofast.core.arrays cimport address, view
from bcofast.core.state cimport fits

import numpy as np


@cython.final
cdef class Table(Stateful):
    def __init__(self, Py_ssize_t measured_size, Py_ssize_t record_size, Py_ssize_t capacity):
        self.measured_size, self.record_size = measured_size, record_size
        self.width = MEASURED + measured_size + record_size
        self.reserve(capacity)

    cdef int reserve(self, Py_ssize_t capacity) except -1:
        if capacity > self.capacity or self.rows == NULL:
            rows = np.zeros((capacity, self.width))
            if self.count:
                memcpy(address(rows), self.rows, self.count * self.width * sizeof(double))
            self.owned[:], self.rows, self.capacity = [rows], <double *>address(rows), capacity
        return 0

    cdef double *append(self) noexcept nogil:
        """Returns the new row. A full table first loses every second row of its older half."""
        cdef Py_ssize_t i, kept = 0
        if self.count == self.capacity:
            for i in range(self.count):
                if i % 2 == 0 or 2 * i >= self.count:
                    if kept < i:
                        memcpy(self.row(kept), self.row(i), self.width * sizeof(double))
                    kept += 1
            self.count = kept
        self.count += 1
        return self.row(self.count - 1)

    cdef void write(self, double *row, double round, double loss, double seed,
                    const double *measured, const double *record) noexcept nogil:
        """`measured` may be NULL."""
        cdef Py_ssize_t k
        row[<int>ROUND], row[<int>LOSS], row[<int>SEED] = round, loss, seed
        for k in range(self.measured_size):
            row[MEASURED + k] = NAN if measured == NULL else measured[k]
        memcpy(row + MEASURED + self.measured_size, record, self.record_size * sizeof(double))

    cdef dict snapshot(self):
        rows = view(self.rows, self.count * self.width, np.dtype(np.float64))
        return {"rows": rows.reshape(self.count, self.width).copy()}

    cdef int restore(self, dict state) except -1:
        rows = state["rows"]
        if not fits(rows, np.float64, (len(rows), self.width)):
            raise ValueError("a saved table of rounds does not fit this learner")
        self.count = 0
        self.reserve(len(rows))
        self.count = len(rows)
        view(self.rows, rows.size, np.dtype(np.float64))[:] = rows.ravel()
        return 0
