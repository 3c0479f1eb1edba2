# cython: language_level=3, cdivision=True, auto_pickle=False, binding=False
"""Lets the tests call the compiled parts of `Optimizer`. It adds no arithmetic of its own.

Each function takes the part and then the method's own arguments, with an array for a pointer and a
dict for a struct. Outputs are written in place.
"""

from libc.string cimport memcpy

from bcofast.adaptive.planning cimport Planner
from bcofast.adaptive.warping cimport Warp
from bcofast.core.arrays cimport address, view
from bcofast.core.state cimport Stateful
from bcofast.estimation cimport matrices, noise, tracking
from bcofast.estimation.curvature cimport Curvature
from bcofast.estimation.failures cimport Failures
from bcofast.estimation.noise cimport Noise
from bcofast.estimation.observations cimport Contrasts, Observations
from bcofast.estimation.regression cimport Information, Posterior, Terms
from bcofast.estimation.tracking cimport ChangePoints, Drift, SlopeFilter

import numpy as np

FLOAT = np.dtype(np.float64)


cdef double *at(array) except NULL:
    if array.dtype != FLOAT or not array.flags.c_contiguous:
        raise TypeError("a pointer needs a C-contiguous array of float64")
    return <double *>address(array)


def kept(Stateful part):
    """The part's own arrays by name, which may be written to."""
    return part.kept


def snapshot(Stateful part):
    return part.snapshot()


def restore(Stateful part, state):
    part.restore(state)


# Matrices.

def add_gram(out, a, rows, n):
    matrices.add_gram(at(out), a, at(rows), len(rows), n, len(out))


def factor(U, rows, n):
    matrices.factor(at(U), rows, n, len(U))


def solve_lower(B, U, rows, columns, is_triangular):
    matrices.solve_lower(at(B), at(U), rows, columns, len(U), is_triangular)


# Terms.

def starts(Terms terms):
    return terms.starts


def write(Terms terms, features, u):
    terms.write(at(features), at(u))


def move_features(Terms terms, features, step, ratios):
    terms.move_features(at(features), at(step), at(ratios))


def move_coefficients(Terms terms, coefficients, step, ratios):
    terms.move(at(coefficients), at(step), at(ratios))


def turn(Terms terms, coefficients):
    terms.turn(at(coefficients))


def write_curvature(Terms terms, matrix, coefficients):
    terms.write_curvature(at(matrix), at(coefficients))


def mean_curvature(Terms terms, coefficients):
    return terms.mean_curvature(at(coefficients))


def seek_direction(Terms terms, rows, losses):
    centered, weights, along = np.zeros_like(rows), np.zeros_like(losses), np.zeros_like(losses)
    terms.seek_direction(at(rows), at(losses), len(rows), rows.shape[1], at(centered), at(weights),
                         at(along))


# Information and Posterior.

def difference(Information data, out, row, variance, drift):
    data.difference(at(out), at(row), variance, drift)


def forget(Information data, first_terms, share):
    work = np.zeros(data.stride * data.stride)
    data.forget(first_terms, share, at(work))


def fix(Information data, first, coefficients):
    data.fix(first, at(coefficients))


def move_information(Information data, Terms terms, step, ratios):
    work = np.zeros(2 * data.stride)
    data.move(terms, at(step), at(ratios), at(work))


def solve_posterior(Posterior posterior, Information data, prior_mean, prior_sd, blend, sd):
    """Returns the log of the Bayes factor, the mean and the covariance's root."""
    cdef Py_ssize_t p = posterior.size, n = posterior.stride
    view(posterior.prior_mean, p, FLOAT)[:] = prior_mean
    view(posterior.prior_sd, p, FLOAT)[:] = prior_sd
    evidence = posterior.solve(data, blend[0], blend[1], blend[2], sd)
    posterior.find_root()
    root = view(posterior.root, n * n, FLOAT).reshape(n, n)[:p, :p]
    return evidence, view(posterior.mean, p, FLOAT).copy(), root.copy()


def posterior_variance(Posterior posterior, features):
    return posterior.variance(at(features))


def write_variances(Posterior posterior, variances):
    posterior.write_variances(at(variances))


def write_leverages(Posterior posterior, leverages, rows, sd):
    work = np.zeros(posterior.stride * posterior.stride)
    posterior.write_leverages(at(leverages), at(rows), len(rows), sd, at(work))


# Tracking.

def compare(SlopeFilter filter, u, loss):
    return filter.compare(at(u), loss)


def update(SlopeFilter filter, innovation, variance, forgetting):
    filter.update(innovation, variance, forgetting)


