from numpy.typing import ArrayLike

from bcofast.core.checks import Seed
from bcofast.core.learner import PointLearner
from bcofast.sets.base import ConvexSet

class Optimizer(PointLearner):
    def __init__(
        self,
        domain: ConvexSet,
        *,
        x0: ArrayLike | None = None,
        context_size: int = 0,
        rng: Seed = None,
    ) -> None: ...
