"""Affine hulls: the solutions of equalities, and the equalities that inequalities hide."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bcofast._checks import Floats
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


def open_cone(rows: Floats, equalities: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """A direction v with rows @ v ≤ 0 and equalities @ v = 0 that leaves as many rows as can be.

    Also returns which rows it leaves, each at a rate of 1 or more.
    """
    count, dim = rows.shape
    if not count:
        return np.zeros(dim), np.zeros(0, bool)
    from scipy import optimize, sparse

    # Maximise the sum of rates t in [0, 1]. In a cone each ends at 0 or at 1.
    cone = sparse.hstack([sparse.csr_array(rows), sparse.eye_array(count)])
    found = optimize.linprog(
        np.r_[np.zeros(dim), -np.ones(count)],
        A_ub=cone,  # type: ignore[call-overload, unused-ignore]
        b_ub=np.zeros(count),
        A_eq=np.pad(equalities, ((0, 0), (0, count))),
        b_eq=np.zeros(len(equalities)),
        bounds=[(None, None)] * dim + [(0, 1)] * count,
    )
    if found.x is None:
        raise ArithmeticError(f"HiGHS could not analyse the polytope: {found.message}")
    return found.x[:dim], found.x[dim:] > 0.5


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
    tight = np.flatnonzero(slack <= FLAT * (abs(rows) @ abs(point) + abs(point).max() / 4))
    inward, left = open_cone(rows[tight], equalities)

    hidden = tight[~left]
    equalities, sides = np.vstack([equalities, rows[hidden]]), np.r_[sides, limits[hidden]]
    origin, basis = solve_equalities(equalities, sides)
    point = np.where(basis.any(axis=1), point, origin).clip(constraints.lb, constraints.ub)
    slack[tight] = 0
    if len(equalities):
        rows = rows @ basis
        varies = np.linalg.norm(rows, axis=1) > DEPENDENT
        varies[hidden] = False
        rows, slack = rows[varies], slack[varies]
    inward = inward @ basis
    rates = rows @ inward
    step = (slack[rates > 0] / rates[rates > 0]).min(initial=2) / 2
    if not np.all(slack - step * rates > 0):
        raise ArithmeticError("the polytope is too ill-conditioned to find a point inside it")
    return Interior(point + basis @ (step * inward), basis, rows, slack - step * rates)
