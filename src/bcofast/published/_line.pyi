from collections.abc import Sequence

from bcofast.core.checks import Floats

def one_round(
    scores: Floats, masses: Floats, epsilon: float, uniforms: Sequence[float], scaled_loss: float
) -> tuple[dict[str, float], Floats, Floats]: ...
