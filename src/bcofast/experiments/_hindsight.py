"""The best weights in a set for given rows, by a barrier method."""

from collections.abc import Callable

import numpy as np

from bcofast.core.checks import Floats
from bcofast.sets import ConvexSet

#: The mean loss ends within about this share of the centre's from its least.
ACCURACY = 1e-10
SHARPENING = 8
NEWTON_STEPS = 60


def fit(
    domain: ConvexSet,
    contexts: Floats,
    targets: Floats,
    repeats: Floats,
    bowl: float,
    under: float,
    over: float,
) -> Floats:
    """Minimise the sum of repeats * (bowl m² + max(over m, -under m)), for m = score - target."""
    chart, dim = domain.rounded(), domain.affine_dim
    if not dim:
        return domain.center
    barrier, z = _barrier(chart.domain), np.zeros(dim)
    rows = contexts @ (chart.backward(np.eye(dim)) - domain.center).T
    base, shares = contexts @ domain.center - targets, repeats / repeats.sum()
    kink, tilt = (over + under) / 2, (over - under) / 2
    scale = float(shares @ (bowl * base**2 + kink * abs(base)))
    blur = scale
    while blur > ACCURACY * scale:
        # |m| becomes q - e ln(e + q), where q² = e² + m²: what a barrier on its epigraph leaves.
        e = blur / (kink or 1)

        def slopes(z: Floats, e: float = e) -> tuple[Floats, Floats, Floats]:
            miss = base + rows @ z
            q = np.hypot(e, miss)
            return shares * (2 * bowl * miss + kink * miss / (e + q) + tilt), q, e + q

        for _ in range(NEWTON_STEPS):
            (first, q, total), (push, stiffness) = slopes(z), barrier(z, True)
            second = shares * (2 * bowl + kink * e / (q * total))
            gradient = first @ rows + blur * push
            step = -np.linalg.lstsq((rows.T * second) @ rows + blur * stiffness, gradient, 0)[0]
            if not -gradient @ step > 1e-3 * blur:
                break
            # The function is convex along the step, so halve it until the slope is downhill.
            for length in 0.5 ** np.arange(60):
                wall, _ = barrier(z + length * step, False)
                if (slopes(z + length * step)[0] @ rows + blur * wall) @ step <= 0:
                    z = z + length * step
                    break
            else:
                break
        blur /= SHARPENING
    return chart.backward(z)


def _barrier(local: ConvexSet) -> Callable[[Floats, bool], tuple[Floats, Floats]]:
    """Gives the gradient, which is NaN outside the rounded set, and if asked the Hessian."""
    one, walls = np.eye(local.dim), local._facets
    if walls is None:
        if local.inner_radius < local.outer_radius:
            raise TypeError(
                "the best weights for given targets need a Ball, Box, Simplex or Polytope"
            )

        def in_ball(z: Floats, with_hessian: bool) -> tuple[Floats, Floats]:
            inverse = 2 / (1 - z @ z) if z @ z < 1 else np.nan
            return inverse * z, inverse * one + inverse**2 * np.outer(z, z) if with_hessian else z

        return in_ball

    def in_walls(z: Floats, with_hessian: bool) -> tuple[Floats, Floats]:
        slack = 1 - walls @ z
        inverse = 1 / np.where(slack > 0, slack, np.nan)
        return inverse @ walls, (walls.T * inverse**2) @ walls if with_hessian else z

    return in_walls
