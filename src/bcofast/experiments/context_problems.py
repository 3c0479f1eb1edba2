"""Losses that depend on a context: pseudo-1d ones on the score context @ w, and one on a point."""

from __future__ import annotations

import itertools
import math
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from bcofast.core.checks import Floats, count, frozen, generator, positive, set_data, set_point
from bcofast.experiments._hindsight import fit
from bcofast.experiments._oracles import ScoreOracle, TargetOracle
from bcofast.experiments.point_problems import unit_vectors
from bcofast.experiments.problem import Problem
from bcofast.learners import Learner
from bcofast.pseudo1d import Linear, Pseudo1dLearner
from bcofast.running._loop import Oracle
from bcofast.running.driver import Stage
from bcofast.sets import Box, ConvexSet

if TYPE_CHECKING:
    from bcofast.core.checks import Seed

GENERATED_ROWS = 4096
MAX_GENERATED_DIM = 50_000
#: `run` comes back to Python for each block of contexts, so a short one is repeated to this size.
LEAST_BLOCK_NUMBERS = 2**15
MAX_FEATURES = 1_000


class ContextProblem(Problem):
    """A problem with contexts.

    Attributes
    ----------
    contexts : ndarray
        Round t has row t. After the last row they start again.
    """

    contexts: Floats

    def _with_contexts(self, oracle: Oracle, learner: Learner) -> Stage:
        if not learner.context_size:
            return Stage(oracle)
        if learner.context_size != self.contexts.shape[1]:
            raise ValueError(
                f"the learner has context_size={learner.context_size}, "
                f"but the problem has {self.contexts.shape[1]} features"
            )
        copies = LEAST_BLOCK_NUMBERS // self.contexts.size
        block = np.tile(self.contexts, (copies, 1)) if copies > 1 else self.contexts
        return Stage(oracle, itertools.repeat(block))

    def _repeats(self, rounds: int) -> Floats:
        """How often each row comes up."""
        cycles, rest = divmod(rounds, len(self.contexts))
        return np.array(cycles + (np.arange(len(self.contexts)) < rest), float)


class ScoreProblem(ContextProblem):
    """A pseudo-1d problem. A learner that plays a point plays the weights themselves.

    `problem(t, y)` is the loss of playing the number y in round t.
    """

    _targets: Floats
    _terms: tuple[float, float, float, float]  # as `ScoreOracle` takes them

    def _oracle(self, scores: Floats, takes_weights: bool, wants_gradient: bool) -> ScoreOracle:
        rows, noise = (self.contexts, self._targets), (self.noise, self._noise_seed)
        return ScoreOracle(*rows, self._terms, scores, noise, takes_weights, wants_gradient)

    def _stage(self, learner: Learner, rounds: int) -> Stage:
        self._check(learner)
        if isinstance(learner, Pseudo1dLearner) and type(learner.model) is not Linear:
            raise ValueError(f"this problem is for the linear model, not for {learner.model!r}")
        # Unlike BLAS, einsum gives the same bits with any number of threads.
        scores = np.einsum("ij,j->i", self.contexts, self.best(rounds))
        takes_weights = not isinstance(learner, Pseudo1dLearner)
        oracle = self._oracle(scores, takes_weights, learner.needs_gradient)
        return self._with_contexts(oracle, learner)

    def __call__(self, t: int, y: float) -> float:
        """The loss in round t, with its noise.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        y : float
            The played number.
        """
        return self._oracle(self._targets, False, False).evaluate(count(t, "t", least=0), [y])[0]


