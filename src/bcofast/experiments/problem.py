"""What every problem offers, and the user's own."""

from __future__ import annotations

import copy
import inspect
import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bcofast.core.checks import Floats, count, generator, positive, set_point
from bcofast.learners import Learner
from bcofast.pseudo1d import Pseudo1dLearner
from bcofast.running._signatures import parameters_of
from bcofast.running.driver import Environment, Stage
from bcofast.sets.base import ConvexSet, checked_domain

if TYPE_CHECKING:
    from bcofast.core.checks import Seed

CONSTANTS = ("loss_bound", "lipschitz", "gradient_bound", "smoothness", "context_bound")
#: A point this many outer radii away projects to the set's extreme point in that direction.
FAR = 1e9


class Problem(Environment):
    """Losses on a set, with their constants and best fixed point. `run` takes one as its loss.

    Attributes
    ----------
    domain : ConvexSet
    noise : float
        The standard deviation of what is added to each round's loss. It is bell-shaped, at most
        2√3 deviations in size, and the same at every point, so regret does not include it.
    loss_bound, lipschitz, gradient_bound, smoothness, context_bound : float or None
        As the learners take them; None where there is none. With contexts, `lipschitz` is in the
        played number, and `gradient_bound` in the weights.
    context_size : int
        What `learner` gives to an `Optimizer`; 0 unless the best point depends on the context.
    """

    loss_bound: float | None = None
    lipschitz: float | None = None
    gradient_bound: float | None = None
    smoothness: float | None = None
    context_bound: float | None = None
    context_size: int = 0

    def __init__(self, domain: ConvexSet, noise: float, random: np.random.Generator) -> None:
        checked_domain(domain).rounded()  # so that every copy of the problem has the same analysis
        self.domain, self.noise = domain, positive(noise, "noise", or_zero=True)
        self._noise_seed = int(random.integers(2**63))
        self._bests: dict[int, Floats] = {}

    def best(self, rounds: int) -> Floats:
        """The fixed point, or weights, with the least total loss over the first `rounds` rounds.

        Parameters
        ----------
        rounds : int
        """
        rounds = max(1, count(rounds, "rounds", least=0))
        if rounds not in self._bests:
            self._bests[rounds] = self._find_best(rounds)
        return self._bests[rounds].copy()

    def learner(
        self, kind: Callable[..., Learner], horizon: int, *, rng: Seed = None, **options: Any
    ) -> Learner:
        """A learner on this problem's set, given whichever of the constants it takes.

        Parameters
        ----------
        kind : type or functools.partial
            A learner's class, or a partial of one, whose options come before the constants.
        horizon : int
        rng : seed or Generator, optional
        **options
            More arguments for the learner. They come before all others.
        """
        known: dict[str, Any] = {name: getattr(self, name) for name in CONSTANTS}
        plain = getattr(kind, "func", kind)
        name, wanted = getattr(plain, "__name__", kind), parameters_of(kind)
        if not (isinstance(plain, type) and issubclass(plain, Pseudo1dLearner)):
            known["lipschitz"] = self.gradient_bound
        known |= {"horizon": horizon, "rng": rng, "context_size": self.context_size or None}
        known |= getattr(kind, "keywords", {})
        given = {key: known[key] for key in wanted if known.get(key) is not None} | options
        for key in wanted.keys() & CONSTANTS - given.keys():
            if wanted[key].default is inspect.Parameter.empty:
                raise ValueError(f"{name} needs a {key}, which {type(self).__name__} does not have")
        return kind(self.domain, **given)

    def reseeded(self, seed: int) -> Self:
        """The same problem with other noise.

        Parameters
        ----------
        seed : int
        """
        other = copy.copy(self)
        words = [self._noise_seed, count(seed, "seed", least=0)]
        other._noise_seed = int(generator(words).integers(2**63))
        return other

    @abstractmethod
    def _find_best(self, rounds: int) -> Floats: ...

    def _check(self, learner: Learner) -> None:
        if learner.context_size and self.context_bound is None:
            raise ValueError(f"{type(learner).__name__} needs contexts, and {self!r} has none")
        ours, theirs = self.domain, learner.domain
        if ours is theirs:
            return
        sizes = [
            np.r_[each.center, each.inner_radius, each.outer_radius] for each in (ours, theirs)
        ]
        if ours.dim != theirs.dim or not np.allclose(
            sizes[0], sizes[1], 1e-9, 1e-9 * ours.outer_radius
        ):
            raise ValueError(f"the learner is on {theirs!r}, but the problem is on {ours!r}")

    def _with_noise(self, bound: float) -> float:
        return float(bound + 2 * math.sqrt(3) * self.noise) or 1.0  # any bound holds for zero

    def _nearest(self, y: Floats) -> Floats:
        # The set's own projector starts from its last answer, which would show in the last bits.
        return self.domain._new_projector().project_points(y)

    def _extreme(self, direction: Floats) -> Floats:
        length = np.linalg.norm(direction) or 1
        return self._nearest(
            self.domain.center + FAR * self.domain.outer_radius * direction / length
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} problem on {self.domain!r}>"


class CustomProblem(Problem):
    """The user's own loss, for `sweep`.

    Parameters
    ----------
    domain : ConvexSet
    loss : callable
        A Python or native loss, as `run` takes it. A Python one that has a parameter named `rng`
        is given a `numpy.random.Generator`, which a sweep's seed fixes.
    best : array_like or callable
        The comparator, or a function that gives it for a number of rounds.
    contexts : array_like, optional
        A row for each round, for pseudo-1d learners and `Optimizer`. Others play without them.
    **constants : float
        Any of loss_bound, lipschitz, gradient_bound, smoothness and context_bound.
    """

    def __init__(
        self,
        domain: ConvexSet,
        loss: Any,
        *,
        best: ArrayLike | Callable[[int], ArrayLike],
        contexts: ArrayLike | None = None,
        **constants: float,
    ) -> None:
        super().__init__(domain, 0, generator(0))
        self._loss, self._best, self._contexts = loss, best, contexts
        for name, value in constants.items():
            if name not in CONSTANTS:
                raise TypeError(f"{name!r} is not one of the constants {CONSTANTS}")
            setattr(self, name, positive(value, name, or_zero=True))
        if contexts is None:
            self.gradient_bound = self.gradient_bound or self.lipschitz
            return
        self.context_size = np.shape(contexts)[1] if np.ndim(contexts) == 2 else 1
        if self.context_bound is None:
            self.context_bound = float(np.linalg.norm(np.atleast_2d(contexts), axis=1).max())

    def _find_best(self, rounds: int) -> Floats:
        best = set_point(self._best(rounds) if callable(self._best) else self._best, "best")
        if not self.domain.contains(best):
            raise ValueError(f"best, {best}, is outside the set")
        return best

    def _stage(self, learner: Learner, rounds: int) -> Stage:
        self._check(learner)
        loss = self._loss
        if "rng" in parameters_of(loss):
            loss = partial(loss, rng=generator(self._noise_seed))
        return Stage(loss, self._contexts if learner.context_size else None, self.best(rounds))
