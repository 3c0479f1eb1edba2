from bcofast._checks import Seed
from bcofast.learners.base import PointLearner
from bcofast.sets.base import ConvexSet

class BGD(PointLearner):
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
    def alpha(self) -> float: ...
    @property
    def delta(self) -> float: ...
    @property
    def eta(self) -> float: ...
    @property
    def reshape(self) -> bool: ...
