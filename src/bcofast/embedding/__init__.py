"""The way into a learner from C, Cython and Numba."""

from pathlib import Path

from bcofast.embedding.handle import Handle

__all__ = ["Handle", "get_include"]


def get_include() -> str:
    """The folder that holds `bcofast.h`, for a compiler's include path."""
    return str(Path(__file__).parents[1] / "include")
