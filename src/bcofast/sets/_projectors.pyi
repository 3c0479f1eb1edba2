from collections.abc import Callable

from numpy.typing import ArrayLike

from bcofast.core.checks import Floats
from bcofast.core.state import Stateful
from bcofast.sets._maps import AffineMap

class Projector(Stateful):
    @property
    def dim(self) -> int: ...
    def project_points(self, y: ArrayLike) -> Floats: ...

class BallProjector(Projector):
    def __init__(self, center: Floats, radius: float) -> None: ...

class BoxProjector(Projector):
    def __init__(self, lb: Floats, ub: Floats) -> None: ...

class SimplexProjector(Projector):
    def __init__(self, dim: int, total: float) -> None: ...

class CallbackProjector(Projector):
    def __init__(self, dim: int, function: Callable[[Floats], ArrayLike]) -> None: ...

class LocalProjector(Projector):
    def __init__(self, outer: Projector, map: AffineMap) -> None: ...
