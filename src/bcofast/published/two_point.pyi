from bcofast.core.checks import Seed
from bcofast.published.bgd import _SphereDescent
from bcofast.sets.base import ConvexSet

class TwoPointBGD(_SphereDescent):
    def __init__(
        self, domain: ConvexSet, *, horizon: int, lipschitz: float, rng: Seed = None
    ) -> None: ...
