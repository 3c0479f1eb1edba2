"""Adapters for SciPy's ``minimize`` and for Optuna."""

from typing import TYPE_CHECKING, Any

from bcofast.integrations._scipy import scipy_method

if TYPE_CHECKING:
    from bcofast.integrations._optuna import OptunaSampler as OptunaSampler

__all__ = ["scipy_method"]  # a star import must work without Optuna


def __getattr__(name: str) -> Any:
    if name != "OptunaSampler":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        from bcofast.integrations._optuna import OptunaSampler
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "optuna":
            raise
        message = 'OptunaSampler needs Optuna: pip install optuna, or "bcofast[optuna]"'
        raise ModuleNotFoundError(message, name="optuna") from None
    return OptunaSampler
