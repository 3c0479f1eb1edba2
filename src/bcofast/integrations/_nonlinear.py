"""SciPy's nonlinear constraints, as measured limits that are checked before each call."""

import math
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np

from bcofast.core.checks import Floats, real_array
from bcofast.learners import Optimizer
from bcofast.sets import ConvexSet

#: The shares of a step that are tried in turn, until one keeps the constraints.
SHARES = 0.95, 0.8, *(0.5 * 0.3**k for k in range(12))


class Inequality:
    """lb ≤ fun(x) ≤ ub, as an upper limit for each finite side of each value."""

    def __init__(self, given: Any, name: str, start: Floats) -> None:
        self.name = name
        self.fun, self.args, *sides = _parts(given, name)
        self.size = len(self._call(start))
        try:
            lb, ub = (np.broadcast_to(real_array(side, name), self.size) for side in sides)
        except ValueError:
            raise ValueError(
                f"{name} gives {self.size} values, so lb and ub must each be one number or as many"
            ) from None
        if not (lb <= ub).all() or (lb == math.inf).any() or (ub == -math.inf).any():
            raise ValueError(f"{name} cannot be met: lb is {lb} and ub is {ub}")
        if (lb == ub).any():
            raise _equality_error(name)
        # The values are not shifted, so that a positive one is modelled by its logarithm.
        limits = np.r_[ub, -lb]
        self.is_finite = limits < math.inf
        self.limits: Floats = limits[self.is_finite]

    def _call(self, x: Floats) -> Floats:
        answer = self.fun(x.copy(), *self.args)
        if answer is None:
            raise ValueError(f"{self.name} must return real numbers, not None")
        return real_array(answer, f"the value of {self.name}").ravel()

    def measure(self, x: Floats) -> Floats:
        values = self._call(x)
        if len(values) != self.size:
            raise ValueError(f"{self.name} gave {self.size} values at first, and now {len(values)}")
        measured = np.r_[values, -values][self.is_finite]
        return np.where(np.isnan(measured), math.inf, measured)


class Inequalities:
    """All of a problem's. `inside` is the latest point that kept them, or the least violation."""

    def __init__(self, given: Iterable[tuple[int, Any]], domain: ConvexSet, start: Floats) -> None:
        self.parts = [Inequality(each, f"constraints[{i}]", start) for i, each in given]
        self.limits: Floats = np.concatenate([[], *(part.limits for part in self.parts)])
        self.domain, self.inside = domain, start

    def measure(self, x: Floats) -> Floats:
        return np.concatenate([[], *(part.measure(x) for part in self.parts)])

    def violation(self, measured: Floats) -> float:
        return float(np.max(measured - self.limits, initial=0))

    def enter(self, rounds: int, random: np.random.Generator) -> float:
        """Search for a point that keeps them. Returns the violation that is left."""
        least = self.violation(self.measure(self.inside))
        if not least:
            return 0.0
        learner = Optimizer(self.domain, x0=self.inside, limits=self.limits, rng=random)
        for _ in range(rounds):
            x = learner.ask()
            measured = self.measure(x)
            if (violation := self.violation(measured)) < least:
                least, self.inside = violation, x
            if not least:
                break
            learner.tell(0, measured=measured)
        return least

    def backtrack(self, x: Floats) -> Floats:
        """`x` if it keeps them, or else a point that does, on the way back to `inside`."""
        step = x - self.inside
        shorter = (np.clip(self.inside + share * step, *self.domain._bounds) for share in SHARES)
        for point in chain([x], shorter):
            if not self.violation(self.measure(point)):
                self.inside = point
                break
        return self.inside


def _parts(given: Any, name: str) -> tuple[Callable[..., Any], tuple[Any, ...], Any, Any]:
    """The function, its further arguments, lb and ub."""
    from scipy.optimize import NonlinearConstraint

    parts: tuple[Any, tuple[Any, ...], Any, Any]
    if isinstance(given, NonlinearConstraint):
        parts = given.fun, (), given.lb, given.ub
    elif isinstance(given, dict):
        kind = str(given.get("type")).lower()
        if kind == "eq":
            raise _equality_error(name)
        if kind != "ineq":
            raise ValueError(f"the 'type' of {name} must be 'ineq', not {given.get('type')!r}")
        parts = given.get("fun"), tuple(given.get("args", ())), 0, math.inf
    else:
        raise TypeError(
            f"{name} must be a LinearConstraint, a NonlinearConstraint or a dict, "
            f"not {type(given).__name__}"
        )
    if not callable(parts[0]):
        raise TypeError(f"the 'fun' of {name} must be a function, not {type(parts[0]).__name__}")
    return parts


def _equality_error(name: str) -> ValueError:
    return ValueError(
        f"{name} is an equality, which scipy_method takes only as LinearConstraint(A, b, b); "
        "if it is not linear, use it to eliminate a variable"
    )
