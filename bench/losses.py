"""Native losses for the benchmarks."""

import numba
from numba import types

DOUBLES = types.CPointer(types.float64)
SIGNATURE = types.void(types.int64, DOUBLES, types.int64, DOUBLES, types.voidptr)


@numba.cfunc(SIGNATURE, fastmath=True)
def quadratic(t, x, n, out, data):
    """The squared distance from the point in `data`."""
    target = numba.carray(data, n, types.float64)
    total = 0.0
    for i in range(n):
        total += (x[i] - target[i]) ** 2
    out[0] = total
