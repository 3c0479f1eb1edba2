"""Adapters for SciPy's ``minimize`` and for Optuna."""

from typing import TYPE_CHECKING, Any

from bcofast.core.checks import optional
from bcofast.integrations._scipy import scipy_method

if TYPE_CHECKING:
    from bcofast.integrations._optuna import OptunaSampler as OptunaSampler

__all__ = ["scipy_method"]  # a star import must work without Optuna


def __getattr__(name: str) -> Any:
    if name != "OptunaSampler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    optional("optuna", "optuna")
    from bcofast.integrations._optuna import OptunaSampler

    return OptunaSampler
