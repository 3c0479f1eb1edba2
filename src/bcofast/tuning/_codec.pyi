from typing import Any

from bcofast.core.checks import Floats
from bcofast.core.state import Stateful
from bcofast.tuning._space import Space
from bcofast.tuning.parameters import Range

class Codec(Stateful):
    def __init__(self, space: Space) -> None: ...
    def params(self, positions: Floats) -> dict[str, Any]: ...

def whole_line(parameter: Range) -> tuple[float, float, float]: ...
