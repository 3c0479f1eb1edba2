"""The theorems' schedules and regret bounds, as plain functions.

Throughout, ball(r) ⊆ K ⊆ ball(R) about the set's centre, d is its affine dimension, T is the
horizon, losses are convex with |f| ≤ c, and L is their Lipschitz constant. docs/theory.md has the
derivations.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from bcofast._checks import count, positive

#: The schedules' α grows without limit as the horizon shrinks, so it is capped here.
MAX_ALPHA = 0.5


@dataclass(frozen=True)
class BGDSchedule:
    """BGD's shrinkage α, probe radius δ and step size η, and the expected regret they ensure."""

    alpha: float
    delta: float
    eta: float
    regret_bound: float


def bgd_schedule(
    *,
    dim: int,
    inner_radius: float,
    outer_radius: float,
    horizon: int,
    loss_bound: float,
    lipschitz: float | None = None,
    alpha: float | None = None,
    delta: float | None = None,
    eta: float | None = None,
) -> BGDSchedule:
    """Choose whichever of α, δ and η are not given, and bound the regret.

    The choice follows the T^(5/6) theorem, or the T^(3/4) one if `lipschitz` is given. Where the
    theorem's own values are used the bound is the theorem's. Otherwise it is the three-term bound
    for the values in use. It never exceeds the trivial 2cT.

    Raises
    ------
    ValueError
        Unless δ/r ≤ α ≤ 1, which is what keeps every played point in the set.
    """
    T, c = count(horizon, "horizon"), positive(loss_bound, "loss_bound")
    L = None if lipschitz is None else positive(lipschitz, "lipschitz", or_zero=True)
    if alpha is not None and positive(alpha, "alpha") > 1:
        raise ValueError(f"alpha must be at most 1, not {alpha}")
    delta = None if delta is None else positive(delta, "delta")
    eta = None if eta is None else positive(eta, "eta")
    d, r, R = count(dim, "dim", least=0), inner_radius, outer_radius
    if d == 0:
        return BGDSchedule(0.0, 0.0, 0.0, 0.0)
    if positive(r, "inner_radius") > positive(R, "outer_radius"):
        raise ValueError(f"inner_radius {r} exceeds outer_radius {R}")

    if L is None:
        best_alpha = math.cbrt(3 * R * d / (2 * r * math.sqrt(T)))
        best_delta = r * math.cbrt((R / r * d) ** 2 / (12 * T))
        bound = 3 * c * T ** (5 / 6) * math.cbrt(12 * d * R / r)
    else:
        best_alpha = T**-0.25 * math.sqrt(R / r * d * c / (3 * (L * r + c)))
        best_delta = best_alpha * r
        bound = 2 * T**0.75 * math.sqrt(3 * R * d * c * (L + c / r))
    is_theorem = alpha is None and delta is None and eta is None and best_alpha <= MAX_ALPHA

    if alpha is None:
        alpha = min(best_alpha, MAX_ALPHA)
        if delta is not None:
            needed = min(delta / r, 1.0)
            alpha = max(alpha, needed) if L is None else needed
    if delta is None:
        delta = min(best_delta, alpha * r)
    elif delta > alpha * r * (1 + 1e-12):
        raise ValueError(
            f"delta={delta} would probe outside the set: it must be at most "
            f"alpha * inner_radius = {alpha} * {r}"
        )
    delta = min(delta, alpha * r)
    if eta is None:
        eta = R / (c * math.sqrt(T))

    if not is_theorem:
        descent = d / (2 * delta) * (R * R / eta + eta * c * c * T)
        smoothing = 3 * (2 * c / (alpha * r) if L is None else L) * delta * T
        bound = descent + smoothing + 2 * alpha * c * T
    return BGDSchedule(float(alpha), delta, eta, min(bound, 2 * c * T))


@dataclass(frozen=True)
class OGDSchedule:
    """Gradient descent's step size η, and the expected regret that it ensures."""

    eta: float
    regret_bound: float


def ogd_schedule(*, outer_radius: float, horizon: int, gradient_bound: float) -> OGDSchedule:
    """η = R/(G√T) and regret RG√T, for unbiased gradients no longer than G."""
    R = positive(outer_radius, "outer_radius", or_zero=True)
    G, root = positive(gradient_bound, "gradient_bound"), math.sqrt(count(horizon, "horizon"))
    return OGDSchedule(R / (G * root), R * G * root)
