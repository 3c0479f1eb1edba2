from typing import Any

from numpy.typing import ArrayLike

from bcofast._checks import Floats
from bcofast.learners.base import Learner
from bcofast.pseudo1d.models import Model

class Pseudo1dLearner(Learner):
    @property
    def model(self) -> Model: ...
    def ask(self, context: ArrayLike) -> float: ...
    def predict(self, context: ArrayLike) -> Any: ...
    def played_weights(self, ticket: int | None = None) -> Floats: ...
