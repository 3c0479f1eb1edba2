from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bcofast.core.checks import Floats
from bcofast.core.learner import Learner
from bcofast.core.state import Stateful
from bcofast.running._oracle import Oracle

class Loop(Stateful):
    def __init__(
        self,
        learner: Learner,
        loss: Callable[..., Any] | Oracle | tuple[int, int],
        blocks: Iterator[Any],
        best: ArrayLike | None,
        marks: NDArray[np.int64],
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
    def advance(self, end: int) -> None: ...
    @property
    def t(self) -> int: ...
    @property
    def failed(self) -> int: ...
    @property
    def uncompared(self) -> int: ...
    @property
    def total_loss(self) -> float: ...
    @property
    def regret(self) -> float: ...
    @property
    def recorded(self) -> int: ...
    @property
    def records(self) -> Floats: ...
