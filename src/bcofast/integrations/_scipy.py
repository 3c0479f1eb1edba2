"""`Optimizer` as a method for ``scipy.optimize.minimize``."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bcofast.core.checks import Floats, count, generator, is_masked, real_array, set_point
from bcofast.integrations._nonlinear import Inequalities
from bcofast.learners import Learner, Optimizer
from bcofast.running._signatures import signature_of
from bcofast.sets import Box, Polytope

if TYPE_CHECKING:
    from scipy.optimize import LinearConstraint, OptimizeResult

    from bcofast.core.checks import Seed

EVALUATIONS_PER_VARIABLE = 200  # as for Nelder-Mead
SPENT, NOTHING_MEASURED, INFEASIBLE, STOPPED = 0, 1, 2, 99  # the last is SciPy's own number
MESSAGES = {
    SPENT: "The evaluations are spent.",
    NOTHING_MEASURED: "Every loss was NaN or +inf.",
    INFEASIBLE: "No point was found that keeps the constraints, so `fun` was not called.",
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
        They may be infinite.
    constraints : LinearConstraint, NonlinearConstraint, dict or a list of them, optional
        Only a `LinearConstraint` may be an equality. `fun` is called only at points that keep the
        bounds and all constraints. So nonlinear ones are evaluated first, and more often.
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
        `maxcv` is the largest violation of a constraint at `x`. If no feasible point was found,
        `success` is false, `fun` is NaN, and `x` has the least violation that was seen.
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
    linear, others = _sorted_constraints(constraints)
    domain = Polytope(lb=lb, ub=ub, constraints=linear) if linear else Box(lb, ub)
    random = generator(rng)
    nonlinear = Inequalities(others, domain, np.clip(domain.project(start), lb, ub))
    if (start < lb).any() or (start > ub).any():
        warnings.warn("x0 is not within the bounds, so it was moved", OptimizeWarning, CALLER)

    violation = nonlinear.enter(max(rounds, EVALUATIONS_PER_VARIABLE * len(start)), random)
    if violation:
        result, status = _result(nonlinear.inside, math.nan, 0, 0), INFEASIBLE
    else:
        learner = Optimizer(domain, x0=nonlinear.inside, limits=nonlinear.limits, rng=random)
        result, status = _search(
            learner, lambda x: _one_number(fun(x.copy(), *args)), nonlinear, rounds, report
        )
    maxcv = max([violation, *(-np.min(each.residual(result.x), initial=0) for each in linear)])
    result.update(
        success=status == SPENT, status=status, message=MESSAGES[status], maxcv=float(maxcv)
    )
    if disp:
        print(result)
    return result


def _search(
    learner: Optimizer,
    fun: Callable[[Floats], float],
    nonlinear: Inequalities,
    rounds: int,
    report: Callable[[Floats, float, int], object],
) -> tuple[OptimizeResult, int]:
    """The result and its status, from a feasible start."""
    status, answer = SPENT, None
    for t in range(rounds + 1):
        # The base class's recommendation does not warn of limits, which are checked here.
        asked = learner.ask() if t < rounds else Learner.recommend(learner)
        x = nonlinear.backtrack(asked) if learner.measured_size else asked
        loss = fun(x)
        if loss < math.inf:
            answer = x, loss
        if t < rounds:
            # If a constraint is noisy, the value that let the point pass is biased.
            measured = nonlinear.measure(x) if learner.measured_size else None
            learner.tell(loss, measured=measured, played=None if x is asked else x)
            try:
                report(x, loss, t + 1)
            except StopIteration:
                status = STOPPED
                break
    if answer is None and status == SPENT:
        status = NOTHING_MEASURED
    x, loss = answer or (x, loss)
    return _result(x, loss, learner.rounds, t + 1), status


def _rounds(maxfev: int | None, maxiter: int | None, dim: int) -> int:
    limits = [] if maxfev is None else [count(maxfev, "maxfev") - 1]
    if maxiter is not None:
        limits.append(count(maxiter, "maxiter", least=0))
    return min(limits, default=EVALUATIONS_PER_VARIABLE * dim - 1)


def _reporter(callback: Callable[..., object] | None) -> Callable[[Floats, float, int], object]:
    """SciPy tells a callback's two forms apart by the name of its parameter."""
    if callback is None:
        return lambda x, loss, done: None
    if not callable(callback):
        raise TypeError(f"callback must be a function, not {type(callback).__name__}")
    signature = signature_of(callback)
    if signature is None or set(signature.parameters) != {"intermediate_result"}:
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


def _sorted_constraints(given: Any) -> tuple[list[LinearConstraint], list[tuple[int, Any]]]:
    """The linear ones, and the others with their places in the list."""
    from scipy.optimize import LinearConstraint

    if given is None:
        given = []
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, dict) else [given]
    linear = [each for each in listed if isinstance(each, LinearConstraint)]
    return linear, [pair for pair in enumerate(listed) if not isinstance(pair[1], LinearConstraint)]


def _one_number(value: Any) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biufO" or value is None:
        raise ValueError(f"fun must return one real number, not {value!r}")
    return math.nan if is_masked(value) else float(array.item())
