from typing import Unpack

from bcofast.core.pseudo1d_learner import Pseudo1dLearner, TheoremSettings
from bcofast.sets.base import ConvexSet

class OptPBCO(Pseudo1dLearner):
    def __init__(self, domain: ConvexSet, **settings: Unpack[TheoremSettings]) -> None: ...
    @property
    def choice(self) -> str: ...
