"""Each published method as a user would write it: a Numba loop, and a NumPy round.

They are given our learner's step sizes, and work in the set's own coordinates about its centre.
"""

import functools
from typing import NamedTuple

import numba
import numpy as np

BALL, BOX, SIMPLEX, POLYTOPE = range(4)
compiled = numba.njit(fastmath=True, error_model="numpy")
# Without `_nrt=False` a helper counts references to its arguments, which can outlast a round.
inlined = numba.njit(fastmath=True, error_model="numpy", forceinline=True, _nrt=False)
#: The DAQP projector that the polytope's loops call when a point breaks a row.
solver = [None]


class Shape(NamedTuple):
    """The unit ball, the cube [-1, 1], the unit simplex, or columns.T @ x <= limits."""

    kind: int
    center: np.ndarray
    columns: np.ndarray
    limits: np.ndarray


def for_each_kind(loop):
    """Compiles `loop(kind)`'s loop once for each kind of set, as its user would have only one."""
    return functools.cache(lambda kind: compiled(loop(kind)))


@inlined
def count_broken(y, columns, limits, values):
    values[:] = 0
    for i in range(len(y)):
        for k in range(len(limits)):
            values[k] += y[i] * columns[i, k]
    broken = 0
    for k in range(len(limits)):
        broken += values[k] > limits[k]
    return broken


def solve(y):
    y[:] = solver[0].project(y)


@numba.njit
def call_solver(y):
    with numba.objmode():
        solve(y)


@inlined
def project(kind, y, columns, limits, work):
    if kind == BOX:
        for i in range(len(y)):
            y[i] = min(max(y[i], -1.0), 1.0)
    elif kind == BALL:
        squared = dot(y, y)
        if squared > 1:
            scale = 1 / np.sqrt(squared)
            for i in range(len(y)):
                y[i] *= scale
    elif kind == SIMPLEX:  # Michelot's method
        shift, size, before = -1e300, len(y) + 1, len(y) + 2
        while size < before:
            total, before, size = 0.0, size, 0
            for i in range(len(y)):
                total += y[i] if y[i] > shift else 0.0
                size += y[i] > shift
            shift = (total - 1) / size
        for i in range(len(y)):
            y[i] = max(y[i] - shift, 0.0)
    elif count_broken(y, columns, limits, work):
        call_solver(y)


@inlined
def dot(x, y):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@inlined
def direction(generator, kind, u):
    """Fills u with normals within the set's hull, and returns the inverse of its length."""
    total, squared = 0.0, 0.0
    if len(u) < 16:
        for i in range(len(u)):
            u[i] = generator.standard_normal()
            total, squared = total + u[i], squared + u[i] * u[i]
    else:  # a pass of their own vectorises the sums
        for i in range(len(u)):
            u[i] = generator.standard_normal()
        for i in range(len(u)):
            total, squared = total + u[i], squared + u[i] * u[i]
    if kind == SIMPLEX:
        for i in range(len(u)):
            u[i] -= total / len(u)
        squared -= total * total / len(u)
    return 1 / np.sqrt(squared)


@for_each_kind
def numba_sphere_descent(kind):
    def loop(generator, shape, target, alpha, delta, eta, is_two_point, rounds):
        _, center, columns, limits = shape
        z, u, work, keep = center.copy(), np.empty(len(center)), np.empty(len(limits)), 1 - alpha
        goal, total = target - alpha * center, 0.0
        for _ in range(rounds):
            inverse = direction(generator, kind, u)
            loss = 0.0
            for i in range(len(z)):
                loss += (keep * z[i] + delta * inverse * u[i] - goal[i]) ** 2
            total += loss
            if is_two_point:
                other = 0.0
                for i in range(len(z)):
                    other += (keep * z[i] - delta * inverse * u[i] - goal[i]) ** 2
                loss = len(z) * (loss - other) / (2 * delta)
            step = eta * loss * inverse / keep
            for i in range(len(z)):
                z[i] -= step * u[i]
            project(kind, z, columns, limits, work)
        return total

    return loop


@for_each_kind
def numba_ogd(kind):
    def loop(shape, target, eta, rounds):
        _, center, columns, limits = shape
        z, work, total = center.copy(), np.empty(len(limits)), 0.0
        for _ in range(rounds):
            for i in range(len(z)):
                total += (z[i] - target[i]) ** 2
                z[i] -= 2 * eta * (z[i] - target[i])
            project(kind, z, columns, limits, work)
        return total

    return loop


@inlined
def score_range(kind, x):
    low, high = 1e300, 0.0
    if kind == SIMPLEX:
        high = -low
        for value in x:
            low, high = min(low, value), max(high, value)
        return low, high
    if kind == BOX:
        for value in x:
            high += abs(value)
    else:
        high = np.sqrt(dot(x, x)) if kind == BALL else 1e300
    return -high, high


