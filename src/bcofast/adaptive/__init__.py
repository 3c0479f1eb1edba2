"""The default learners, which find their own scales and have no theorem."""

from bcofast.adaptive.contextual import ContextualOptimizer
from bcofast.adaptive.optimizer import Optimizer

__all__ = ["ContextualOptimizer", "Optimizer"]
