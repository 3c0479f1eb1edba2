"""The theorems' schedules and regret bounds, as plain functions.

Throughout, ball(r) ⊆ K ⊆ ball(R) about the set's centre, d is its affine dimension, T is the
horizon, losses are convex with |f| ≤ c, and L is their Lipschitz constant. In the pseudo-1d case
W is the set's diameter, C bounds the loss, and D bounds the contexts' length. The derivations are
in docs/theory.md.
"""

import math
from dataclasses import dataclass

from bcofast.core.checks import count, positive

#: The schedules' α grows without limit as the horizon shrinks, so it is capped here.
MAX_ALPHA = 0.5
#: The whole Dikin ellipsoid can touch the boundary, where rounding would push a probe over.
MAX_DIKIN_SHARE = 0.99


@dataclass(frozen=True)
class BGDSchedule:
    """BGD's shrinkage α, probe radius δ and step size η, and the expected regret they ensure.

    Attributes
    ----------
    alpha, delta, eta, regret_bound : float
    """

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

    Parameters
    ----------
    dim, horizon : int
        d and T.
    inner_radius, outer_radius, loss_bound : float
        r, R and c.
    lipschitz : float, optional
        L.
    alpha, delta, eta : float, optional
        Values to use in place of the theorem's.

    Raises
    ------
    ValueError
        Unless δ/r ≤ α ≤ 1, which is what keeps every played point in the set.
    """
    T, c = count(horizon, "horizon"), positive(loss_bound, "loss_bound")
    L = None if lipschitz is None else positive(lipschitz, "lipschitz", or_zero=True)
    alpha = None if alpha is None else positive(alpha, "alpha")
    if alpha is not None and alpha > 1:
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


def reshaped_bgd_bound(
    *,
    dim: int,
    horizon: int,
    loss_bound: float,
    lipschitz: float | None = None,
    outer_radius: float | None = None,
) -> float:
    """BGD's regret on any set, once its largest ellipsoid is mapped to the unit ball.

    Then r = 1, R ≤ d, and L grows by at most the original `outer_radius`. At long horizons the
    bound is 3c T^(5/6) (12d²)^(1/3), or 2d T^(3/4) √(3c(LR + c)) with `lipschitz`.

    Parameters
    ----------
    dim, horizon : int
        d and T.
    loss_bound : float
        c.
    lipschitz, outer_radius : float, optional
        L and R before the mapping. The first needs the second.
    """
    if lipschitz is not None:
        if outer_radius is None:
            raise ValueError("carrying lipschitz over needs the set's outer_radius")
        lipschitz = lipschitz * positive(outer_radius, "outer_radius", or_zero=True)
    return bgd_schedule(
        dim=dim,
        inner_radius=1,
        outer_radius=dim,
        horizon=horizon,
        loss_bound=loss_bound,
        lipschitz=lipschitz,
    ).regret_bound


def two_point_schedule(
    *, dim: int, inner_radius: float, outer_radius: float, horizon: int, lipschitz: float
) -> BGDSchedule:
    """η = R/(G√T), δ = R/((2 + R/r)√T), α = δ/r and regret R(G + L)√T.

    G = Ld/√(d - 1), or L where d is 1, bounds the estimate's root mean square.

    Parameters
    ----------
    dim, horizon : int
        d and T.
    inner_radius, outer_radius, lipschitz : float
        r, R and L.
    """
    T, L = count(horizon, "horizon"), positive(lipschitz, "lipschitz")
    d = count(dim, "dim", least=0)
    if d == 0:
        return BGDSchedule(0.0, 0.0, 0.0, 0.0)
    r, R = positive(inner_radius, "inner_radius"), positive(outer_radius, "outer_radius")
    G = L * d / math.sqrt(max(d - 1, 1))
    delta = R / ((2 + R / r) * math.sqrt(T))
    bound = min(R * (G + L) * math.sqrt(T), 2 * R * L * T)
    return BGDSchedule(delta / r, delta, R / (G * math.sqrt(T)), bound)


@dataclass(frozen=True)
class BarrierSchedule:
    """The probe's share δ of the Dikin ellipsoid, the step size η, and the expected regret.

    Attributes
    ----------
    delta, eta, regret_bound : float
    """

    delta: float
    eta: float
    regret_bound: float


def barrier_schedule(
    *,
    dim: int,
    outer_radius: float,
    barrier_parameter: float,
    horizon: int,
    loss_bound: float,
    smoothness: float,
) -> BarrierSchedule:
    """Minimise 2η(dc/δ)²T + Λ/η + H(δR)²T + 2c, where Λ = ν ln(T + 1).

    That bounds the regret on H-smooth losses, given δ < 1 and ηdc/δ ≤ 1/4. At long horizons it is
    3 (2ΛH)^(1/3) (dcRT)^(2/3) + 2c. ν is 1 for a ball, and otherwise at most the number of facets.

    Parameters
    ----------
    dim, horizon : int
        d and T.
    outer_radius, barrier_parameter, loss_bound, smoothness : float
        R, ν, c and H.
    """
    T, c = count(horizon, "horizon"), positive(loss_bound, "loss_bound")
    H, d = positive(smoothness, "smoothness", or_zero=True), count(dim, "dim", least=0)
    if d == 0:
        return BarrierSchedule(MAX_DIKIN_SHARE, 0.0, 0.0)
    entropy = positive(barrier_parameter, "barrier_parameter") * math.log(T + 1)
    smoothing = H * positive(outer_radius, "outer_radius") ** 2 * T
    step = min(math.sqrt(entropy / (2 * T)), 0.25)
    descent = d * c * (2 * step * T + entropy / step)
    delta = min(math.cbrt(descent / 2) / math.cbrt(smoothing) if smoothing else 1, MAX_DIKIN_SHARE)
    bound = descent / delta + smoothing * delta * delta + 2 * c
    return BarrierSchedule(delta, step * delta / (d * c), min(bound, 2 * c * T))


def lower_rate(*, dim: int, horizon: int) -> float:
    """min(d√T, T): from one loss a round, no learner's worst regret grows more slowly.

    This is a rate, for losses and sets of size 1. It leaves out a constant.

    Parameters
    ----------
    dim, horizon : int
        d and T.
    """
    d, T = count(dim, "dim"), count(horizon, "horizon")
    return min(d * math.sqrt(T), T)


@dataclass(frozen=True)
class OGDSchedule:
    """Gradient descent's step size η, and the expected regret that it ensures.

    Attributes
    ----------
    eta, regret_bound : float
    """

    eta: float
    regret_bound: float


def ogd_schedule(*, outer_radius: float, horizon: int, gradient_bound: float) -> OGDSchedule:
    """η = R/(G√T) and regret RG√T, for unbiased gradients no longer than G.

    Parameters
    ----------
    horizon : int
        T.
    outer_radius, gradient_bound : float
        R and G.
    """
    R = positive(outer_radius, "outer_radius", or_zero=True)
    G, root = positive(gradient_bound, "gradient_bound"), math.sqrt(count(horizon, "horizon"))
    return OGDSchedule(R / (G * root), R * G * root)


@dataclass(frozen=True)
class Pseudo1dOGDSchedule:
    """Careful gradient descent's probe δ and step size η, and its theorem's expected regret.

    Attributes
    ----------
    delta, eta, regret_bound : float
    """

    delta: float
    eta: float
    regret_bound: float


def pseudo1d_ogd_schedule(
    *, diameter: float, horizon: int, loss_bound: float, lipschitz: float, context_bound: float = 1
) -> Pseudo1dOGDSchedule:
    """δ = √(WDC/(3L√T)), η = Wδ/(DC√T) and regret 2√(3WLDC) T^(3/4), whatever the dimension.

    Parameters
    ----------
    horizon : int
        T.
    diameter, loss_bound, lipschitz, context_bound : float
        W, C, L and D.
    """
    W, T, C, L, D = _pseudo1d_constants(diameter, horizon, loss_bound, lipschitz, context_bound)
    delta = math.sqrt(W * D * C / (3 * L * math.sqrt(T)))
    eta = W * delta / (D * C * math.sqrt(T))
    return Pseudo1dOGDSchedule(delta, eta, 2 * math.sqrt(3 * W * L * D * C) * T**0.75)


@dataclass(frozen=True)
class KernelizedSchedule:
    """The kernel's width ε and the learning rate η, and the expected regret of exact weights.

    Attributes
    ----------
    epsilon, eta, regret_bound : float
    """

    epsilon: float
    eta: float
    regret_bound: float


def kernelized_schedule(
    *,
    dim: int,
    diameter: float,
    horizon: int,
    loss_bound: float,
    lipschitz: float,
    context_bound: float = 1,
) -> KernelizedSchedule:
    """ε = S/(3L√T), η = 4√(dΛ)/(S√(BT)) and regret S√T (4.5√(dBΛ) + 2).

    S = 2C is the losses' spread, B = 2(1 + ln(DW/ε)) bounds the estimate's variance, and
    Λ = ln(LDW√T/S) is the entropy for each dimension. The logarithms are kept from 0 and 1 up.

    Parameters
    ----------
    dim, horizon : int
        d and T.
    diameter, loss_bound, lipschitz, context_bound : float
        W, C, L and D.
    """
    W, T, C, L, D = _pseudo1d_constants(diameter, horizon, loss_bound, lipschitz, context_bound)
    d, S, root = count(dim, "dim", least=0), 2 * C, math.sqrt(T)
    epsilon = S / (3 * L * root)
    B = 2 * (1 + math.log(max(1, D * W / epsilon)))
    entropy = d * math.log(max(math.e, L * D * W * root / S))
    # This η suits losses of one sign, whose spread is S/2.
    eta = 4 * math.sqrt(entropy / B) / (S * root)
    return KernelizedSchedule(epsilon, eta, S * root * (4.5 * math.sqrt(entropy * B) + 2))


def pseudo1d_lower_rate(*, dim: int, horizon: int) -> float:
    """min(√(dT), T^(3/4)): no pseudo-1d learner's worst regret grows more slowly.

    This is a rate, for losses, slopes, contexts and sets of size 1. It leaves out a constant.

    Parameters
    ----------
    dim, horizon : int
        d and T.
    """
    d, T = count(dim, "dim"), count(horizon, "horizon")
    return math.sqrt(min(d, math.sqrt(T)) * T)


def _pseudo1d_constants(
    diameter: float, horizon: int, loss_bound: float, lipschitz: float, context_bound: float
) -> tuple[float, float, float, float, float]:
    return (
        positive(diameter, "diameter", or_zero=True),
        count(horizon, "horizon"),
        positive(loss_bound, "loss_bound"),
        positive(lipschitz, "lipschitz"),
        positive(context_bound, "context_bound"),
    )
