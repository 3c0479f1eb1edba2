from collections.abc import Sequence
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bcofast.adaptive.optimizer import Optimizer
from bcofast.core.checks import Floats, Seed
from bcofast.tuning._codec import Codec
from bcofast.tuning._space import Space

class GridOptimizer(Optimizer):
    has_stepped: int
    def __init__(
        self,
        space: Space,
        start: Floats,
        rng: Seed = None,
        context_size: int = 0,
        limits: Sequence[float] = (),
        seeded: bool = False,
    ) -> None: ...
    @property
    def codec(self) -> Codec: ...
    def ask_params(self, row: Floats | None = None) -> dict[str, Any]: ...
    def recommend_positions(self, row: Floats | None = None) -> Floats: ...
    def recommend_params(self, row: Floats | None = None) -> dict[str, Any]: ...
    def estimate_limits(self, x: ArrayLike, context: Any = None) -> Floats: ...
    def widened(
        self, space: Space, start: Floats, blank: Floats, changed: NDArray[np.intp]
    ) -> GridOptimizer: ...
    def successor(
        self,
        state: dict[str, Any],
        space: Space,
        start: Floats,
        context_size: int,
        limits: Sequence[float],
    ) -> GridOptimizer: ...
    @property
    def has_rows(self) -> bool: ...
    def close_unlearnt(self, ticket: int, loss: float) -> None: ...
    def open_params(self) -> list[tuple[int, dict[str, Any]]]: ...
    def positions(self, ticket: int) -> Floats: ...
    def seed_for(self, ticket: int) -> int | None: ...
    def tell_played(
        self,
        ticket: int,
        loss: float,
        positions: Floats | None,
        measured: list[float] | None = None,
    ) -> None: ...

def checked_number(value: SupportsFloat, name: str) -> float: ...
def checked_loss(loss: SupportsFloat) -> float: ...
