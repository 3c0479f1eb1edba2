"""Learners that play one number, which a known model makes from their weights and a context."""

from bcofast.adaptive import ContextualOptimizer
from bcofast.core.models import CustomModel, Exponential, Linear, Link, Logistic, Model
from bcofast.core.pseudo1d_learner import Pseudo1dLearner
from bcofast.published import KernelizedEXP3, OptPBCO, Pseudo1dOGD

__all__ = [
    "ContextualOptimizer",
    "CustomModel",
    "Exponential",
    "KernelizedEXP3",
    "Linear",
    "Link",
    "Logistic",
    "Model",
    "OptPBCO",
    "Pseudo1dLearner",
    "Pseudo1dOGD",
]
