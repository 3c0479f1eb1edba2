"""`Optimizer` as a method for ``scipy.optimize.minimize``."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bcofast.core.checks import Floats, count, is_masked, real_array, set_point
from bcofast.learners import Optimizer
from bcofast.sets import Box, ConvexSet, Polytope

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

    from bcofast.core.checks import Seed

EVALUATIONS_PER_VARIABLE = 200  # as for Nelder-Mead
SPENT, NOTHING_MEASURED, STOPPED = 0, 1, 99  # the last is SciPy's own number
MESSAGES = {
    SPENT: "The evaluations are spent.",
    NOTHING_MEASURED: "Every loss was NaN or +inf.",
    STOPPED: "`callback` raised `StopIteration`.",
}
CALLER = 3  # the stack level of the call to minimize


def scipy_method(
    fun: Callable[..., Any],
    x0: ArrayLike,
    args: tuple[Any, ...] = (),
    *,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., object] | None = None,
    maxfev: int | None = None,
    maxiter: int | None = None,
    rng: Seed = None,
    disp: bool = False,
    tol: float | None = None,
    jac: object = None,
    hess: object = None,
    hessp: object = None,
    **unknown: object,
) -> OptimizeResult:
    """Minimise a noisy function: ``scipy.optimize.minimize(fun, x0, method=scipy_method, ...)``.

    Parameters
    ----------
    fun, x0, args
        As for ``minimize``. A start outside the set is moved to the nearest point inside.
    bounds : Bounds or list of (low, high), optional
    constraints : LinearConstraint or a list of them, optional
        With the bounds, they must enclose a bounded set. `fun` is called only inside it.
    callback : callable, optional
        ``callback(xk)`` or ``callback(intermediate_result)`` gets each round's point, and the
        second also its loss. Raising StopIteration ends the run there.
    maxfev : int, optional
        The calls to `fun`; by default 200 for each variable. The last one measures the answer.
    maxiter : int, optional
        The rounds, which are one fewer.
    rng : seed or Generator, optional
    disp : bool
        Whether to print the result.
    tol, jac, hess, hessp
        Not used: there is no test of convergence, and no use for derivatives.
    **unknown
        Other options are ignored, with a warning.

    Returns
    -------
    OptimizeResult
        `x` is the recommendation, and `fun` a fresh measurement there. If that fails, or the
        callback stops the run, they are the latest point that gave a loss, and its loss.
    """
    from scipy.optimize import OptimizeWarning

    for name, given in (("jac", jac), ("hess", hess), ("hessp", hessp)):
        if given is not None:
            warnings.warn(f"scipy_method does not use derivatives ({name})", RuntimeWarning, CALLER)
    if unknown:
        warnings.warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning, CALLER)
    start = set_point(x0, "x0")
    rounds, report = _rounds(maxfev, maxiter, len(start)), _reporter(callback)
    lb, ub = _limits(bounds, len(start))
    domain = _domain(lb, ub, constraints)
    learner = Optimizer(domain, x0=domain.project(start), rng=rng)
    if (start < lb).any() or (start > ub).any():
        warnings.warn("x0 is not within the bounds, so it was moved", OptimizeWarning, CALLER)

    status, answer = SPENT, None
    for t in range(rounds + 1):
        x = learner.ask() if t < rounds else learner.recommend()
        loss = _one_number(fun(x.copy(), *args))
        if loss < math.inf:
            answer = x, loss
        if t < rounds:
            learner.tell(loss)
            try:
                report(x, loss, t + 1)
            except StopIteration:
                status = STOPPED
                break
    if answer is None and status == SPENT:
        status = NOTHING_MEASURED
    x, loss = answer or (x, loss)
    result = _result(x, loss, learner.rounds, t + 1)
    result.update(success=status == SPENT, status=status, message=MESSAGES[status])
    if disp:
        print(result)
    return result


def _rounds(maxfev: int | None, maxiter: int | None, dim: int) -> int:
    limits = [] if maxfev is None else [count(maxfev, "maxfev") - 1]
    if maxiter is not None:
        limits.append(count(maxiter, "maxiter", least=0))
    return min(limits, default=EVALUATIONS_PER_VARIABLE * dim - 1)


def _reporter(callback: Callable[..., object] | None) -> Callable[[Floats, float, int], object]:
    """SciPy tells a callback's two forms apart by the name of its parameter."""
    if callback is None:
        return lambda x, loss, done: None
    if set(inspect.signature(callback).parameters) != {"intermediate_result"}:
        return lambda x, loss, done: callback(x.copy())
    return lambda x, loss, done: callback(intermediate_result=_result(x, loss, done, done))


def _result(x: Floats, loss: float, rounds: int, calls: int) -> OptimizeResult:
    from scipy.optimize import OptimizeResult

    result = OptimizeResult()
    result.update(x=x.copy(), fun=loss, nit=rounds, nfev=calls)
    return result


def _limits(bounds: Any, dim: int) -> tuple[Floats, Floats]:
    from scipy.optimize import Bounds

    ends: tuple[Any, Any] = (-math.inf, math.inf)
    try:
        if isinstance(bounds, Bounds):
            ends = bounds.lb, bounds.ub
        elif bounds is not None:
            pairs = [(low, high) for low, high in bounds]
            ends = (
                [-math.inf if low is None else _one_number(low) for low, _ in pairs],
                [math.inf if high is None else _one_number(high) for _, high in pairs],
            )
        lb, ub = (np.broadcast_to(real_array(end, "bounds"), dim) for end in ends)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"bounds must give a (low, high) pair for each of x0's {dim} variables"
        ) from error
    return lb, ub


def _domain(lb: Floats, ub: Floats, constraints: Any) -> ConvexSet:
    from scipy.optimize import LinearConstraint, NonlinearConstraint

    if isinstance(constraints, LinearConstraint | NonlinearConstraint | dict):
        constraints = [constraints]
    rows = [] if constraints is None else list(constraints)
    for each in rows:
        if not isinstance(each, LinearConstraint):
            raise TypeError(
                f"scipy_method takes only LinearConstraint(A, lb, ub), not a {type(each).__name__}"
                "; for another convex set, use bcofast.minimize with a CustomSet"
            )
    if rows:
        return Polytope(lb=lb, ub=ub, constraints=rows)
    is_open = (lb == -math.inf) | (ub == math.inf)
    if is_open.any():
        raise ValueError(f"the set is unbounded along x[{is_open.argmax()}]; give finite bounds")
    return Box(lb, ub)


def _one_number(value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biufO" or value is None:
        raise ValueError(f"fun must return one real number, not {value!r}")
    return math.nan if is_masked(value) else float(array.item())
