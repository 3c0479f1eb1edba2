"""Memory for compiled objects, named so that it can be copied out and back."""

from bcofast._arrays cimport address, view

import numpy as np

cdef enum:
    CACHE_LINE = 64


cdef class Stateful:
    def __cinit__(self):
        self.kept = {}
        self.parts = {}
        self.owned = []

    cdef void *allocate(self, str name, Py_ssize_t n, object dtype) except NULL:
        """Zeroed, aligned memory, which is part of the state if it has a name."""
        dtype = np.dtype(dtype)
        block = np.zeros(n * dtype.itemsize + CACHE_LINE, np.uint8)
        self.owned.append(block)
        cdef char *start = <char *>address(block)
        start += -<size_t>start % <size_t>CACHE_LINE
        if name is not None:
            self.kept[name] = view(start, n, dtype)
        return start

    cdef double *keep_doubles(self, str name, Py_ssize_t n) except NULL:
        return <double *>self.allocate(name, n, np.float64)

    cdef int64_t *keep_ints(self, str name, Py_ssize_t n) except NULL:
        return <int64_t *>self.allocate(name, n, np.int64)

    cdef int keep_double(self, str name, double *field) except -1:
        self.kept[name] = view(field, 1, np.dtype(np.float64))

    cdef int keep_int(self, str name, int64_t *field) except -1:
        self.kept[name] = view(field, 1, np.dtype(np.int64))

    cdef int keep_part(self, str name, Stateful part) except -1:
        self.parts[name] = part

    cdef double *scratch(self, Py_ssize_t n) except NULL:
        return self.keep_doubles(None, n)

    cdef double *constant(self, object vector) except NULL:
        """An aligned copy, for data that the hot loop reads."""
        cdef double *data = self.scratch(len(vector))
        np.copyto(view(data, len(vector), np.dtype(np.float64)), vector)
        return data

    cdef double *hold(self, object values) except NULL:
        """Constant data, shared with the caller where its layout allows."""
        array = np.require(values, np.float64, "CA")
        self.owned.append(array)
        return <double *>address(array)

    cdef int64_t *hold_ints(self, object values) except NULL:
        array = np.require(values, np.int64, "CA")
        self.owned.append(array)
        return <int64_t *>address(array)

    cdef dict snapshot(self):
        """Copies of the kept arrays by name, with a nested dict for each part."""
        state = {name: array.copy() for name, array in self.kept.items()}
        for name, part in self.parts.items():
            state[name] = (<Stateful>part).snapshot()
        return state

    cdef int restore(self, dict state) except -1:
        for name, array in self.kept.items():
            if state[name].shape != array.shape:
                raise ValueError(f"the saved {name!r} does not fit this {type(self).__name__}")
            np.copyto(array, state[name], casting="equiv")
        for name, part in self.parts.items():
            (<Stateful>part).restore(state[name])
