from typing import Literal, Unpack

from bcofast.core.pseudo1d_learner import Pseudo1dLearner, TheoremSettings
from bcofast.sets.base import ConvexSet

class KernelizedEXP3(Pseudo1dLearner):
    def __init__(
        self,
        domain: ConvexSet,
        *,
        method: Literal["particles", "gaussian"] | None = None,
        particles: int | None = None,
        variance_reduced: bool = False,
        **settings: Unpack[TheoremSettings],
    ) -> None: ...
    @property
    def method(self) -> str: ...
    @property
    def epsilon(self) -> float: ...
    @property
    def eta(self) -> float: ...
