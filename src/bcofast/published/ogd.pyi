from typing import SupportsFloat

from numpy.typing import ArrayLike

from bcofast.core.checks import Seed
from bcofast.core.learner import PointLearner
from bcofast.sets.base import ConvexSet

class OGD(PointLearner):
    def __init__(
        self, domain: ConvexSet, *, horizon: int, gradient_bound: float, rng: Seed = None
    ) -> None: ...
    @property
    def eta(self) -> float: ...
    def tell(
        self, loss: SupportsFloat, *, gradient: ArrayLike | None = None, ticket: int | None = None
    ) -> None: ...
