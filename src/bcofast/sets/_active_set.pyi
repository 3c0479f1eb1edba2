from bcofast.core.checks import Floats
from bcofast.sets._constraints import Constraints
from bcofast.sets._maps import AffineMap
from bcofast.sets._projectors import Projector

class InconsistentError(ArithmeticError): ...

class ActiveSetProjector(Projector):
    def __init__(self, constraints: Constraints, blur: float = 0) -> None: ...
    @property
    def steps(self) -> int: ...

class ReducedProjector(Projector):
    def __init__(
        self, inner: ActiveSetProjector, hull: AffineMap, lb: Floats, ub: Floats
    ) -> None: ...
    @property
    def inner(self) -> ActiveSetProjector: ...
