from typing import Literal

from bcofast._checks import Seed
from bcofast.pseudo1d.base import Pseudo1dLearner
from bcofast.pseudo1d.models import Model
from bcofast.sets.base import ConvexSet

class KernelizedEXP3(Pseudo1dLearner):
    def __init__(
        self,
        domain: ConvexSet,
        *,
        horizon: int,
        loss_bound: float,
        lipschitz: float,
        context_bound: float = 1.0,
        model: Model | str | None = None,
        method: Literal["particles", "gaussian"] | None = None,
        particles: int | None = None,
        variance_reduced: bool = False,
        rng: Seed = None,
    ) -> None: ...
    @property
    def method(self) -> str: ...
    @property
    def epsilon(self) -> float: ...
    @property
    def eta(self) -> float: ...
