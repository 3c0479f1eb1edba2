"""Sets built from formulas, each with an independent measure of how far a point lies outside."""

import itertools

import numpy as np
from discovery import subclasses

import bcofast as bco
from bcofast.sets.base import UnsuitableSetError

KINDS = subclasses(bco.ConvexSet, bco.sets)


def birkhoff(n):
    sums = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])
    return {"A_eq": sums, "b_eq": np.ones(2 * n), "lb": 0}


def transport(sources, sinks):
    supply, demand = np.arange(1.0, sources + 1), np.arange(1.0, sinks + 1)
    return {
        "A_ub": np.kron(np.eye(sources), np.ones(sinks)),
        "b_ub": 1.2 * supply / supply.sum(),
        "A_eq": np.kron(np.ones(sources), np.eye(sinks)),
        "b_eq": demand / demand.sum(),
        "lb": 0,
    }


def order(dim):
    """0 <= x[0] <= x[1] <= ... <= 1"""
    return {"A_ub": -np.diff(np.eye(dim), axis=0), "b_ub": np.zeros(dim - 1), "lb": 0, "ub": 1}


def cross(dim):
    signs = np.array(list(itertools.product([-1.0, 1.0], repeat=dim)))
    return {"A_ub": signs, "b_ub": np.ones(len(signs))}


def random_rows(dim, rows, seed=0):
    random = np.random.default_rng(seed)
    A = random.standard_normal((rows, dim))
    return {"A_ub": A, "b_ub": np.linalg.norm(A, axis=1) * random.uniform(0.5, 1.5, rows)}


def klee_minty(dim):
    i, j = np.indices((dim, dim))
    return {
        "A_ub": np.tril(2.0 ** (i - j + 1), -1) + np.eye(dim),
        "b_ub": 5.0 ** (1 + j[0]),
        "lb": 0,
    }


def budget(dim):
    return {"A_ub": np.ones((1, dim)), "b_ub": [dim / 8], "lb": 0, "ub": 1}


def flow(nodes):
    """Circulations on a ring with chords: many equalities, one of them redundant."""
    ring = np.arange(nodes)
    tails, heads = np.r_[ring, ring[::2]], np.r_[ring + 1, ring[::2] + 3] % nodes
    balance = (ring[:, None] == tails).astype(float) - (ring[:, None] == heads)
    return {"A_eq": balance, "b_eq": np.zeros(nodes), "lb": 0, "ub": 1.0 + np.arange(len(tails))}


def standard_form(A_ub=None, b_ub=None, A_eq=None, b_eq=None, lb=-np.inf, ub=np.inf):
    """All six arrays, at full size."""
    dim = np.shape(A_eq if A_ub is None else A_ub)[1]
    A_ub, b_ub = (np.zeros((0, dim)), []) if A_ub is None else (A_ub, b_ub)
    A_eq, b_eq = (np.zeros((0, dim)), []) if A_eq is None else (A_eq, b_eq)
    arrays = A_ub, b_ub, A_eq, b_eq, np.full(dim, lb, float), np.full(dim, ub, float)
    return tuple(np.asarray(array, float) for array in arrays)


def violation(rows, x):
    """The farthest that any row of x lies outside any one constraint."""
    A, b, E, e, lb, ub = standard_form(**rows)
    x = np.atleast_2d(x)
    excess = [(x @ A.T - b) / lengths(A), abs(x @ E.T - e) / lengths(E), lb - x, x - ub]
    return np.hstack(excess).max()


def lengths(matrix):
    return np.linalg.norm(matrix, axis=1).clip(1e-300)


def ball(center, radius):
    def outside(x):
        return np.linalg.norm(np.atleast_2d(x) - center, axis=1).max() - radius

    return lambda: bco.Ball(center, radius), outside


def box(lb, ub):
    return lambda: bco.Box(lb, ub), lambda x: max((lb - x).max(), (x - ub).max())


def simplex(dim, total):
    rows = {"A_eq": np.ones((1, dim)), "b_eq": [total], "lb": 0}
    return lambda: bco.Simplex(dim, total), lambda x: violation(rows, x)


def polytope(**rows):
    return lambda: bco.Polytope(**rows), lambda x: violation(rows, x)


DISC_CENTER, DISC_BASIS = np.array([1.0, -2, 3]), np.array([[1.0, 0], [0, 0.6], [0, 0.8]])


def onto_disc(y):
    z = (y - DISC_CENTER) @ DISC_BASIS
    return DISC_CENTER + DISC_BASIS @ z / max(1, np.linalg.norm(z) / 2)


def onto_cube(y):
    return y.clip(2, 4)


def custom(project, *geometry):
    def outside(x):
        return max(np.linalg.norm(row - project(row)) for row in np.atleast_2d(x))

    return lambda: bco.CustomSet(project, *geometry), outside


#: name: ((build, outside), affine dimension)
SETS = {
    "ball": (ball(np.array([3.0, -1, 0.5]), 2), 3),
    "ball-point": (ball(np.array([3.0, -1]), 0), 0),
    "interval": (box(np.array([0.1]), np.array([0.7])), 1),
    "box": (box(np.array([1.0, 0, -7, 100, 0.001]), np.array([64.0, 1, -3, 101, 0.002])), 5),
    "box-flat": (box(np.array([0.0, 2, -1]), np.array([10.0, 2, 1])), 2),
    "box-point": (box(np.array([1.0, 2]), np.array([1.0, 2])), 0),
    "simplex": (simplex(5, 3.0), 4),
    "simplex-segment": (simplex(2, 1.0), 1),
    "simplex-point": (simplex(1, 2.0), 0),
    "triangle": (polytope(A_ub=[[1, 2]], b_ub=[25], lb=[5, 7]), 2),
    "birkhoff": (polytope(**birkhoff(3)), 4),
    "transport": (polytope(**transport(3, 4)), 8),
    "cross": (polytope(**cross(4)), 4),
    "random": (polytope(**random_rows(19, 120)), 19),
    "hidden-flat": (polytope(A_ub=[[1, 1, 0]], b_ub=[0], lb=0, ub=[np.inf, np.inf, 1]), 1),
    "polytope-box": (polytope(A_ub=[[2, 0], [0, 1]], b_ub=[4, 50], lb=1), 2),
    "polytope-point": (polytope(A_eq=[[1, 1], [1, -1]], b_eq=[3, 1]), 0),
    "custom": (custom(onto_cube, [3, 3], 1, 2**0.5), 2),
    "custom-flat": (custom(onto_disc, DISC_CENTER, 2, 2, DISC_BASIS), 2),
}


def build(name):
    return SETS[name][0][0]()


def outside(name, x):
    return SETS[name][0][1](np.asarray(x))


def of_kind(kind):
    return [name for name in SETS if type(build(name)) is kind]


def is_in_file(name):
    """Whether `save` writes the whole set. Otherwise `load` needs it back."""
    return type(build(name))._to_tree is not bco.ConvexSet._to_tree


def has_barrier(name):
    try:
        build(name)._new_barrier()
    except UnsuitableSetError:
        return False
    return True
