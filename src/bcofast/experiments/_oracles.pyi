from numpy.typing import ArrayLike

from bcofast.core.checks import Floats
from bcofast.running._loop import Oracle

class NoisyOracle(Oracle):
    def evaluate(self, t: int, x: ArrayLike) -> tuple[float, Floats]: ...

class PointOracle(NoisyOracle):
    def __init__(
        self,
        shape: str,
        ends: Floats,
        steps: int,
        period: int,
        best: Floats,
        noise: tuple[float, int],
        wants_gradient: bool,
    ) -> None: ...

class TargetOracle(NoisyOracle):
    def __init__(
        self, targets: Floats, levels: Floats, noise: tuple[float, int], wants_gradient: bool
    ) -> None: ...

class ScoreOracle(NoisyOracle):
    def __init__(
        self,
        contexts: Floats,
        targets: Floats,
        weights: tuple[float, float, float, float],
        best_scores: Floats,
        noise: tuple[float, int],
        takes_weights: bool,
        wants_gradient: bool,
    ) -> None: ...
