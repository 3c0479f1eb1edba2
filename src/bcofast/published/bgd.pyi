from bcofast.core.checks import Seed
from bcofast.published._descent import SphereDescent
from bcofast.sets.base import ConvexSet

class BGD(SphereDescent):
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
