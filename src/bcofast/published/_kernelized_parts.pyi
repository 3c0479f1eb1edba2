from collections.abc import Sequence

import numpy as np

from bcofast.core.checks import Floats
from bcofast.core.models import Model
from bcofast.sets import ConvexSet

def one_round(
    scores: Floats, masses: Floats, epsilon: float, uniforms: Sequence[float], scaled_loss: float
) -> tuple[dict[str, float], Floats, Floats]: ...

class Gaussian:
    def __init__(self, domain: ConvexSet) -> None: ...

class Particles:
    def __init__(
        self, domain: ConvexSet, model: Model, count: int, random: np.random.Generator
    ) -> None: ...
