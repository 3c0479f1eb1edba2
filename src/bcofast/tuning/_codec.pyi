from typing import Any

from bcofast.core.checks import Floats
from bcofast.core.state import Stateful
from bcofast.tuning._space import Space

class Codec(Stateful):
    def __init__(self, space: Space) -> None: ...
    def params(self, positions: Floats) -> dict[str, Any]: ...