class Regression(ScoreProblem):
    """The played number should be near each context's target.

    Parameters
    ----------
    domain : ConvexSet
        The weights' set.
    loss : {"squared", "absolute", "pinball"}
    quantile : float, optional
        For the pinball loss: falling short costs this much a unit, and overshooting 1 less this.
        It is 0.9 by default.
    contexts : array_like, optional
        A row for each round; by default 4,096 random unit vectors. They repeat if need be.
    targets : array_like, optional
        One for each of the user's contexts. The best weights are then found by an interior-point
        method, which a `CustomSet` does not allow.
    weights : array_like, optional
        Without `targets`, those are contexts @ weights. A random point of the set by default.
    noise : float
        The standard deviation of what is added to each round's loss.
    rng : seed or Generator
        Fixes the noise, and whatever is not given.
    """

    def __init__(
        self,
        domain: ConvexSet,
        loss: Literal["squared", "absolute", "pinball"] = "squared",
        *,
        quantile: float | None = None,
        contexts: ArrayLike | None = None,
        targets: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        noise: float = 0,
        rng: Seed = 0,
    ) -> None:
        random = generator(rng)
        super().__init__(domain, noise, random)
        self._terms = _terms(loss, quantile)
        if targets is not None and (contexts is None or weights is not None):
            raise ValueError("targets go with your own contexts, and in place of weights")
        self.contexts = _read_contexts(contexts, domain.dim, random)
        self._weights = None
        if targets is None:
            drawn = domain.sample(1, random)[0] if weights is None else weights
            true = set_point(drawn, "weights")
            if true.shape != (domain.dim,):
                raise ValueError(f"weights must have shape ({domain.dim},), not {true.shape}")
            self._weights = true if domain.contains(true) else None
            targets = np.einsum("ij,j->i", self.contexts, true)
        self._targets = set_data(np.ravel(targets), "targets", ndim=1)
        if len(self._targets) != len(self.contexts):
            raise ValueError(
                f"there are {len(self._targets)} targets for {len(self.contexts)} rows"
            )

        lengths = np.linalg.norm(self.contexts, axis=1)
        misses = abs(self.contexts @ domain.center - self._targets) + domain.outer_radius * lengths
        miss, (bowl, *slopes) = float(misses.max()), self._terms
        self.context_bound = float(lengths.max()) or 1.0
        self.loss_bound = self._with_noise(bowl * miss**2 + max(slopes) * miss)
        self.lipschitz = 2 * bowl * miss + max(slopes) or 1.0
        self.gradient_bound = self.lipschitz * self.context_bound
        self.smoothness = 2 * self.context_bound**2 if bowl else None

    def _find_best(self, rounds: int) -> Floats:
        if self._weights is not None:
            return self._weights
        rows = self.contexts[:rounds], self._targets[:rounds], self._repeats(rounds)[:rounds]
        return self._nearest(fit(self.domain, *rows, *self._terms[:3]))


class LowerBound(ScoreProblem):
    """The construction on which every learner's regret is of order min(√(dT), T^(3/4)).

    There are k = min(d, √T) groups of rounds, which take turns. Group i has the context eᵢ, and
    the loss μσᵢy plus unit noise, where σᵢ is a hidden sign and μ = k/√T. The set is the cube with
    corners ±1/√k on the first k axes.

    Parameters
    ----------
    dim : int
    horizon : int
        The T that it is hardest for.
    rng : seed or Generator
        Fixes the signs and the noise.
    """

    def __init__(self, dim: int, horizon: int, *, rng: Seed = 0) -> None:
        dim, horizon = count(dim, "dim", most=10_000), count(horizon, "horizon")
        groups, random = min(dim, math.isqrt(horizon)), generator(rng)
        corner = (np.arange(dim) < groups) / math.sqrt(groups)
        super().__init__(Box(-corner, corner), 1, random)
        self.lipschitz = self.gradient_bound = groups / math.sqrt(horizon)
        self.contexts, self._terms = frozen(np.eye(groups, dim)), (0, 0, 0, 1)
        self._targets = np.array(self.lipschitz * random.choice([-1.0, 1.0], groups), float)
        self.loss_bound = self._with_noise(self.lipschitz * corner[0])
        self.context_bound, self.smoothness = 1.0, 0.0

    def _find_best(self, rounds: int) -> Floats:
        return self._extreme(-self._targets @ self.contexts)


