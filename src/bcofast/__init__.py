"""Bandit convex optimisation: choose a point in a convex set from one noisy loss per round."""

import importlib as _importlib
import typing as _typing

from bcofast import theory
from bcofast._version import __version__ as __version__
from bcofast.learners import BGD, OGD, BarrierBGD, Learner, Optimizer, TwoPointBGD
from bcofast.pseudo1d import (
    ContextualOptimizer,
    CustomModel,
    Exponential,
    KernelizedEXP3,
    Linear,
    Link,
    Logistic,
    Model,
    OptPBCO,
    Pseudo1dLearner,
    Pseudo1dOGD,
)
from bcofast.running import Result, Trace, minimize, run
from bcofast.sets import Ball, Box, Chart, ConvexSet, CustomSet, Polytope, Simplex

# These names, and the remaining subpackages, are imported on first use.
_HOMES = {
    **dict.fromkeys(["Handle", "get_include"], "embedding"),
    **dict.fromkeys(["Choice", "Integer", "Ordered", "Real", "Trial", "Tuner"], "tuning"),
    "Report": "reporting",
    "load": "saving",
}

if _typing.TYPE_CHECKING:
    from bcofast import experiments as experiments
    from bcofast import integrations as integrations
    from bcofast.embedding import Handle, get_include
    from bcofast.reporting import Report
    from bcofast.saving import load
    from bcofast.tuning import Choice, Integer, Ordered, Real, Trial, Tuner
else:  # a type checker that saw __getattr__ would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            globals()[name] = getattr(__getattr__(_HOMES[name]), name)
            return globals()[name]
        if name in _HOMES.values() or name in __dir__():
            return _importlib.import_module(f"bcofast.{name}")
        raise AttributeError(f"module 'bcofast' has no attribute {name!r}")

    def __dir__() -> list[str]:
        from pkgutil import iter_modules

        modules = [module.name for module in iter_modules(__path__) if module.name[0] != "_"]
        return sorted({*globals(), *_HOMES, *modules})


__all__ = [
    "BGD",
    "OGD",
    "Ball",
    "BarrierBGD",
    "Box",
    "Chart",
    "Choice",
    "ContextualOptimizer",
    "ConvexSet",
    "CustomModel",
    "CustomSet",
    "Exponential",
    "Handle",
    "Integer",
    "KernelizedEXP3",
    "Learner",
    "Linear",
    "Link",
    "Logistic",
    "Model",
    "OptPBCO",
    "Optimizer",
    "Ordered",
    "Polytope",
    "Pseudo1dLearner",
    "Pseudo1dOGD",
    "Real",
    "Report",
    "Result",
    "Simplex",
    "Trace",
    "Trial",
    "Tuner",
    "TwoPointBGD",
    "get_include",
    "load",
    "minimize",
    "run",
    "theory",
]
