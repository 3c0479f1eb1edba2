"""Every learner × kind of set × interface, at a small and a large size.

The compiled interfaces race a Numba loop of the same method, and the Python ones a NumPy round.
The two defaults, which are not published methods, race cmaes and Vowpal Wabbit.
"""

import functools
import inspect
import itertools
from functools import partial

import cmaes
import learners
import loops
import numba
import numpy as np
import pytest
from peers import Cbzo, DaqpProjector, numba_kernel_weights, numpy_kernel_weights
from timing import floor, rounds_for

import bcofast as bco
from bcofast import experiments as ex

HORIZON, ROWS, SIZES = 10**7, 4096, (6, 90)
SETS = {"ball": loops.BALL, "box": loops.BOX, "simplex": loops.SIMPLEX, "polytope": loops.POLYTOPE}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@functools.cache
def build_set(name, dim):
    """The set, the same for the peers, and DAQP. A polytope has four rows for each dimension."""
    rows = np.random.default_rng(dim).standard_normal((4 * dim, dim))
    rows, limits = rows / np.linalg.norm(rows, axis=1, keepdims=True), np.full(4 * dim, dim**-0.5)
    domain = {
        "ball": lambda: bco.Ball(np.zeros(dim), 1),
        "box": lambda: bco.Box(-np.ones(dim), 1),
        "simplex": lambda: bco.Simplex(dim),
        "polytope": lambda: bco.Polytope(rows, limits),
    }[name]()
    free, columns = np.full(dim, np.inf), np.ascontiguousarray(rows.T)
    solver = DaqpProjector(rows, limits, np.zeros((0, dim)), np.zeros(0), -free, free)
    return domain, loops.Shape(SETS[name], np.array(domain.center), columns, limits), solver


@numba.njit(nogil=True, fastmath=True)
def drive(learner, asks, contexts, targets, x, gradient, rounds):
    for t in range(rounds):
        row = t % len(contexts)
        for _ in range(asks):
            address = contexts.ctypes.data + np.uintp(row * contexts.strides[0])
            ticket, loss = learner.ask(learner.state, address, x.ctypes.data), 0.0
            if learner.context_size:
                loss = abs(x[0] - targets[row])
            else:
                for i in range(len(x)):
                    loss += (x[i] - targets[i]) ** 2
                for i in range(learner.gradient_size):
                    gradient[i] = 2 * (x[i] - targets[i])
            noise = 0.01 * contexts[row, 0]
            if learner.tell(learner.state, ticket, loss + noise, gradient.ctypes.data):
                return -1
    return 0


