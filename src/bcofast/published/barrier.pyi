from bcofast.core.checks import Seed
from bcofast.core.learner import PointLearner
from bcofast.sets.base import ConvexSet

class BarrierBGD(PointLearner):
    def __init__(
        self,
        domain: ConvexSet,
        *,
        horizon: int,
        loss_bound: float,
        smoothness: float,
        rng: Seed = None,
    ) -> None: ...
    @property
    def delta(self) -> float: ...
    @property
    def eta(self) -> float: ...
