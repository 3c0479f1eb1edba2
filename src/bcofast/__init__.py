"""Bandit convex optimisation: choose a point in a convex set from one noisy loss per round."""

from bcofast import theory
from bcofast.embedding import Handle, get_include
from bcofast.learners import BGD, OGD, Learner, Optimizer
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
from bcofast.saving import load
from bcofast.sets import Ball, Box, Chart, ConvexSet, CustomSet, Polytope, Simplex
from bcofast.tuning import Choice, Integer, Real, Trial, Tuner

__version__ = "0.1.0"

__all__ = [
    "BGD",
    "OGD",
    "Ball",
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
    "Polytope",
    "Pseudo1dLearner",
    "Pseudo1dOGD",
    "Real",
    "Result",
    "Simplex",
    "Trace",
    "Trial",
    "Tuner",
    "get_include",
    "load",
    "minimize",
    "run",
    "theory",
]
