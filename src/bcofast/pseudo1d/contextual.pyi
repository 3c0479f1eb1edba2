from numpy.typing import ArrayLike

from bcofast._checks import Seed
from bcofast.pseudo1d.base import Pseudo1dLearner
from bcofast.pseudo1d.models import Model
from bcofast.sets.base import ConvexSet

class ContextualOptimizer(Pseudo1dLearner):
    def __init__(
        self,
        domain: ConvexSet,
        *,
        model: Model | str | None = None,
        w0: ArrayLike | None = None,
        rng: Seed = None,
    ) -> None: ...