class ContextualQuadratic(ContextProblem):
    """The loss |x - target|² + level, where the target and the level depend on the context.

    Each feature is normal, in units of its own and with an offset. The target is linear in them,
    and then projected onto the set, so for some contexts it lies on a face. The level is linear in
    them too. Regret is against each round's own target, which no theorem's bound covers.

    Parameters
    ----------
    domain : ConvexSet
    context_size : int
        The number of features.
    spread : float
        The root mean square distance of a target from the centre before it is projected, where the
        largest ball in the set's `rounded` chart has radius 1.
    level : float
        The level's standard deviation, as a multiple of the mean regret of playing the centre.
    noise : float
        The standard deviation of what is added to each round's loss.
    rng : seed or Generator
        Fixes the contexts, the targets, the levels and the noise.

    Attributes
    ----------
    targets : ndarray
        The best point for each row of `contexts`.
    levels : ndarray
        The loss there, without the noise.
    """

    def __init__(
        self,
        domain: ConvexSet,
        context_size: int = 4,
        *,
        spread: float = 0.7,
        level: float = 3,
        noise: float = 0,
        rng: Seed = 0,
    ) -> None:
        random = generator(rng)
        super().__init__(domain, noise, random)
        size = self.context_size = count(context_size, "context_size", most=MAX_FEATURES)
        spread, level = positive(spread, "spread"), positive(level, "level", or_zero=True)
        if not domain.affine_dim or domain.dim > MAX_GENERATED_DIM:
            raise ValueError(f"the set must have from 1 to {MAX_GENERATED_DIM:,} dimensions")
        normals = random.standard_normal((GENERATED_ROWS, size))
        units, offsets = 10 ** random.uniform(-2, 4, size), random.uniform(-10, 10, size)
        self.contexts = frozen(units * (normals + offsets))

        slopes = spread / math.sqrt(size) * unit_vectors(random, size, domain.affine_dim)
        # Unlike BLAS, einsum gives the same bits with any number of threads.
        aims = domain.rounded().backward(np.einsum("ij,jk->ik", normals, slopes))
        self.targets = frozen(self._nearest(aims))
        misses = np.linalg.norm(self.targets - domain.center, axis=1)
        heights = np.einsum("ij,j->i", normals, unit_vectors(random, 1, size)[0])
        self.levels = frozen(level * np.mean(misses**2) * heights)

        reach = float(misses.max()) + domain.outer_radius
        self.loss_bound = self._with_noise(reach**2 + abs(self.levels).max())
        self.lipschitz = self.gradient_bound = 2 * reach
        self.smoothness = 2.0
        self.context_bound = float(np.linalg.norm(self.contexts, axis=1).max())

    def _oracle(self, wants_gradient: bool) -> TargetOracle:
        noise = self.noise, self._noise_seed
        return TargetOracle(self.targets, self.levels, noise, wants_gradient)

    def _stage(self, learner: Learner, rounds: int) -> Stage:
        if isinstance(learner, Pseudo1dLearner):
            raise ValueError(
                f"{type(learner).__name__} plays one number, but {self!r} needs a point"
            )
        self._check(learner)
        return self._with_contexts(self._oracle(learner.needs_gradient), learner)

    def _find_best(self, rounds: int) -> Floats:
        return self._nearest(np.einsum("i,ij->j", self._repeats(rounds) / rounds, self.targets))

    def __call__(self, t: int, x: ArrayLike) -> float:
        """The loss in round t, with its noise.

        Parameters
        ----------
        t : int
            The round, counted from 0.
        x : array_like
        """
        return self._oracle(False).evaluate(count(t, "t", least=0), x)[0]


def _terms(loss: str, quantile: float | None) -> tuple[float, float, float, float]:
    if quantile is not None and (loss != "pinball" or positive(quantile, "quantile") >= 1):
        raise ValueError("a quantile is for the pinball loss, and must be between 0 and 1")
    under = quantile or 0.9
    terms = {"squared": (1, 0, 0, 0), "absolute": (0, 1, 1, 0), "pinball": (0, under, 1 - under, 0)}
    if loss not in terms:
        raise ValueError(f"loss must be one of {list(terms)}, not {loss!r}")
    return terms[loss]


def _read_contexts(contexts: ArrayLike | None, dim: int, random: np.random.Generator) -> Floats:
    if contexts is None:
        if dim > MAX_GENERATED_DIM:
            raise ValueError(f"contexts are generated up to {MAX_GENERATED_DIM:,} dimensions")
        return frozen(unit_vectors(random, GENERATED_ROWS, dim))
    rows = set_data(contexts, "contexts", ndim=2)
    rows = rows.T if dim == 1 == np.ndim(contexts) else rows
    if rows.shape[1] != dim or not len(rows):
        raise ValueError(f"contexts must have shape (rounds, {dim}), not {np.shape(contexts)}")
    return rows