class Case:
    """One learner on one set. Each interface and each peer is a function of the rounds."""

    def __init__(self, kind, name, dim):
        self.kind, self.dim, random = kind, dim, np.random.default_rng(0)
        self.domain, self.shape, loops.solver[0] = build_set(name, dim)
        self.goal = self.domain.sample(1, random)[0]
        self.contexts = ex.point_problems.unit_vectors(random, ROWS, dim)
        self.targets, self.noises = self.contexts @ self.goal, (0.01 * self.contexts[:, 0]).tolist()
        if issubclass(kind, bco.Pseudo1dLearner):
            rows = {"contexts": self.contexts, "weights": self.goal}
            self.problem = ex.Regression(self.domain, "absolute", noise=0.01, **rows)
        else:
            self.problem = ex.Quadratic(self.domain, self.goal, noise=0.01)
        self.learner = self.problem.learner(kind, HORIZON, rng=0)
        self.generator = np.random.Generator(np.random.SFC64(0))
        self.loss = self.python_loss()

    def python_loss(self):
        goal, targets, noises = self.goal, self.targets.tolist(), self.noises
        if self.learner.context_size:
            return lambda t, y: abs(y - targets[t % ROWS]) + noises[t % ROWS]
        if self.learner.needs_gradient:
            return lambda t, x: (noises[t % ROWS], x - goal)
        first = float(goal[0])
        return lambda t, x: (x.item(0) - first) ** 2 + noises[t % ROWS]

    def native_run(self, rounds):
        bco.run(self.learner, self.problem, rounds, trace=2)

    def c_struct(self, rounds):
        views, goal = bco.Handle(self.learner).ctypes, self.goal.copy()
        arrays = (
            self.targets if views.context_size else goal,
            np.empty(self.dim),
            np.empty(self.dim),
        )
        assert drive(views, self.learner.asks_per_round, self.contexts, *arrays, rounds) == 0

    def sweep(self, rounds):
        """Two runs side by side, each from a new learner."""
        has_horizon = "horizon" in inspect.signature(self.kind).parameters
        recipe = partial(self.kind, horizon=HORIZON) if has_horizon else self.kind
        assert not ex.sweep(recipe, self.problem, max(1, rounds // 2), 2).failures

    def python_run(self, rounds):
        contexts = itertools.repeat(self.contexts) if self.learner.context_size else None
        bco.run(self.learner, self.loss, rounds, contexts=contexts, trace=2)

    def ask_and_tell(self, rounds):
        learner, loss = self.learner, self.loss
        if learner.context_size:
            for t, context in zip(range(rounds), itertools.cycle(self.contexts)):
                learner.tell(loss(t, learner.ask(context)))
        elif learner.needs_gradient:
            for t in range(rounds):
                value, gradient = loss(t, learner.ask())
                learner.tell(value, gradient=gradient)
        else:
            for t in range(rounds * learner.asks_per_round):
                learner.tell(loss(t // 2, learner.ask()))

    def peer(self, is_compiled):
        """Its name, and a function of the rounds."""
        ours, shape, generator = self.learner, self.shape, self.generator
        if isinstance(ours, bco.OptPBCO):
            ours = self.problem.learner(getattr(bco, ours.choice), HORIZON)
        name, loss = ("Numba loop", self.goal) if is_compiled else ("NumPy round", self.loss)
        if isinstance(ours, bco.BGD | bco.TwoPointBGD):
            if isinstance(ours, bco.BGD):
                ours = self.problem.learner(bco.BGD, HORIZON, reshape=False)
            loop = (
                loops.numba_sphere_descent(shape.kind)
                if is_compiled
                else loops.numpy_sphere_descent
            )
            steps = ours.alpha, ours.delta, ours.eta, ours.asks_per_round == 2
            return name, partial(loop, generator, shape, loss, *steps)
        if isinstance(ours, bco.OGD):
            return name, partial(
                loops.numba_ogd(shape.kind) if is_compiled else loops.numpy_ogd,
                shape,
                loss,
                ours.eta,
            )
        if isinstance(ours, bco.Pseudo1dOGD):
            loop = (
                loops.numba_careful_descent(shape.kind)
                if is_compiled
                else loops.numpy_careful_descent
            )
            rows = self.contexts, self.targets if is_compiled else loss
            return name, partial(loop, generator, shape, *rows, ours.delta, ours.eta)
        if isinstance(ours, bco.BarrierBGD):
            return name, self.barrier_peer(is_compiled)
        if isinstance(ours, bco.KernelizedEXP3):
            loop = numba_kernel_weights if is_compiled else numpy_kernel_weights
            cloud = np.ascontiguousarray(self.domain.sample(1024, rng=0).T)
            return f"{name}, particles", lambda rounds: [
                loop(generator, cloud, self.contexts[:n], self.targets[:n], ours.epsilon, ours.eta)
                for n in np.diff(np.r_[0:rounds:ROWS, rounds])
            ]
        return ("VW --cbzo", self.cbzo()) if ours.context_size else ("cmaes", self.cmaes())

    def barrier_peer(self, is_compiled):
        kind, center, columns, limits = self.shape
        steps = self.learner.delta, self.learner.eta * self.dim / self.learner.delta
        if kind in (loops.BALL, loops.BOX):
            if is_compiled:
                return partial(loops.numba_round_barrier(kind), self.generator, self.goal, *steps)
            return partial(loops.numpy_cube_barrier, self.generator, self.dim, self.loss, *steps)
        if kind == loops.SIMPLEX:  # with its last coordinate eliminated
            columns = np.c_[-np.eye(self.dim - 1), np.ones(self.dim - 1)]
            center, limits = center[1:], np.eye(self.dim)[-1]
        loop = loops.numba_newton_barrier if is_compiled else loops.numpy_newton_barrier
        return partial(
            loop, self.generator, columns, limits, center, self.goal[: len(center)], *steps
        )

    def cmaes(self):
        search, told = cmaes.CMA(self.shape.center, 0.4 * self.domain.inner_radius, seed=0), []

        def play(rounds):
            for t in range(rounds):
                x = loops.numpy_project(self.shape, search.ask())
                told.append((x, self.loss(t, x)))
                if len(told) == search.population_size:
                    search.tell(told)
                    told.clear()

        return play

    def cbzo(self):
        learner, lines = Cbzo(), [Cbzo.encode(context) for context in self.contexts[:256]]
        return lambda rounds: [
            learner.tell(self.loss(t % 256, learner.ask(lines[t % 256]))) for t in range(rounds)
        ]


INTERFACES = {
    "run, native loss": (Case.native_run, True),
    "C struct": (Case.c_struct, True),
    "sweep": (Case.sweep, True),
    "run, Python loss": (Case.python_run, False),
    "ask and tell": (Case.ask_and_tell, False),
}


@pytest.mark.parametrize("interface", INTERFACES)
@pytest.mark.parametrize("dim", SIZES)
@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("kind", learners.KINDS, ids=lambda kind: kind.__name__)
def test_round(race, kind, name, dim, interface):
    case, (method, is_compiled) = Case(kind, name, dim), INTERFACES[interface]
    ours, (peer_name, peer) = partial(method, case), case.peer(is_compiled)
    if not hasattr(case.learner, "eta"):
        case.native_run(1000)  # past a default learner's opening, which bench_defaults.py includes
    seconds = 0.05 if interface == "sweep" else 0.01
    rounds, peer_rounds = rounds_for(ours, seconds), rounds_for(peer, 0.01)
    normals = 0 if case.learner.context_size or case.learner.needs_gradient else dim
    race(
        f"{kind.__name__}, {name}, d={dim}, {interface}",
        lambda: ours(rounds),
        peer_name,
        lambda: peer(peer_rounds),
        rounds,
        peer_per=peer_rounds,
        target=1,
        floor=floor(normals, dim) if is_compiled else None,
        turns=3,
    )
