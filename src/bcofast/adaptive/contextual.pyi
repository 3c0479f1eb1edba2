from typing import SupportsFloat

from numpy.typing import ArrayLike

from bcofast.core.checks import Seed
from bcofast.core.models import Model
from bcofast.core.pseudo1d_learner import Pseudo1dLearner
from bcofast.sets.base import ConvexSet

class ContextualOptimizer(Pseudo1dLearner):
    def __init__(
        self,
        domain: ConvexSet,
        *,
        model: Model | str | None = None,
        w0: ArrayLike | None = None,
        action_bounds: tuple[float | None, float | None] | None = None,
        rng: Seed = None,
    ) -> None: ...
    def tell(
        self, loss: SupportsFloat, *, ticket: int | None = None, played: float | None = None
    ) -> None: ...
