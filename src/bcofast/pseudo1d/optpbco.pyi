from bcofast._checks import Seed
from bcofast.pseudo1d.base import Pseudo1dLearner
from bcofast.pseudo1d.models import Model
from bcofast.sets.base import ConvexSet

class OptPBCO(Pseudo1dLearner):
    def __init__(
        self,
        domain: ConvexSet,
        *,
        horizon: int,
        loss_bound: float,
        lipschitz: float,
        context_bound: float = 1.0,
        model: Model | str | None = None,
        rng: Seed = None,
    ) -> None: ...
    @property
    def choice(self) -> str: ...
