from typing import Any, NotRequired, TypedDict, type_check_only

from bcofast.core.checks import Floats, Seed
from bcofast.core.learner import Context, Learner
from bcofast.core.models import Model

@type_check_only
class TheoremSettings(TypedDict):
    horizon: int
    loss_bound: float
    lipschitz: float
    context_bound: NotRequired[float]
    model: NotRequired[Model | str | None]
    rng: NotRequired[Seed]

class Pseudo1dLearner(Learner):
    @property
    def model(self) -> Model: ...
    def ask(self, context: Context) -> float: ...
    def predict(self, context: Context) -> Any: ...
    def played_weights(self, ticket: int | None = None) -> Floats: ...