def draw(SlopeFilter filter, slopes, normals):
    filter.draw(at(slopes), at(normals))


def drift_state(Drift drift):
    return drift.now


def watch_drift(Drift drift, SlopeFilter filter, innovation, variance, memory):
    return drift.watch(filter, innovation, variance, variance, memory, False)


def watch_changes(ChangePoints changes, error, sd, round):
    return changes.watch(error, sd, round)


def has_crept_up(ChangePoints changes, level, is_early, sd):
    return changes.has_crept_up(level, is_early, sd)


def calm_since(Observations store, first, sd):
    return tracking.calm_since(store.losses, first, store.count, sd)


# Noise.

def noise_state(Noise model, **changes):
    """Makes these changes, and returns the state."""
    state = model.now
    model.now = dict(state, **changes)
    return model.now


def reset_noise(Noise model, sd):
    model.reset(sd)


def weigh(Noise model, squared_rises):
    model.weigh(at(squared_rises), len(squared_rises))


def clip(Noise model, residuals, level, fitted, fresh):
    return model.clip(at(residuals), len(residuals), level, fitted, fresh)


def choose_level_drift(Noise model, residuals):
    model.choose_level_drift(at(residuals), len(residuals))


def fit_variance(Noise model, residuals, leverages, forgetting):
    model.fit_variance(at(residuals), at(leverages), len(residuals), forgetting)


def fit_carry_over(Noise model, residuals, predictions):
    model.fit_carry_over(at(residuals), at(predictions), len(residuals))


def seek_carry_over(Noise model, residuals, offsets):
    n, dim = offsets.shape
    model.seek_carry_over(at(residuals), at(offsets), dim, dim, n)


def cap_wildest(losses):
    return noise.cap_wildest(at(losses), len(losses))


def measuring_step(losses, keys):
    return noise.measuring_step(at(losses), at(keys), len(losses))


# Curvature.

def decompose(Curvature curvature, matrix):
    curvature.decompose(at(matrix))


def solve_curvature(Curvature curvature, out, x, damping):
    curvature.solve(at(out), at(x), damping)


def apply_curvature(Curvature curvature, out, x):
    curvature.apply(at(out), at(x))


def diagonal(Curvature curvature, i):
    return curvature.diagonal(i)


# Observations and Failures.

def append(Observations store, action, point, loss):
    memcpy(store.append(at(action), loss), at(point), store.dim * sizeof(double))


def points(Observations store):
    return view(store.points, store.count * store.dim, FLOAT).reshape(-1, store.dim).copy()


def row_of(Observations store, number):
    return store.row_of(number)


def note(Failures failures, has_failed):
    failures.note(has_failed)


def refit_failures(Failures failures, center, widths, radius):
    failures.refit(at(center), at(widths), radius)


def log_odds(Failures failures, point):
    return failures.log_odds(at(point))


# Contrasts.

def link(Contrasts contrasts, seed):
    """Gives the store's latest row this seed, and returns the contrasts of all its rows."""
    contrasts.seeds[contrasts.store.count - 1] = seed
    contrasts.update()
    return view(contrasts.values, contrasts.store.count, FLOAT).copy()


def krige(Contrasts contrasts, row, widths, nugget):
    """Returns the variance, the partners, their weights, and the loss less their blend."""
    variance = contrasts.krige(row, at(widths), len(widths), nugget)
    partners = [contrasts.partners[j] for j in range(contrasts.count)]
    weights = view(contrasts.weights, contrasts.count, FLOAT).copy()
    return variance, partners, weights, contrasts.value


# Warps.

def to_user(Warp warp, x, point):
    warp.to_user(at(point), at(x))


def to_model(Warp warp, point, x):
    warp.to_model(at(x), at(point))


def forward(Warp warp, axis, value):
    return warp.forward(axis, value)


def derivative(Warp warp, axis, warped):
    return warp.derivative(axis, warped)


# Planners.

def prepare(Planner planner, origin, widths, normals, keeps_start):
    planner.origin, planner.widths = planner.constant(origin), planner.constant(widths)
    planner.half_spaces = len(normals)
    view(planner.normals, normals.size, FLOAT)[:] = normals.ravel()
    planner.prepare(keeps_start)


def plan(Planner planner, u, slopes, lower, upper, sides, inside, is_central):
    view(planner.lower, planner.dim, FLOAT)[:] = lower
    view(planner.upper, planner.dim, FLOAT)[:] = upper
    view(planner.sides, planner.half_spaces, FLOAT)[:] = sides
    planner.solve(at(u), at(slopes), at(inside), is_central)
