from numpy.typing import ArrayLike

from bcofast.core.checks import Floats
from bcofast.core.state import Stateful
from bcofast.tuning._program import Program

class Grid(Stateful):
    def __init__(self, program: Program, inside: Floats) -> None: ...
    def nearest(self, target: ArrayLike) -> Floats | None: ...
