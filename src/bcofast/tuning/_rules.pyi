from numpy.typing import ArrayLike

from bcofast.core.checks import Floats
from bcofast.core.state import Stateful
from bcofast.tuning._codec import Codec
from bcofast.tuning._grid import Grid
from bcofast.tuning._space import Space

class Rules(Stateful):
    def __init__(self, space: Space, codec: Codec, grid: Grid) -> None: ...
    def allows(self, point: ArrayLike) -> bool: ...
    def search(
        self, point: ArrayLike, lowest: ArrayLike, highest: ArrayLike
    ) -> Floats | list[int]: ...
