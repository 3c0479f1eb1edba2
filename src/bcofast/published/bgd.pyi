from bcofast.core.checks import Seed
from bcofast.core.learner import PointLearner
from bcofast.sets.base import ConvexSet

class _SphereDescent(PointLearner):
    @property
    def alpha(self) -> float: ...
    @property
    def delta(self) -> float: ...
    @property
    def eta(self) -> float: ...

class BGD(_SphereDescent):
    def __init__(
        self,
        domain: ConvexSet,
        *,
        horizon: int,
        loss_bound: float,
        lipschitz: float | None = None,
        reshape: bool = True,
        alpha: float | None = None,
        delta: float | None = None,
        eta: float | None = None,
        rng: Seed = None,
    ) -> None: ...
    @property
    def reshape(self) -> bool: ...
