# Random numbers for searches whose answer must depend on their arguments alone.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy


cdef inline double uniform(uint64_t *state) noexcept nogil:
    """In [0, 1), by SplitMix64."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ (state[0] >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return <double>((bits ^ (bits >> 31)) >> 11) / 9007199254740992.0


cdef inline Py_ssize_t below(uint64_t *state, Py_ssize_t count) noexcept nogil:
    return <Py_ssize_t>(uniform(state) * count)


cdef inline uint64_t state_from(const double *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint64_t bits, state = 0
    for i in range(count):
        memcpy(&bits, values + i, sizeof(bits))
        state = (state ^ bits ^ (bits >> 32)) * 0x100000001B3ULL + 1
    return state
