from typing import Unpack

from bcofast.core.pseudo1d_learner import Pseudo1dLearner, TheoremSettings
from bcofast.sets.base import ConvexSet

class Pseudo1dOGD(Pseudo1dLearner):
    def __init__(self, domain: ConvexSet, **settings: Unpack[TheoremSettings]) -> None: ...
    @property
    def delta(self) -> float: ...
    @property
    def eta(self) -> float: ...
