"""Losses on a point, whose parameters may drift or switch between two settings.

All the settings lie on one segment, so the best fixed point has a closed form.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bcofast.core.checks import Floats, count, frozen, generator, set_data
from bcofast.experiments._oracles import PointOracle
from bcofast.experiments.problem import Problem
from bcofast.learners import Learner
from bcofast.running.driver import Stage
from bcofast.sets import ConvexSet

if TYPE_CHECKING:
    from bcofast.core.checks import Seed

#: A drift goes in this many steps, or in one a round if it is shorter.
DRIFT_STEPS = 1024
MAX_PERIOD = 10**15


class PointProblem(Problem):
    """A problem without contexts. `problem(t, x)` is the loss in round t."""

    _shape: ClassVar[str]
    _ends: Floats

    def _set_up(
        self, domain: ConvexSet, noise: float, drift: int | None, switch: int | None, rng: Seed
    ) -> np.random.Generator:
        random = generator(rng)
        super().__init__(domain, noise, random)
        self._steps = self._period = 0
        if drift is not None and switch is not None:
            raise ValueError("give drift or switch, not both")
        if drift is not None:
            self._period = count(drift, "drift", most=MAX_PERIOD)
            self._steps = min(self._period, DRIFT_STEPS)
        if switch is not None:
            self._period, self._steps = count(switch, "switch", most=MAX_PERIOD), 1
        return random

    def _read_ends(self, given: ArrayLike | None, name: str, drawn: Floats) -> Floats:
        rows, dim = 2 if self._steps else 1, self.domain.dim
        ends = drawn[:rows] if given is None else set_data(given, name, ndim=2)
        if ends.shape != (rows, dim):
            wanted = f"(2, {dim}), a row for each end of its path" if self._steps else f"({dim},)"
            raise ValueError(f"{name} must have shape {wanted}, not {ends.shape}")
        return frozen(ends[[0, -1]])

    def _settings(self, rounds: int) -> tuple[Floats, Floats]:
        """The parameters at each step from one end to the other, and its share of the rounds."""
        n, period = self._steps, self._period
        if not n:
            return self._ends[:1], np.ones(1)
        firsts = -(-np.arange(2 * n + 1) * period // n)
        cycles, rest = divmod(rounds, 2 * period)
        lengths = cycles * np.diff(firsts) + np.diff(firsts.clip(0, rest))
        shares = np.bincount(n - abs(np.arange(2 * n) - n), lengths / rounds)
        return np.linspace(self._ends[0], self._ends[1], n + 1), shares.astype(float)

    def _find_best(self, rounds: int) -> Floats:
        return self._minimise(*self._settings(rounds))

    @abstractmethod
    def _minimise(self, settings: Floats, shares: Floats) -> Floats: ...

    def _oracle(self, best: Floats, wants_gradient: bool) -> PointOracle:
        noise, path = (self.noise, self._noise_seed), (self._ends, self._steps, self._period)
        return PointOracle(self._shape, *path, best, noise, wants_gradient)

    def _stage(self, learner: Learner, rounds: int) -> Stage:
        self._check(learner)
        return Stage(self._oracle(self.best(rounds), learner.needs_gradient))

    def __call__(self, t: int, x: ArrayLike) -> float:
        """The loss in round t, with its noise.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        x : array_like
        """
        return self._oracle(self.domain.center, False).evaluate(count(t, "t", least=0), x)[0]

    def gradient(self, t: int, x: ArrayLike) -> Floats:
        """The gradient of the loss in round t.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        x : array_like
        """
        return self._oracle(self.domain.center, True).evaluate(count(t, "t", least=0), x)[1]


class Linear(PointProblem):
    """f(x) = slope @ x.

    Parameters
    ----------
    domain : ConvexSet
    slope : array_like, optional
        A random unit vector by default. With `drift` or `switch` it is two rows.
    noise, drift, switch, rng
        As for `Quadratic`.
    """

    _shape = "linear"

    def __init__(
        self,
        domain: ConvexSet,
        slope: ArrayLike | None = None,
        *,
        noise: float = 0,
        drift: int | None = None,
        switch: int | None = None,
        rng: Seed = 0,
    ) -> None:
        random = self._set_up(domain, noise, drift, switch, rng)
        self._ends = self._read_ends(slope, "slope", unit_vectors(random, 2, domain.dim))
        steepest = float(np.linalg.norm(self._ends, axis=1).max())
        self.lipschitz = self.gradient_bound = steepest or 1.0
        level, self.smoothness = abs(self._ends @ domain.center).max(), 0.0
        self.loss_bound = self._with_noise(level + steepest * domain.outer_radius)

    def _minimise(self, settings: Floats, shares: Floats) -> Floats:
        return self._extreme(-shares @ settings)


class TargetProblem(PointProblem):
    def __init__(
        self,
        domain: ConvexSet,
        target: ArrayLike | None = None,
        *,
        noise: float = 0,
        drift: int | None = None,
        switch: int | None = None,
        rng: Seed = 0,
    ) -> None:
        random = self._set_up(domain, noise, drift, switch, rng)
        self._ends = self._read_ends(target, "target", domain.sample(2, random))
        offset = float(np.linalg.norm(self._ends - domain.center, axis=1).max())
        self._set_constants(domain.outer_radius + offset)

    @abstractmethod
    def _set_constants(self, farthest: float) -> None: ...


class Quadratic(TargetProblem):
    """f(x) = |x - target|².

    Parameters
    ----------
    domain : ConvexSet
    target : array_like, optional
        A random point of the set by default. It may lie outside. With `drift` or `switch` it is
        two rows.
    noise : float
        The standard deviation of what is added to each round's loss.
    drift : int, optional
        The target moves from its first row to its second in this many rounds, then back, and so on.
    switch : int, optional
        The target jumps between its rows after each run of this many rounds.
    rng : seed or Generator
        Fixes the noise, and whatever is not given.
    """

    _shape = "quadratic"

    def _set_constants(self, farthest: float) -> None:
        self.loss_bound, self.smoothness = self._with_noise(farthest**2), 2.0
        self.lipschitz = self.gradient_bound = 2 * farthest or 1.0

    def _minimise(self, settings: Floats, shares: Floats) -> Floats:
        return self._nearest(shares @ settings)


class Absolute(TargetProblem):
    """f(x) = |x - target|, the Euclidean distance.

    Parameters
    ----------
    domain, target, noise, drift, switch, rng
        As for `Quadratic`, but a target that moves must stay in the set.
    """

    _shape = "absolute"

    def _set_constants(self, farthest: float) -> None:
        if self._steps and not np.all(self.domain.contains(self._ends)):
            raise ValueError("a target that moves must be in the set at both ends")
        self.loss_bound, self.lipschitz, self.gradient_bound = self._with_noise(farthest), 1.0, 1.0

    def _minimise(self, settings: Floats, shares: Floats) -> Floats:
        return self._nearest(settings[np.searchsorted(np.cumsum(shares), 0.5)])


class NonLipschitz(PointProblem):
    """f(x) = (√p - √s)², where p runs from 0 to 1 across the set along a random direction.

    It is convex and bounded, and its slope is infinite where p is 0. s is 0.1, and drifts or
    switches to 0.7.

    Parameters
    ----------
    domain, noise, drift, switch, rng
        As for `Quadratic`.
    """

    _shape = "root"

    def __init__(
        self,
        domain: ConvexSet,
        *,
        noise: float = 0,
        drift: int | None = None,
        switch: int | None = None,
        rng: Seed = 0,
    ) -> None:
        (axis,) = unit_vectors(self._set_up(domain, noise, drift, switch, rng), 1, domain.dim)
        self._least, self._most = self._extreme(-axis), self._extreme(axis)
        axis /= axis @ (self._most - self._least) or 1
        shares = (0.1, 0.7 if self._steps else 0.1)
        self._ends = np.array([[*axis, axis @ self._least, share] for share in shares])
        self.loss_bound = self._with_noise(max((1 - math.sqrt(shares[0])) ** 2, shares[1]))

    def _minimise(self, settings: Floats, shares: Floats) -> Floats:
        share = float(shares @ np.sqrt(settings[:, -1])) ** 2
        return self._least + share * (self._most - self._least)


def unit_vectors(random: np.random.Generator, n: int, dim: int) -> Floats:
    vectors = random.standard_normal((n, dim))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
