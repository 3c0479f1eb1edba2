"""The coordinates in which `Optimizer` models a set."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bcofast.core.checks import Floats
from bcofast.sets import Chart, ConvexSet
from bcofast.sets._maps import AffineMap, AxisMap

#: The largest polyhedron whose constraints the planner handles one by one.
MOST_COORDINATES, MOST_ROWS = 32, 256
#: A set that is thinner than this across the user's axes is rounded first.
THINNEST = 1 / 30


@dataclass(frozen=True)
class Frame:
    """`map` takes the model's coordinates z to the user's. The set spans about 1 on each axis.

    The axes are the user's own where that is possible, because losses tend to follow them. The set
    is then lb ≤ z ≤ ub and low ≤ rows @ z ≤ high. Otherwise `rows` is None, and the axes are those
    of `chart`, whose coordinates are `unit` * z. A box needs no chart.
    """

    map: AffineMap
    lb: Floats
    ub: Floats
    rows: Floats | None
    low: Floats
    high: Floats
    chart: Chart | None
    unit: float = 1.0


def frame_of(domain: ConvexSet, start: Floats) -> Frame:
    given, none = domain._inequalities, np.zeros(0)
    if given is not None and not len(given.rows):
        map = AxisMap(start, given.ub - given.lb)
        lb, ub = map.forward(np.array([given.lb, given.ub]))
        return Frame(map, lb, ub, np.zeros((0, len(lb))), none, none, None)
    chart, k = domain.rounded(), domain.affine_dim
    if given is not None and k and domain.dim <= MOST_COORDINATES and len(given.rows) <= MOST_ROWS:
        axes = chart.backward(np.eye(k)) - domain.center
        ranges = np.minimum(given.ub - given.lb, 3 * math.sqrt(k) * np.linalg.norm(axes, axis=0))
        free = ranges > 1e-12 * abs(domain.center)
        sizes = np.linalg.svd(axes[:, free] / ranges[free], compute_uv=False)
        if len(sizes) == k and sizes[-1] > THINNEST * sizes[0]:
            lb, ub = ((end - start)[free] / ranges[free] for end in (given.lb, given.ub))
            low, high = (side - given.rows @ start for side in (given.low, given.high))
            rows = given.rows[:, free] * ranges[free]
            return Frame(AxisMap(start, ranges * free), lb, ub, rows, low, high, chart)
    # A uniform point's deviation is that of a range of this length.
    unit, ends = math.sqrt(12) * chart.domain._spread or 1.0, np.full(k, np.inf)
    return Frame(chart._map.scaled(unit), -ends, ends, None, none, none, chart, unit)
