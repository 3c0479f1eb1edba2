"""Learners that play one number, which a known model makes from their weights and a context."""

from bcofast.core.models import CustomModel, Exponential, Linear, Link, Logistic, Model
from bcofast.core.pseudo1d_learner import Pseudo1dLearner
from bcofast.pseudo1d.contextual import ContextualOptimizer
from bcofast.pseudo1d.kernelized import KernelizedEXP3
from bcofast.pseudo1d.ogd import Pseudo1dOGD
from bcofast.pseudo1d.optpbco import OptPBCO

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
