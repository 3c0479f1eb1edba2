"""The set that a tuner learns in: the numbers' region, times a simplex for each choice."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bcofast.core.checks import Floats, frozen
from bcofast.sets import Chart, ConvexSet
from bcofast.sets._projectors import Projector
from bcofast.tuning._product import ProductMap, ProductProjector

#: The distance between two values of a choice. A lone numeric parameter's range is 2 long.
EDGE = 1.0


class Product(ConvexSet):
    def __init__(self, factors: Sequence[ConvexSet]) -> None:
        self.factors = factors
        self.center = frozen(np.concatenate([factor.center for factor in factors]))
        self.dim, self.affine_dim = len(self.center), sum(each.affine_dim for each in factors)
        radii = [factor.inner_radius for factor in factors if factor.affine_dim]
        self.inner_radius = min(radii, default=0.0)
        self.outer_radius = math.hypot(*(factor.outer_radius for factor in factors))

    def _new_projector(self) -> Projector:
        return ProductProjector([factor._new_projector() for factor in self.factors])

    def _sample(self, n: int, random: np.random.Generator) -> Floats:
        return np.hstack([factor.sample(n, random) for factor in self.factors])

    @property
    def _bounds(self) -> tuple[Floats, Floats]:
        lb, ub = zip(*(factor._bounds for factor in self.factors), strict=True)
        return np.concatenate(lb), np.concatenate(ub)

    @property
    def _spread(self) -> float:
        return self.factors[0]._spread or 1 / math.sqrt(3)

    def rounded(self) -> Chart:
        return self._rounded_chart

    @cached_property
    def _rounded_chart(self) -> Chart:
        region, *simplices = self.factors
        charts = [region.rounded(), *(s._similar_chart(math.sqrt(2) / EDGE) for s in simplices)]
        return Chart(
            Product([chart.domain for chart in charts]),
            ProductMap(self.center, [chart._map for chart in charts]),
            max(chart.stretch for chart in charts),
        )
