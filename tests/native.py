"""Native losses for the tests and benchmarks."""

import math

import numba
from numba import types

DOUBLES = types.CPointer(types.float64)
SIGNATURE = types.void(types.int64, DOUBLES, types.int64, DOUBLES, types.voidptr)


@numba.cfunc(SIGNATURE)
def distance(t, x, n, out, data):
    target, total = numba.carray(data, n, types.float64), 0.0
    for i in range(n):
        total += (x[i] - target[i]) ** 2
    out[0] = math.sqrt(total)


@numba.cfunc(SIGNATURE)
def linear(t, x, n, out, data):
    """`data` is the slope, then a constant."""
    terms = numba.carray(data, n + 1, types.float64)
    out[0] = terms[n]
    for i in range(n):
        out[0] += terms[i] * x[i]


@numba.cfunc(SIGNATURE)
def steep(t, x, n, out, data):
    """Convex and bounded on the unit disc, with unbounded slope at its rim."""
    out[0] = 1 - math.sqrt(max(0.0, 1 - x[0] ** 2 - x[1] ** 2))


@numba.cfunc(SIGNATURE)
def absolute(t, x, n, out, data):
    """The played number's distance from entry t of `data`."""
    out[0] = abs(x[0] - numba.carray(data, t + 1, types.float64)[t])


@numba.cfunc(SIGNATURE, fastmath=True)
def quadratic(t, x, n, out, data):
    """The squared distance from the point in `data`."""
    target, total = numba.carray(data, n, types.float64), 0.0
    for i in range(n):
        total += (x[i] - target[i]) ** 2
    out[0] = total


@numba.cfunc(SIGNATURE)
def noisy_quadratic(t, x, n, out, data):
    """`data` is the least point, then an error for each round."""
    values = numba.carray(data, n + t + 1, types.float64)
    out[0] = values[n + t]
    for i in range(n):
        out[0] += (x[i] - values[i]) ** 2
