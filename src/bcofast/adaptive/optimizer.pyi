from typing import Any, SupportsFloat

from numpy.typing import ArrayLike

from bcofast.core.checks import Floats, Seed
from bcofast.core.learner import Context, PointLearner
from bcofast.reporting import Report
from bcofast.sets.base import ConvexSet

def warn_of_breach(name: str) -> None: ...

class Optimizer(PointLearner):
    def __init__(
        self,
        domain: ConvexSet,
        x0: ArrayLike | None = None,
        *,
        context_size: int = 0,
        limits: ArrayLike | None = None,
        max_step: ArrayLike | None = None,
        seeded: bool = False,
        rng: Seed = None,
    ) -> None: ...
    @property
    def limits(self) -> Floats: ...
    def tell(
        self,
        loss: SupportsFloat,
        *,
        ticket: int | None = None,
        measured: ArrayLike | None = None,
        played: ArrayLike | None = None,
    ) -> None: ...
    def add(
        self,
        x: ArrayLike,
        loss: ArrayLike,
        *,
        context: Any = None,
        measured: ArrayLike | None = None,
    ) -> None: ...
    def confirm(self, rounds: int) -> None: ...
    def report(self) -> Report: ...
    def _evidence(self) -> dict[str, Any]: ...
    def _locate(self, actions: ArrayLike) -> Floats: ...
    def estimate_limits(self, x: ArrayLike, context: Context | None = None) -> Floats: ...
