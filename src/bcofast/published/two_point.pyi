from bcofast.core.checks import Seed
from bcofast.published._descent import SphereDescent
from bcofast.sets.base import ConvexSet

class TwoPointBGD(SphereDescent):
    def __init__(
        self, domain: ConvexSet, *, horizon: int, lipschitz: float, rng: Seed = None
    ) -> None: ...
