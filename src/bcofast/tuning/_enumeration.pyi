from bcofast.core.checks import Floats
from bcofast.core.state import Stateful
from bcofast.tuning._program import Program

class Enumeration(Stateful):
    def __init__(self, program: Program, inside: Floats) -> None: ...
