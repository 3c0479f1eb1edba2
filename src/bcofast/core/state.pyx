"""Memory for compiled objects, named so that it can be copied out and back."""

from bcofast.core.arrays cimport address, view

from contextvars import ContextVar

import numpy as np

# A cache line, except where the padding would hide an overrun from AddressSanitizer.
cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #define BCO_ALIGNMENT 1
    #else
    #define BCO_ALIGNMENT 64
    #endif
    """
    enum:
        BCO_ALIGNMENT

# No count gets this far, and one that starts here cannot overflow.
cdef int64_t LARGEST_COUNT = 2**62

# The most bytes that one kept array may have, while an object is rebuilt.
cdef object largest_kept = ContextVar("largest_kept", default=None)


def rebuild(kind, dict settings, dict state, most_bytes=None):
    """Build an object and restore its state. No one kept array may need over `most_bytes`."""
    token = largest_kept.set(most_bytes)
    try:
        built = kind(**settings)
    finally:
        largest_kept.reset(token)
    (<Stateful?>built).restore(state)
    return built


cdef bint is_rebuilding() except -1:
    return largest_kept.get() is not None


cdef bint fits(object saved, object dtype, tuple shape) except -1:
    return isinstance(saved, np.ndarray) and saved.dtype == dtype and saved.shape == shape


cdef class Stateful:
    def __cinit__(self):
        self.kept = {}
        self.parts = {}
        self.ranges = {}
        self.owned = []

    cdef void *allocate(self, str name, Py_ssize_t n, object dtype) except NULL:
        """Zeroed, aligned memory for a multiple of four items. It is state if it has a name."""
        dtype = np.dtype(dtype)
        if name is not None and is_rebuilding() and n * dtype.itemsize > largest_kept.get():
            raise ValueError(f"the settings call for a larger {name!r} than was saved")
        block = np.zeros((n + 3) // 4 * 4 * dtype.itemsize + BCO_ALIGNMENT - 1, np.uint8)
        self.owned.append(block)
        cdef char *start = <char *>address(block)
        start += -<size_t>start % <size_t>BCO_ALIGNMENT
        if name is not None:
            self.kept[name] = view(start, n, dtype)
        return start

    cdef double *keep_doubles(self, str name, Py_ssize_t n) except NULL:
        return <double *>self.allocate(name, n, np.float64)

    cdef int64_t *keep_ints(self, str name, Py_ssize_t n) except NULL:
        return <int64_t *>self.allocate(name, n, np.int64)

    cdef int keep_double(self, str name, double *field) except -1:
        self.keep_struct(name, field, sizeof(double))

    cdef int keep_struct(self, str name, void *doubles, size_t size) except -1:
        """A struct of `size` bytes, all of whose members are doubles."""
        self.kept[name] = view(doubles, size // sizeof(double), np.dtype(np.float64))

    cdef int keep_int(self, str name, int64_t *field, int64_t least=-LARGEST_COUNT,
                      int64_t most=LARGEST_COUNT) except -1:
        """An index or a length must be given its range, which `restore` enforces."""
        self.kept[name] = view(field, 1, np.dtype(np.int64))
        self.ranges[name] = least, most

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
        array = np.require(values, np.float64, ["C", "A"])
        self.owned.append(array)
        return <double *>address(array)

    cdef int64_t *hold_ints(self, object values) except NULL:
        array = np.require(values, np.int64, ["C", "A"])
        self.owned.append(array)
        return <int64_t *>address(array)

    cdef dict snapshot(self):
        """Copies of the kept arrays by name, with a nested dict for each part."""
        state = {name: array.copy() for name, array in self.kept.items()}
        for name, part in self.parts.items():
            state[name] = (<Stateful>part).snapshot()
        return state

    cdef int restore(self, dict state) except -1:
        owner = type(self).__name__
        for name in sorted(state.keys() ^ {*self.kept, *self.parts}):
            fault = "has an unknown" if name in state else "lacks its"
            raise ValueError(f"the saved {owner} {fault} {name!r}")
        for name, array in self.kept.items():
            if not fits(state[name], array.dtype, array.shape):
                raise ValueError(f"the saved {name!r} does not fit this {owner}")
            np.copyto(array, state[name])
        for name, (least, most) in self.ranges.items():
            if not least <= state[name][0] <= most:
                raise ValueError(f"the saved {name!r} of {owner} is out of range")
        for name, part in self.parts.items():
            (<Stateful>part).restore(state[name])
        if not self.is_consistent():
            raise ValueError(f"the saved {owner} contradicts itself")

    cdef bint is_consistent(self) except -1:
        return True
