"""Affine hulls: the solutions of equalities, and the equalities that inequalities hide."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bcofast.core.checks import Floats
from bcofast.sets._active_set import ActiveSetProjector
from bcofast.sets._constraints import Constraints

#: Unit rows are dependent, or constant on a hull, below this length.
DEPENDENT = 1e-12
#: A slack below this share of its row's terms is rounding error.
FLAT = 2.0**-44


def solve_equalities(rows: Floats, sides: Floats) -> tuple[Floats, Floats]:
    """The shortest least-squares solution, and an orthonormal basis of the free directions.

    Variables that a row of one entry fixes, or that no row names, are kept exact.
    """
    dim = rows.shape[1]
    point, single = np.zeros(dim), np.count_nonzero(rows, axis=1) == 1
    fixed = abs(rows[single]).argmax(axis=1)
    point[fixed] = sides[single] / rows[single].sum(axis=1)
    unnamed = np.count_nonzero(rows, axis=0) == 0
    tied = ~unnamed
    tied[fixed] = False
    block, remainder = rows[~single][:, tied], (sides - rows @ point)[~single]
    left, values, right = np.linalg.svd(block, full_matrices=len(block) < block.shape[1])
    rank = np.count_nonzero(values > DEPENDENT)
    for _ in range(2):  # the second pass refines the first
        residual = remainder - block @ point[tied]
        point[tied] += (residual @ left[:, :rank] / values[:rank]) @ right[:rank]
    free = len(right) - rank
    basis = np.zeros((dim, free + np.count_nonzero(unnamed)))
    basis[tied, :free] = right[rank:].T
    basis[unnamed, np.arange(free, basis.shape[1])] = 1
    basis[np.linalg.norm(basis, axis=1) < DEPENDENT / 100] = 0
    return point, basis


def open_cone(rows: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """A direction v with rows @ v ≤ 0 that leaves as many rows as can be, and which it leaves."""
    # In orthonormal coordinates a narrow wedge opens wide enough for HiGHS to see.
    left, values, right = np.linalg.svd(rows, full_matrices=False)
    rank = np.count_nonzero(values > DEPENDENT)
    cone, back = left[:, :rank], right[:rank].T / values[:rank]
    if rank in (0, len(rows)):  # independent rows can all be left at once
        return -back @ cone.sum(axis=0), np.full(len(rows), rank > 0)
    if values[rank - 1] > 1e-3:
        cone, back = rows, np.eye(rows.shape[1])  # no need, and the rows may be sparse
    from scipy import optimize, sparse

    # Maximise the sum of rates t in [0, 1]. In a cone each ends at 0 or at 1.
    count, dim = cone.shape
    found = optimize.linprog(
        np.r_[np.zeros(dim), -np.ones(count)],
        A_ub=sparse.hstack([sparse.csr_array(cone), sparse.eye_array(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * dim + [(0, 1)] * count,
    )
    if found.x is None:
        raise ArithmeticError(f"HiGHS could not analyse the polytope: {found.message}")
    return back @ found.x[:dim], found.x[dim:] > 0.5


@dataclass(frozen=True)
class Interior:
    """The polytope as {point + basis @ v: rows @ v ≤ slack}, where every slack is positive."""

    point: Floats
    basis: Floats
    rows: Floats
    slack: Floats


def find_interior(constraints: Constraints, near: Floats) -> Interior:
    """Find the affine hull, and a point inside the polytope within it.

    A hidden equality is tight at every point, so it is enough to look at the one nearest to `near`:
    it is a row that no direction from there can leave. That question has no scale of its own.
    """
    point = ActiveSetProjector(constraints).project_points(near)
    rows, limits = constraints.inequalities()
    equalities, sides = constraints.equalities()
    slack = limits - rows @ point
    tight = slack <= FLAT * (abs(rows) @ abs(point) + abs(point).max() / 4)
    slack[tight] = 0
    while True:
        origin, basis = solve_equalities(equalities, sides)
        local = rows @ basis if len(equalities) else rows
        varies = np.linalg.norm(local, axis=1) > DEPENDENT
        rows, local, limits = rows[varies], local[varies], limits[varies]
        slack, tight = slack[varies], tight[varies]
        inward, left = open_cone(local[tight])
        hidden = np.flatnonzero(tight)[~left]
        if not len(hidden):
            break
        equalities, sides = np.vstack([equalities, rows[hidden]]), np.r_[sides, limits[hidden]]
        rows[hidden] = 0

    # Variables that the hull fixes take their exact values.
    exact = ~basis.any(axis=1) & (abs(origin - point) <= FLAT * abs(point).max())
    point = np.where(exact, origin, point).clip(constraints.lb, constraints.ub)
    rates = local @ inward
    step = (slack[rates > 0] / rates[rates > 0]).min(initial=2) / 2
    if not np.all(slack - step * rates > 0):
        raise ArithmeticError("the polytope is too ill-conditioned to find a point inside it")
    return Interior(point + basis @ (step * inward), basis, local, slack - step * rates)
