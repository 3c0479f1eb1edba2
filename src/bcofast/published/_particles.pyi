import numpy as np

from bcofast.core.models import Model
from bcofast.sets import ConvexSet

class Particles:
    def __init__(
        self, domain: ConvexSet, model: Model, count: int, random: np.random.Generator
    ) -> None: ...
