from bcofast.core.checks import Floats
from bcofast.core.state import Stateful
from bcofast.sets._maps import AffineMap

class Barrier(Stateful): ...

class BallBarrier(Barrier):
    def __init__(self, dim: int) -> None: ...

class CubeBarrier(Barrier):
    def __init__(self, dim: int) -> None: ...

class SimplexBarrier(Barrier):
    def __init__(self, dim: int, total: float) -> None: ...

class RowsBarrier(Barrier):
    def __init__(self, rows: Floats) -> None: ...

class MappedBarrier(Barrier):
    def __init__(self, inner: Barrier, map: AffineMap, inverts: bool = False) -> None: ...
