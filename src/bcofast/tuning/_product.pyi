from collections.abc import Sequence

from bcofast.core.checks import Floats
from bcofast.sets._maps import AffineMap
from bcofast.sets._projectors import Projector

class ProductProjector(Projector):
    def __init__(self, factors: Sequence[Projector]) -> None: ...

class ProductMap(AffineMap):
    def __init__(self, center: Floats, factors: Sequence[AffineMap]) -> None: ...