@for_each_kind
def numba_careful_descent(kind):
    """On a polytope it does not keep the played number in range, which ours does."""

    def loop(generator, shape, contexts, targets, delta, eta, rounds):
        _, center, columns, limits = shape
        w, work, total = center.copy(), np.empty(len(limits)), 0.0
        for t in range(rounds):
            row, sign = t % len(targets), 1.0 if generator.random() < 0.5 else -1.0
            low, high = score_range(kind, contexts[row])
            score = min(max(dot(w, contexts[row]), low + delta), high - delta)
            loss = abs(score + sign * delta - targets[row])
            total += loss
            for i in range(len(w)):
                w[i] -= eta * loss * sign / delta * contexts[row, i]
            project(kind, w, columns, limits, work)
        return total

    return loop


@for_each_kind
def numba_round_barrier(kind):
    """The closed forms on a ball or a cube."""

    def loop(generator, target, delta, gain, rounds):
        dim, total = len(target), 0.0
        slope, u = np.zeros(dim), np.empty(dim)
        for _ in range(rounds):
            inverse, loss = direction(generator, kind, u), 0.0
            if kind == BOX:
                for i in range(dim):
                    q = np.sqrt(1 + slope[i] ** 2)
                    stiffness = np.sqrt(q * (1 + q))
                    loss += (
                        slope[i] / (1 + q) + delta * inverse * u[i] / stiffness - target[i]
                    ) ** 2
                    u[i] *= inverse * stiffness
            else:
                q = np.sqrt(1 + dot(slope, slope))
                root, across = np.sqrt(q), np.sqrt(1 + q)
                along = inverse * dot(slope, u) / ((1 + root) * (1 + q))
                for i in range(dim):
                    probe = (inverse * u[i] - along * slope[i] / root) / across
                    loss += (slope[i] / (1 + q) + delta * probe - target[i]) ** 2
                    u[i] = across * (inverse * u[i] + along * slope[i])
            total += loss
            for i in range(dim):
                slope[i] -= gain * loss * u[i]
        return total

    return loop


def numpy_newton_barrier(generator, columns, limits, center, target, delta, gain, rounds):
    """One damped Newton step a round, through BLAS and LAPACK. Ours iterates to convergence."""
    x, slope, total = center.copy(), np.zeros(len(center)), 0.0
    for _ in range(rounds):
        normals = columns / (limits - x @ columns)
        factor = np.linalg.cholesky(normals @ normals.T)
        u = generator.standard_normal(len(x))
        u /= np.linalg.norm(u)
        loss = np.sum((x + delta * np.linalg.solve(factor.T, u) - target) ** 2)
        total += loss
        slope -= gain * loss * (factor @ u)
        half = np.linalg.solve(factor, slope - normals.sum(axis=1))
        x += np.linalg.solve(factor.T, half) / (1 + np.linalg.norm(half))
    return total


numba_newton_barrier = compiled(numpy_newton_barrier)


def numpy_project(shape, y):
    """One point, or for the first three kinds one point per row."""
    if shape.kind == BOX:
        return np.clip(y, -1, 1)
    if shape.kind == BALL:
        return y / np.maximum(1, np.sqrt(np.einsum("...i,...i", y, y)))[..., None]
    if shape.kind == SIMPLEX:
        shifts = (np.cumsum(-np.sort(-y), axis=-1) - 1) / np.arange(1, y.shape[-1] + 1)
        return np.maximum(y - shifts.max(axis=-1, keepdims=True), 0)
    return y if (y @ shape.columns <= shape.limits).all() else solver[0].project(y)


def numpy_sphere_descent(generator, shape, loss, alpha, delta, eta, is_two_point, rounds):
    z, base = shape.center, alpha * shape.center
    for t in range(rounds):
        u = generator.standard_normal(len(z))
        if shape.kind == SIMPLEX:
            u -= u.mean()
        u /= np.linalg.norm(u)
        y = base + (1 - alpha) * z
        slope = loss(t, y + delta * u)
        if is_two_point:
            slope = len(z) * (slope - loss(t, y - delta * u)) / (2 * delta)
        z = numpy_project(shape, z - eta * slope / (1 - alpha) * u)


def numpy_ogd(shape, loss, eta, rounds):
    z = shape.center
    for t in range(rounds):
        z = numpy_project(shape, z - eta * loss(t, z)[1])


def numpy_careful_descent(generator, shape, contexts, loss, delta, eta, rounds):
    w = shape.center
    for t in range(rounds):
        context, sign = contexts[t % len(contexts)], 1 if generator.random() < 0.5 else -1
        step = eta * loss(t, w @ context + sign * delta) * sign / delta
        w = numpy_project(shape, w - step * context)


def numpy_cube_barrier(generator, dim, loss, delta, gain, rounds):
    """The cube's closed form, which is also the cheapest on a ball."""
    slope = np.zeros(dim)
    for t in range(rounds):
        u = generator.standard_normal(dim)
        u /= np.linalg.norm(u)
        q = np.sqrt(1 + slope * slope)
        stiffness = np.sqrt(q * (1 + q))
        slope -= gain * loss(t, slope / (1 + q) + delta * u / stiffness) * stiffness * u
