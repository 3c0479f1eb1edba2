from bcofast.core.checks import Floats
from bcofast.core.state import Stateful

class Tableau(Stateful):
    def __init__(self, matrix: Floats) -> None: ...
